"""A reply as OpenAI's response object, or as its events."""

import itertools
import time
import uuid

import pydantic_core

from clearance_runtime.server.apis.blocks import Block, Change
from clearance_runtime.server.apis.request import Json
from clearance_runtime.server.apis.responses.request import CUSTOM_INPUT, ResponsesRequest
from clearance_runtime.server.apis.writer import Progress, Writer
from clearance_runtime.server.errors import describe, responses_error

_ECHOED = {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls", "temperature", "top_p", "truncation"}
_ECHOED_OBJECTS = {"tools", "tool_choice", "text", "reasoning"}

# For each type of item: its id's prefix, the name of its events, and the field for its text in the last of them.
_ITEMS = {
    "message": ("msg", "response.output_text", "text"),
    "reasoning": ("rs", "response.reasoning_text", "text"),
    "function_call": ("fc", "response.function_call_arguments", "arguments"),
    "custom_tool_call": ("ctc", "response.custom_tool_call_input", "input"),
}


class ResponseWriter(Writer):
    def __init__(
        self, request: ResponsesRequest, reply_id: str, model_name: str, blocks: list[Block], progress: Progress
    ) -> None:
        super().__init__(reply_id, model_name, blocks, progress)
        self._offered = request.offered
        self._numbers = itertools.count()
        self._item_ids = uuid.uuid4().hex  # a client may give every request the same id
        self._envelope = {
            "id": f"resp_{reply_id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model_name,
            **request.model_dump(include=_ECHOED),
            **request.model_dump(include=_ECHOED_OBJECTS, by_alias=True, exclude_none=True),
            "store": False,
            "background": False,
            **dict.fromkeys(("previous_response_id", "completed_at", "error", "incomplete_details", "usage")),
        }

    def whole(self) -> Json:
        if self._progress.is_cut_off:
            return self._so_far() | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return self._so_far() | {"status": "completed", "completed_at": int(time.time())}

    def opening(self) -> list[Json]:
        response = self._envelope | {"status": "in_progress", "output": []}
        return [self._event(kind, response=response) for kind in ("response.created", "response.in_progress")]

    def events(self, change: Change) -> list[Json]:
        block = change.block
        if change.step == "begin":
            return self._begin(block)
        if change.step == "end":
            return self._end(block)
        # A custom tool's text is known only once the JSON around it is whole.
        return [] if self._type(block) == "custom_tool_call" else [self._text_event(block, "delta", change.text)]

    def closing(self) -> list[Json]:
        response = self.whole()
        return [self._event(f"response.{response['status']}", response=response)]

    def failure(self, error: Exception) -> list[Json]:
        """OpenAI's client raises at an event with `error`. Codex reads only response.failed."""
        failure = describe(error)
        body = responses_error(failure)
        cause = {"code": "invalid_prompt" if failure.status == 400 else "server_error", "message": failure.message}
        return [
            self._event("error", **cause, param=failure.param, **body),
            self._event("response.failed", response=self._so_far() | {"status": "failed", "error": cause}),
        ]

    def _begin(self, block: Block) -> list[Json]:
        item = self._item(block, "") | {"status": "in_progress"}
        if block.kind == "call":
            return [self._event("response.output_item.added", output_index=block.index, item=item)]
        return [
            self._event("response.output_item.added", output_index=block.index, item=item | {"content": []}),
            self._event("response.content_part.added", **self._place(block), part=item["content"][0]),
        ]

    def _end(self, block: Block) -> list[Json]:
        item, events = self._finished(block), []
        if item["type"] == "custom_tool_call":
            events.append(self._text_event(block, "delta", item["input"]))
        events.append(self._text_event(block, "done", item.get("input", block.text)))
        if block.kind != "call":
            events.append(self._event("response.content_part.done", **self._place(block), part=item["content"][0]))
        return [*events, self._event("response.output_item.done", output_index=block.index, item=item)]

    def _text_event(self, block: Block, step: str, text: str) -> Json:
        _, name, field = _ITEMS[self._type(block)]
        fields: Json = {"delta" if step == "delta" else field: text}
        if block.kind == "text":
            fields["logprobs"] = []
        return self._event(f"{name}.{step}", **self._place(block), **fields)

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": kind, "sequence_number": next(self._numbers), **fields}

    def _place(self, block: Block) -> Json:
        place: Json = {"item_id": self._item_id(block), "output_index": block.index}
        return place if block.kind == "call" else place | {"content_index": 0}

    def _type(self, block: Block) -> str:
        if block.kind != "call":
            return "message" if block.kind == "text" else "reasoning"
        offered = self._offered.get(block.name)
        return "custom_tool_call" if offered and offered.tool.type == "custom" else "function_call"

    def _item_id(self, block: Block) -> str:
        return f"{_ITEMS[self._type(block)][0]}_{self._item_ids}{block.index}"

    def _finished(self, block: Block) -> Json:
        return self._item(block, block.text) | {"status": "completed" if block.is_whole else "incomplete"}

    def _item(self, block: Block, text: str) -> Json:
        item: Json = {"type": self._type(block), "id": self._item_id(block)}
        if block.kind == "text":
            return item | {"role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": []}]}
        if block.kind == "reasoning":
            return item | {"summary": [], "content": [{"type": "reasoning_text", "text": text}]}
        item |= {"call_id": block.call_id, "name": block.name}
        if (offered := self._offered.get(block.name)) and offered.namespace:
            item |= {"name": offered.tool.name, "namespace": offered.namespace}
        return item | ({"arguments": text} if item["type"] == "function_call" else {"input": _custom_input(text)})

    def _so_far(self) -> Json:
        progress = self._progress
        usage = {
            "input_tokens": progress.prompt_tokens,
            "input_tokens_details": {"cached_tokens": progress.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": progress.output_tokens,
            "output_tokens_details": {"reasoning_tokens": progress.reasoning_tokens},
            "total_tokens": progress.prompt_tokens + progress.output_tokens,
        }
        return self._envelope | {"output": [self._finished(block) for block in self._blocks], "usage": usage}


def _custom_input(arguments: str) -> str:
    """All that the model wrote, if it is not the one string that was asked for."""
    try:
        text = pydantic_core.from_json(arguments)[CUSTOM_INPUT]
    except (ValueError, KeyError, TypeError):
        return arguments
    return text if isinstance(text, str) else arguments
