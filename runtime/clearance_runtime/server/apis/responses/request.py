"""A Responses request as a chat request."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import pydantic_core
from pydantic import Field

from clearance_runtime.errors import RequestError
from clearance_runtime.server.apis.parts import ChatOnly, Unsupported, refused
from clearance_runtime.server.apis.request import ForeignRequest, Json
from clearance_runtime.server.apis.responses import protocol
from clearance_runtime.server.apis.turns import Turns, function_tool, image_part, text_part
from clearance_runtime.server.protocol import MAX_MESSAGES, MAX_TOOLS, Document, Items
from clearance_runtime.text.json_size import MAX_VALUES, count_values
from clearance_runtime.text.messages import MALFORMED

CUSTOM_INPUT = "input"  # the one argument of the function that stands for a custom tool

_LOGPROBS = "message.output_text.logprobs"
Stored = Annotated[None, refused(f"{protocol.STATELESS}; send the whole conversation in input", False)]


@dataclass(frozen=True)
class OfferedTool:
    tool: protocol.FunctionTool | protocol.CustomTool
    namespace: str | None = None


class ResponsesRequest(ForeignRequest):
    own_names: ClassVar = {"messages": "input", "max_tokens": "max_output_tokens", "response_format": "text.format"}

    previous_response_id: Stored = None
    conversation: Stored = None
    background: Stored = None
    store: Stored = None
    prompt: Annotated[None, refused(f"{protocol.STATELESS}; send the prompt's text in instructions")] = None
    input: protocol.Input = Field(min_length=1, max_length=MAX_MESSAGES)
    instructions: str | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    tools: Items[protocol.AnyTool] = Field([], max_length=MAX_TOOLS)
    tool_choice: protocol.ToolChoice = "auto"
    parallel_tool_calls: bool = True
    text: protocol.TextOptions = protocol.TextOptions()
    reasoning: protocol.ReasoningOptions = protocol.ReasoningOptions()
    include: Items[str] = Field([])
    metadata: Document = Field({})
    truncation: Literal["disabled"] = "disabled"
    context_management: Unsupported = None
    moderation: Unsupported = None
    reasoning_effort: ChatOnly = None
    # These change no reply. The first limits only the tools that OpenAI hosts.
    max_tool_calls: int | None = None
    client_metadata: Json | None = None
    prompt_cache_options: Json | None = None

    @cached_property
    def offered(self) -> dict[str, OfferedTool]:
        """By the name that the model sees."""
        offered: dict[str, OfferedTool] = {}
        for each in self._flat_tools():
            name = _full_name(each.namespace, each.tool.name)
            if offered.setdefault(name, each) is not each:
                raise RequestError(f"tools: two have the name {name!r}", "tools")
            if len(offered) > MAX_TOOLS:
                raise RequestError(f"tools: there may be at most {MAX_TOOLS}, with those in namespaces", "tools")
        return offered

    def unheeded(self) -> list[str]:
        asked = {
            "tools.web_search": any(tool.type == "web_search" for tool in self.tools),
            "text.verbosity": self.text.verbosity in ("low", "high"),
            "reasoning.summary": self.reasoning.summary in ("concise", "detailed"),
        }
        return [name for name, is_asked in asked.items() if is_asked]

    def chat_fields(self) -> Json:
        if _LOGPROBS in self.include:
            raise RequestError(f"include: only /v1/chat/completions has {_LOGPROBS}", "include")
        names, choice = self._allowed_tools()
        return {
            "messages": self._messages(),
            "tools": [_function(name, self.offered[name].tool) for name in names],
            "tool_choice": choice,
            "parallel_tool_calls": self.parallel_tool_calls,
            "max_tokens": self.max_output_tokens,
            "response_format": _response_format(self.text.format),
            "reasoning_effort": self.reasoning.effort,
            "chat_template_kwargs": self.chat_template_kwargs,
        }

    def _flat_tools(self) -> Iterator[OfferedTool]:
        for tool in self.tools:
            if tool.type == "namespace":
                yield from (OfferedTool(each, tool.name) for each in tool.tools)
            elif tool.type != "web_search":
                yield OfferedTool(tool)

    def _allowed_tools(self) -> tuple[list[str], str | Json]:
        choice = self.tool_choice
        if isinstance(choice, str):
            return list(self.offered), choice
        if choice.type != "allowed_tools":
            return list(self.offered), function_tool(_full_name(choice.namespace, choice.name), None, None)
        names = list(dict.fromkeys(_full_name(each.namespace, each.name) for each in choice.tools))
        if missing := [name for name in names if name not in self.offered]:
            raise RequestError(f"tool_choice names {missing[0]!r}, which is not among the tools", "tool_choice")
        return names, choice.mode

    def _messages(self) -> list[Json]:
        arguments = [item.arguments.encode() for item in self.input if item.type == "function_call"]
        if sum(count_values(each) for each in arguments if each) > MAX_VALUES:
            raise RequestError(f"input: the arguments of all calls may hold at most {MAX_VALUES} JSON values", "input")
        turns = Turns()
        turns.instruct([text_part(self.instructions)] if self.instructions else [])
        for item in self.input:
            _add_item(turns, item)
        return turns.messages()


def _add_item(turns: Turns, item: protocol.Item) -> None:
    if item.type == "message":
        if item.role in ("system", "developer"):
            turns.instruct(_parts(item.content))
        else:
            turns.say(item.role, _parts(item.content))
    elif item.type == "reasoning":
        turns.think("\n".join(part.text for part in item.content or item.summary))
    elif item.type == "function_call":
        turns.call(item.call_id, _full_name(item.namespace, item.name), _arguments(item.arguments))
    elif item.type == "custom_tool_call":
        turns.call(item.call_id, _full_name(item.namespace, item.name), {CUSTOM_INPUT: item.input})
    else:
        turns.result(item.call_id, _parts(item.output))


def _arguments(text: str) -> Json:
    """Agents send a model's malformed call back with the error that it caused. A refusal would end their run."""
    try:
        arguments = pydantic_core.from_json(text or "{}")
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {MALFORMED: text}


def _parts(content: protocol.Content) -> list[Json]:
    return [image_part(part.image_url) if part.type == "input_image" else text_part(part.text) for part in content]


def _full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def _function(name: str, tool: protocol.FunctionTool | protocol.CustomTool) -> Json:
    if tool.type == "function":
        return function_tool(name, tool.description or "", tool.parameters)
    text: Json = {"type": "string"}
    if tool.format and tool.format.definition:
        text["description"] = f"Text that matches this grammar ({tool.format.syntax}):\n{tool.format.definition}"
    parameters = {"type": "object", "properties": {CUSTOM_INPUT: text}, "required": [CUSTOM_INPUT]}
    return function_tool(name, tool.description or "", parameters)


def _response_format(asked: protocol.PlainFormat | protocol.SchemaFormat) -> Json | None:
    if asked.type == "json_schema":
        return {"type": asked.type, "json_schema": {"schema": asked.definition}}
    return {"type": asked.type} if asked.type == "json_object" else None
