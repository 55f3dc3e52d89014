"""A reply as Anthropic's message, or as its events."""

import pydantic_core

from clearance_runtime.server.apis.blocks import Block, Change
from clearance_runtime.server.apis.messages.request import MessagesRequest
from clearance_runtime.server.apis.messages.signature import signature_of
from clearance_runtime.server.apis.request import Json
from clearance_runtime.server.apis.writer import Progress, Writer
from clearance_runtime.server.errors import describe, messages_error
from clearance_runtime.text.tools.calls import checked_call

_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


class MessageWriter(Writer):
    def __init__(
        self, request: MessagesRequest, reply_id: str, model_name: str, blocks: list[Block], progress: Progress
    ) -> None:
        super().__init__(reply_id, model_name, blocks, progress)
        self._omits_thoughts = request.thinking.display == "omitted"

    def whole(self) -> Json:
        content = [self._whole_block(block) for block in self._blocks]
        return self._message(content) | self._stop(any(block["type"] == "tool_use" for block in content))

    def opening(self) -> list[Json]:
        return [{"type": "message_start", "message": self._message([]) | {"stop_reason": None, "stop_sequence": None}}]

    def events(self, change: Change) -> list[Json]:
        block = change.block
        if change.step == "begin":
            return [{"type": "content_block_start", "index": block.index, "content_block": _empty(block)}]
        if change.step == "add":
            kind, field = _DELTAS[block.kind]
            is_omitted = block.kind == "reasoning" and self._omits_thoughts
            return [] if is_omitted else [_delta(block, {"type": kind, field: change.text})]
        stop = {"type": "content_block_stop", "index": block.index}
        if block.kind == "reasoning":
            return [_delta(block, {"type": "signature_delta", "signature": self._signature(block)}), stop]
        return [stop]

    def closing(self) -> list[Json]:
        stop = self._stop(any(block.kind == "call" for block in self._blocks))
        return [{"type": "message_delta", "delta": stop, "usage": self._usage()}, {"type": "message_stop"}]

    def failure(self, error: Exception) -> list[Json]:
        return [messages_error(describe(error))]

    def _message(self, content: list[Json]) -> Json:
        message = {"id": f"msg_{self._id}", "type": "message", "role": "assistant", "model": self._model_name}
        return message | {"content": content, "usage": self._usage()}

    def _whole_block(self, block: Block) -> Json:
        if block.kind == "reasoning":
            thought = "" if self._omits_thoughts else block.text
            return _empty(block) | {"thinking": thought, "signature": self._signature(block)}
        if block.kind == "text":
            return _empty(block) | {"text": block.text}
        try:
            arguments = pydantic_core.from_json(block.text)
            checked_call(block.name, arguments)
        except ValueError:
            arguments = None
        if isinstance(arguments, dict):
            return _empty(block) | {"input": arguments}
        return {"type": "text", "text": f"{block.name}({block.text}"}  # `input` can hold only a whole object

    def _signature(self, block: Block) -> str:
        return signature_of(block.text if self._omits_thoughts else "")

    def _stop(self, has_calls: bool) -> Json:
        progress = self._progress
        if progress.is_cut_off:
            reason = "max_tokens" if progress.ending == "max_tokens" else "model_context_window_exceeded"
        elif progress.stop_string is not None:
            reason = "stop_sequence"
        else:
            reason = "tool_use" if has_calls else "end_turn"
        return {"stop_reason": reason, "stop_sequence": progress.stop_string}

    def _usage(self) -> Json:
        """Anthropic's three counts of input add up to the prompt."""
        progress = self._progress
        return {
            "input_tokens": progress.prompt_tokens - progress.cached_tokens,
            "cache_read_input_tokens": progress.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": progress.output_tokens,
            "output_tokens_details": {"thinking_tokens": progress.reasoning_tokens},
        }


def _empty(block: Block) -> Json:
    if block.kind == "call":
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": {}}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": "", "signature": ""}
    return {"type": "text", "text": ""}


def _delta(block: Block, delta: Json) -> Json:
    return {"type": "content_block_delta", "index": block.index, "delta": delta}
