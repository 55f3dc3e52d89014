"""/v1/chat/completions."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from clearance_runtime.errors import RequestError
from clearance_runtime.prepare import Preparer, Prompt
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.sampling.params import CallParams, StructuredOutputsParams
from clearance_runtime.server.protocol import ChatRequest, Conversation, Tool
from clearance_runtime.server.reply import Json, Reply
from clearance_runtime.text.reasoning import ReasoningParser
from clearance_runtime.text.tools import TOOL_FORMATS, forced
from clearance_runtime.text.tools.calls import ToolCall, ToolParser, long_id
from clearance_runtime.text.truncation import Truncation

_NULL_IN_MESSAGE = dict.fromkeys(
    ("content", "refusal", "annotations", "audio", "function_call", "reasoning", "reasoning_content")
)


def conversation_prompt(request: Conversation, preparer: Preparer, truncation: Truncation | None = None) -> Prompt:
    variables = request.model_dump(include={"documents", "reasoning_effort"}, exclude_none=True)
    if request.documents and "documents" not in preparer.chat_template(bool(request.tools)).names:
        raise RequestError("the chat template never shows documents to the model; put them in a message", "documents")
    if request.reasoning_effort is not None:
        variables["enable_thinking"] = request.reasoning_effort != "none"  # for templates that know no degrees
    return preparer.chat_prompt(
        [message.model_dump(exclude_none=True) for message in request.messages],
        tools=[tool.model_dump(exclude_none=True) for tool in request.tools],
        add_generation_prompt=request.add_generation_prompt,
        continue_final_message=request.continue_final_message,
        add_special_tokens=bool(request.add_special_tokens),
        chat_template_kwargs=variables | request.chat_template_kwargs,
        truncation=truncation,
    )


class _Message:
    """One choice's text, split into reasoning, content and tool calls. Streamed or not, it takes the same path."""

    def __init__(
        self, request: ChatRequest, prompt: Prompt, tool_parser: ToolParser | None, new_id: Callable[[], str]
    ) -> None:
        self._request = request
        self._reasoning = ReasoningParser(prompt.thinking)
        self._tool_parser = tool_parser
        self._new_id = new_id
        self._dropping = False
        self.num_calls = 0

    def feed(self, delta: Delta) -> Json:
        final = delta.finish_reason is not None
        reasoning, content = self._reasoning.feed(delta.text, final)
        content, calls = self._tool_parser.feed(content, final) if self._tool_parser else (content, [])
        fields: Json = {"content": content} if content or not (reasoning or calls) else {}
        if reasoning and self._request.include_reasoning:
            # vLLM has used both names, and clients read one or the other.
            fields["reasoning"] = fields["reasoning_content"] = reasoning
        if listed := [entry for call in calls if (entry := self._entry(call))]:
            fields["tool_calls"] = listed
        return fields

    def _entry(self, call: ToolCall) -> Json | None:
        if call.name is not None and self.num_calls and not self._request.parallel_tool_calls:
            self._dropping = True
        if self._dropping:
            return None
        if call.name is None:
            return {"index": self.num_calls - 1, "function": {"arguments": call.arguments}}
        self.num_calls += 1
        return {
            "index": self.num_calls - 1,
            "id": self._new_id(),
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }


