"""A Messages request as a chat request."""

import json
from collections.abc import Iterable
from typing import Annotated, ClassVar

from pydantic import Field

from clearance_runtime.errors import RequestError
from clearance_runtime.server.apis.messages import protocol
from clearance_runtime.server.apis.messages.signature import thought_in
from clearance_runtime.server.apis.parts import Unsupported, refused, text_as
from clearance_runtime.server.apis.request import ForeignRequest, Json
from clearance_runtime.server.apis.turns import Turns, function_tool, image_part, text_part
from clearance_runtime.server.protocol import MAX_MESSAGES, MAX_TOOLS, Items

# Claude Code opens its system prompt with a line for Anthropic's billing. It varies, and would spoil the prefix cache.
_BILLING = "x-anthropic-billing-header:"


class CountTokensRequest(ForeignRequest):
    own_names: ClassVar = {"stop": "stop_sequences", "response_format": "output_config.format"}

    messages: Items[protocol.Turn] = Field(min_length=1, max_length=MAX_MESSAGES)
    system: Annotated[Items[protocol.TextBlock], text_as("text")] = Field([])
    tools: Items[protocol.AnyTool] = Field([], max_length=MAX_TOOLS)
    tool_choice: protocol.ToolUseChoice = protocol.ToolUseChoice(type="auto")
    stop_sequences: Items[str] | None = None
    thinking: protocol.Thinking = protocol.Thinking(type="adaptive")
    output_config: protocol.OutputConfig = protocol.OutputConfig()
    output_format: protocol.OutputSchema | None = None  # the older place of output_config.format
    context_management: protocol.ContextManagement | None = None
    cache_control: Json | None = None  # every prefix is cached
    speed: str | None = None
    container: Unsupported = None
    mcp_servers: Unsupported = None
    compaction: Unsupported = None
    fallbacks: Unsupported = None
    thread: Annotated[None, refused("this server stores nothing; send the whole conversation in messages")] = None

    def unheeded(self) -> list[str]:
        return [] if self.thinking.budget_tokens is None else ["thinking.budget_tokens"]

    def chat_fields(self) -> Json:
        messages, schema = self._messages(), self.output_config.format or self.output_format
        is_prefill = bool(messages) and messages[-1]["role"] == "assistant"
        if is_prefill and "tool_calls" in messages[-1]:
            raise RequestError("messages: a tool_use block must be followed by its tool_result", "messages")
        return {
            "messages": messages,
            "add_generation_prompt": not is_prefill,
            "continue_final_message": is_prefill,
            "tools": [_function(tool) for tool in self._shown_tools()],
            "tool_choice": self._tool_choice(),
            "parallel_tool_calls": not self.tool_choice.disable_parallel_tool_use,
            "stop": self.stop_sequences,
            "response_format": schema and {"type": "json_schema", "json_schema": {"schema": schema.definition}},
            "chat_template_kwargs": self._template_values() | self.chat_template_kwargs,
        }

    def _messages(self) -> list[Json]:
        turns = Turns()
        system = [block.text for block in self.system]
        turns.instruct([text_part(text) for text in system if text and not text.startswith(_BILLING)])
        last_user = max((index for index, turn in enumerate(self.messages) if turn.role == "user"), default=0)
        for index, turn in enumerate(self.messages):
            if turn.role == "user":
                _add_user(turns, turn)
            elif turn.role == "assistant":
                _add_assistant(turns, turn)
            elif turn.clear_at == "never" or index >= last_user:
                turns.instruct([text_part(block.text) for block in turn.content if block.type == "text"])
        return turns.messages()

    def _shown_tools(self) -> list[protocol.ClientTool]:
        """A deferred tool is shown once the conversation has named it."""
        tools = {tool.name: tool for tool in self.tools}
        shown = {tool.name for tool in self.tools if not tool.defer_loading}
        for block in (block for turn in self.messages for block in turn.content):
            if isinstance(block, protocol.ToolResultBlock):
                shown.update(each.tool_name for each in block.content if each.type == "tool_reference")
            elif isinstance(block, protocol.ToolChangeBlock):
                tool = block.tool if block.tool.type == "tool_reference" else block.tool.definition
                if isinstance(tool, protocol.ClientTool):
                    tools[tool.name] = tool
                (shown.add if block.type == "tool_addition" else shown.discard)(tool.name)
        return [tool for name, tool in tools.items() if name in shown]

    def _tool_choice(self) -> str | Json:
        choice = self.tool_choice
        if choice.type != "tool":
            return "required" if choice.type == "any" else choice.type
        if choice.name is None:
            raise RequestError('tool_choice.name is required for the type "tool"', "tool_choice.name")
        return function_tool(choice.name, None, None)

    def _template_values(self) -> Json:
        """Adaptive thinking leaves it to the template. DeepSeek's calls the switch `thinking`."""
        values: Json = {"reasoning_effort": self.output_config.effort} if self.output_config.effort else {}
        if self.thinking.type != "adaptive":
            values["enable_thinking"] = values["thinking"] = self.thinking.type == "enabled"
        return values


class MessagesRequest(CountTokensRequest):
    max_tokens: int = Field(ge=1)


def _add_user(turns: Turns, turn: protocol.UserTurn) -> None:
    results = [block for block in turn.content if isinstance(block, protocol.ToolResultBlock)]
    for result in results:
        turns.result(result.tool_use_id, [text_part("Error:")] * result.is_error + _parts(result.content))
    others = [block for block in turn.content if not isinstance(block, protocol.ToolResultBlock)]
    if others or not results:
        turns.say("user", _parts(others))


def _add_assistant(turns: Turns, turn: protocol.AssistantTurn) -> None:
    for block in turn.content:
        if block.type == "text":
            turns.say("assistant", [text_part(block.text)])
        elif block.type == "tool_use":
            turns.call(block.id, block.name, block.input)
        else:
            turns.think(block.thinking or thought_in(block.signature))


def _parts(blocks: Iterable[protocol.ResultContent]) -> list[Json]:
    return [_part(block) for block in blocks]


def _part(block: protocol.ResultContent) -> Json:
    if block.type == "text":
        return text_part(block.text)
    if block.type == "tool_reference":
        return text_part(f"The tool {block.tool_name} is available.")
    if block.type == "document":
        return text_part("\n".join(filter(None, (block.title, block.context, block.source.data))))
    source = block.source
    return image_part(source.url if source.type == "url" else f"data:{source.media_type};base64,{source.data}")


def _function(tool: protocol.ClientTool) -> Json:
    examples = [f"Example: {json.dumps(example, ensure_ascii=False)}" for example in tool.input_examples]
    return function_tool(tool.name, "\n".join(filter(None, (tool.description, *examples))), tool.input_schema)
