"""Chat templates disagree on how a conversation's earlier tool calls must look."""

import hashlib
import itertools
import json
from dataclasses import dataclass
from typing import Any

_SHORT_ID_LENGTH = 9


@dataclass(frozen=True)
class CallShape:
    null_content: bool  # DeepSeek V3's shows calls only in a message with no content
    text_arguments: bool  # DeepSeek's join them to other text
    short_ids: bool  # Mistral's refuse any other length

    def adapt(self, message: dict[str, Any]) -> dict[str, Any]:
        adapted = dict(message)
        if "tool_call_id" in message:
            adapted["tool_call_id"] = self._id(message["tool_call_id"])
        if "tool_calls" in message:
            adapted["tool_calls"] = [self._call(call) for call in message["tool_calls"]]
            if self.null_content:
                adapted["content"] = message["content"] or None
        return adapted

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        function = call["function"]
        if self.text_arguments:
            function = function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}
        return call | {"function": function} | ({"id": self._id(call["id"])} if "id" in call else {})

    def _id(self, given: object) -> object:
        """A call and its result get the same one, on every turn, so the prefix cache still holds."""
        if not self.short_ids or not isinstance(given, str) or (len(given) == _SHORT_ID_LENGTH and given.isalnum()):
            return given
        return hashlib.sha256(given.encode(errors="replace")).hexdigest()[:_SHORT_ID_LENGTH]


CALL_SHAPES = [CallShape(*choices) for choices in itertools.product((False, True), repeat=3)]  # the usual one first


def sample_conversation(argument: str) -> list[dict[str, Any]]:
    call = {"id": "call_0", "type": "function", "function": {"name": "f", "arguments": {"a": argument}}}
    text = [{"type": "text", "text": "text"}]
    return [
        {"role": "user", "content": text},
        {"role": "assistant", "content": [], "tool_calls": [call]},
        {"role": "tool", "content": text, "tool_call_id": "call_0"},
    ]
