"""A chat reply's deltas as a row of blocks, of which only the last is open. Both APIs stream in that way."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from clearance_runtime.server.apis.request import Json

Kind = Literal["reasoning", "text", "call"]


@dataclass
class Block:
    index: int
    kind: Kind
    name: str = ""  # of a call's function
    call_id: str = ""
    pieces: list[str] = field(default_factory=list)
    is_whole: bool = False  # it has ended, and was not cut off

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass(frozen=True)
class Change:
    step: Literal["begin", "add", "end"]
    block: Block
    text: str = ""


class Blocks:
    def __init__(self) -> None:
        self.all: list[Block] = []
        self._space: list[str] = []  # which alone makes no block: templates put it between thoughts and calls
        self._space_kind: Kind = "text"

    def feed(self, delta: Json) -> Iterator[Change]:
        calls = delta.get("tool_calls", [])
        yield from self._write("reasoning", delta.get("reasoning", ""))
        if calls and "id" not in calls[0]:  # the rest of an open call was written before any new content
            yield from self._add(calls[0]["function"]["arguments"])
            calls = calls[1:]
        yield from self._write("text", delta.get("content", ""))
        for call in calls:
            yield from self._begin(Block(len(self.all), "call", call["function"]["name"], call["id"]))
            yield from self._add(call["function"]["arguments"])

    def finish(self, is_cut_off: bool) -> Iterator[Change]:
        if not self.all and (space := "".join(self._space)):
            yield from self._begin(Block(0, self._space_kind))
            yield from self._add(space)
        yield from self._end(is_whole=not is_cut_off)

    def _write(self, kind: Kind, text: str) -> Iterator[Change]:
        if text and not (self.all and self.all[-1].kind == kind):
            if kind != self._space_kind:
                self._space, self._space_kind = [], kind
            self._space.append(text)
            if text.isspace():
                return
            text = "".join(self._space)
            yield from self._begin(Block(len(self.all), kind))
        yield from self._add(text)

    def _begin(self, block: Block) -> Iterator[Change]:
        yield from self._end(is_whole=True)
        self._space = []
        self.all.append(block)
        yield Change("begin", block)

    def _end(self, is_whole: bool) -> Iterator[Change]:
        if self.all:
            self.all[-1].is_whole = is_whole
            yield Change("end", self.all[-1])

    def _add(self, text: str) -> Iterator[Change]:
        if text:
            self.all[-1].pieces.append(text)
            yield Change("add", self.all[-1], text)