class ChatReply(Reply):
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"
    text_field: ClassVar[str | None] = "delta"

    def __init__(self, request: ChatRequest, preparer: Preparer, model_name: str) -> None:
        super().__init__(request, preparer, model_name)
        _check_logprobs(request, preparer)
        make_parser, forced_format = _tool_handling(request, preparer)
        self._prompt = conversation_prompt(request, preparer, self._truncation(default_max_tokens=1))
        self._start(
            [self._prompt],
            forced_format,
            max_tokens=None,
            logprobs=request.top_logprobs if request.logprobs else None,
        )
        parser_name = preparer.options.tool_call_parser
        new_id = TOOL_FORMATS[parser_name].new_id if parser_name else long_id
        self._messages = [
            _Message(request, self._prompt, make_parser() if make_parser else None, new_id) for _ in range(self._n)
        ]
        self._with_logprobs = request.logprobs
        self._named_call = isinstance(request.tool_choice, Tool)
        self._role = preparer.options.response_role if request.add_generation_prompt else request.messages[-1].role
        self._begun: set[int] = set()

    def whole(self, deltas: list[Delta]) -> Json:
        return super().whole(deltas) | {"prompt_logprobs": self._preparer.prompt_logprobs(self.sequences[0])}

    def _said_once(self) -> Json:
        token_ids = self._prompt.token_ids if self._request.return_token_ids else None
        return super()._said_once() | {"prompt_token_ids": token_ids, "prompt_text": None}

    def _whole_choice(self, index: int, delta: Delta) -> Json:
        message = {"role": self._role, **_NULL_IN_MESSAGE, **self._messages[index].feed(delta)}
        for call in message.get("tool_calls", ()):
            del call["index"]
        if "tool_calls" in message and not (message["content"] or "").strip():
            message["content"] = None
        return self._finished(index, delta) | {"message": message}

    def _opening_choices(self, index: int) -> list[Json]:
        if index in self._begun:
            return []
        self._begun.add(index)
        opening = {"role": self._role, "content": "", "refusal": None}
        nulls = dict.fromkeys(("logprobs", "finish_reason", "stop_reason"))
        token_ids: list[int] | None = [] if self._request.return_token_ids else None
        return [{"index": index, "delta": opening, **nulls, "token_ids": token_ids}]

    def _chunk_choice(self, index: int, delta: Delta) -> Json:
        fields = self._chunk_text(index, delta)
        return self._finished(index, delta) | {"delta": fields}

    def _chunk_text(self, index: int, delta: Delta) -> Json:
        return self._messages[index].feed(delta)

    def _finished(self, index: int, delta: Delta) -> Json:
        choice = self._choice(index, delta) | {"logprobs": self._logprobs(delta) if self._with_logprobs else None}
        # As at OpenAI, a call that the client itself named ends with "stop".
        if delta.finish_reason == "stop" and self._messages[index].num_calls and not self._named_call:
            choice["finish_reason"] = "tool_calls"
        return choice

    def _logprobs(self, delta: Delta) -> Json:
        tokenizer = self._preparer.need_tokenizer("logprobs")

        def entry(token: int, logprob: float) -> Json:
            return {"token": self._token_text(token), "logprob": logprob, "bytes": list(tokenizer.token_bytes(token))}

        content = [
            entry(each.token, each.logprob) | {"top_logprobs": [entry(*pair) for pair in each.top]}
            for each in delta.logprobs
        ]
        return {"content": content, "refusal": None}


def _check_logprobs(request: ChatRequest, preparer: Preparer) -> None:
    if request.top_logprobs and not request.logprobs:
        raise RequestError("top_logprobs needs logprobs set to true", "top_logprobs")
    preparer.check_logprobs(request.top_logprobs, "top_logprobs")


def _tool_handling(
    request: ChatRequest, preparer: Preparer
) -> tuple[Callable[[], ToolParser] | None, StructuredOutputsParams | None]:
    """How to find calls in the reply, and the schema that forces them where tool_choice demands one."""
    choice = request.tool_choice or "auto"
    if choice == "none" or (choice == "auto" and not request.tools):
        return None, None
    if not request.tools:
        raise RequestError("tool_choice needs tools", "tool_choice")
    functions = {tool.function.name: forced.arguments_schema(tool.function.parameters) for tool in request.tools}
    if isinstance(choice, Tool):
        name = choice.function.name
        if name not in functions:
            raise RequestError(f"tool_choice names {name!r}, which is not among the tools", "tool_choice")
        return partial(forced.NamedCallParser, name), CallParams(json=functions[name])
    if choice == "required":
        schema = forced.required_calls_schema(functions, request.parallel_tool_calls)
        return forced.RequiredCallsParser, CallParams(json=schema)

    options = preparer.options
    if not (options.enable_auto_tool_choice and options.tool_call_parser):
        message = 'tool_choice "auto" needs a server started with --enable-auto-tool-choice and --tool-call-parser'
        raise RequestError(message, "tool_choice")
    if "tools" not in preparer.chat_template(with_tools=True).names:
        message = "the chat template never shows tools to the model; give one that does with --chat-template"
        raise RequestError(message, "tools")
    return partial(TOOL_FORMATS[options.tool_call_parser].parser, functions), None
