"""A chat reply, written in another API's words."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from pydantic_core import to_json

from clearance_runtime.prepare import Preparer, Prompt
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.sampling.params import StructuredOutputsParams
from clearance_runtime.server.apis.blocks import Block, Blocks, Change
from clearance_runtime.server.apis.request import ForeignRequest, Json
from clearance_runtime.server.apis.writer import Progress, Writer
from clearance_runtime.server.chat import ChatReply
from clearance_runtime.text import reasoning

Foreign = TypeVar("Foreign", bound=ForeignRequest)


class TranslatedReply(ChatReply):
    text_field = None
    stream_end = b""

    def __init__(
        self,
        make_writer: Callable[[Foreign, str, str, list[Block], Progress], Writer],
        request: Foreign,
        preparer: Preparer,
        model_name: str,
    ) -> None:
        self._asked_tokens = request.chat.max_tokens
        with request.naming_own_fields():
            super().__init__(request.chat, preparer, model_name)
        if grammar := self.job.grammar:  # the engine may yet refuse it
            self.job = replace(self.job, grammar=replace(grammar, param=request.own_name(grammar.param)))
        self._blocks = Blocks()
        self._progress = Progress(prompt_tokens=len(self._prompt.token_ids))
        reply_id = request.request_id or uuid.uuid4().hex
        self._writer = make_writer(request, reply_id, model_name, self._blocks.all, self._progress)
        self._thought_end = preparer.need_tokenizer("messages").token_id(reasoning.CLOSING)
        self._may_think = self._prompt.thinking != "no"
        self._is_open = False

    def _start(
        self, prompts: list[Prompt], forced_format: StructuredOutputsParams | None = None, **chosen: int | None
    ) -> None:
        """Agents ask for tens of thousands of tokens whatever the model, so a reply may end at the context's end."""
        request, room = self._request, max(self._preparer.max_model_len - len(prompts[0].token_ids), 1)
        request.max_tokens = self._asked_tokens and min(self._asked_tokens, room)
        super()._start(prompts, forced_format, **chosen)

    def whole(self, deltas: list[Delta]) -> Json:
        list(self._changes(deltas[0]))
        return self._writer.whole() | self._said_once()

    def chunks(self, index: int, delta: Delta) -> list[Json]:
        self._progress.cached_tokens = self.sequences[0].num_cached_tokens
        events = self._opening()
        return events + [event for change in self._changes(delta) for event in self._writer.events(change)]

    def closing_chunks(self) -> list[Json]:
        return self._writer.closing()

    def failure_chunks(self, error: Exception) -> list[Json]:
        return self._opening() + self._writer.failure(error)

    def encode(self, chunk: Json) -> bytes:
        return b"event: %s\ndata: %s\n\n" % (chunk["type"].encode(), to_json(chunk))

    def _said_once(self) -> Json:
        return {"unenforced_keywords": self.unenforced} if self.unenforced else {}

    def _opening(self) -> list[Json]:
        if self._is_open:
            return []
        self._is_open = True
        first, *others = self._writer.opening()
        return [first | self._said_once(), *others]

    def _changes(self, delta: Delta) -> Iterator[Change]:
        progress = self._progress
        progress.cached_tokens = self.sequences[0].num_cached_tokens
        yield from self._blocks.feed(self._messages[0].feed(delta))
        self._count(delta.token_ids)
        if delta.finish_reason is None:
            return
        if delta.finish_reason == "stop":
            progress.ending = "stop"
            progress.stop_string = delta.stop_reason if isinstance(delta.stop_reason, str) else None
        else:
            is_full = progress.prompt_tokens + progress.output_tokens >= self._preparer.max_model_len
            progress.ending = "context" if is_full and progress.output_tokens != self._asked_tokens else "max_tokens"
        yield from self._blocks.finish(progress.is_cut_off)

    def _count(self, tokens: list[int]) -> None:
        """A thought comes first, so its tokens are all those up to its closing one."""
        progress, blocks = self._progress, self._blocks.all
        if self._may_think and self._thought_end in tokens:
            self._may_think = False
            progress.reasoning_tokens = progress.output_tokens + tokens.index(self._thought_end) + 1
        progress.output_tokens += len(tokens)
        if self._may_think and blocks and blocks[-1].kind == "reasoning":
            progress.reasoning_tokens = progress.output_tokens
