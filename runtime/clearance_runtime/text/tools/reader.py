"""A parser for any format that is written as a generator: it reads from left to right, and yields to wait for text.

Nothing is read twice. What is read is held until it proves to be a call's markup, and is content if it does not.
"""

import re
from collections.abc import Callable, Generator
from functools import cache
from typing import TypeVar

from clearance_runtime.text.markers import Markers
from clearance_runtime.text.tools.calls import Functions, ToolCall

Result = TypeVar("Result")
Reading = Generator[None, None, Result]
Sink = Callable[[str], None]

_SPACE = re.compile(r"\s*")
_PLAIN_NAME = re.compile(r"[\w.:/-]{1,1024}")


class Mismatch(Exception):
    """The text leaves the format here, or ends too soon."""


@cache
def _finders(markers: tuple[str, ...]) -> tuple[re.Pattern[str], Markers]:
    return re.compile("|".join(map(re.escape, markers))), Markers(markers)


class Reader:
    """`read_calls` starts at each of the `openings`, and must take it. With `at_start` it also tries the start."""

    def __init__(
        self,
        read_calls: Callable[["Reader"], Reading[None]],
        openings: tuple[str, ...],
        functions: Functions,
        at_start: bool = False,
    ) -> None:
        self.functions = functions
        self._text = ""
        self._position = 0
        self._final = False
        self._held: list[str] = []
        self._content: list[str] = []
        self._calls: list[tuple[str | None, list[str]]] = []
        self._reading = self._read(read_calls, openings, at_start)

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        self._text, self._position, self._final = self._text[self._position :] + text, 0, final
        next(self._reading, None)
        content, calls = self._content, self._calls
        self._content, self._calls = [], []
        return "".join(content), [ToolCall(name, "".join(pieces)) for name, pieces in calls]

    def _read(
        self, read_calls: Callable[["Reader"], Reading[None]], openings: tuple[str, ...], at_start: bool
    ) -> Reading[None]:
        while at_start or (yield from self.until(openings, lambda text: self._content.append(text))):
            at_start = False
            try:
                yield from read_calls(self)
            except Mismatch:
                self._content += self._held
            self.settle()

    def begin_call(self, name: str) -> None:
        """From here on the call cannot be taken back, so a format waits for the start of its arguments."""
        if name not in self.functions and not _PLAIN_NAME.fullmatch(name):
            raise Mismatch
        self.settle()
        self._calls.append((name, []))

    def write(self, arguments: str) -> None:
        if arguments:
            if not self._calls:
                self._calls.append((None, []))
            self._calls[-1][1].append(arguments)

    def hold(self, text: str) -> None:
        self._held.append(text)

    def settle(self) -> None:
        """What is held was markup."""
        self._held.clear()

    def release(self, sink: Sink) -> None:
        """What is held was text after all."""
        sink("".join(self._held))
        self.settle()

    def until(self, markers: tuple[str, ...], sink: Sink) -> Reading[str]:
        """Pass on the text before the first marker, and return that marker unread; "" at the reply's end."""
        pattern, unfinished = _finders(markers)
        while not (match := pattern.search(self._text, self._position)):
            rest = self._text[self._position :]
            sink(self._take(len(rest) if self._final else unfinished.unfinished(rest)))
            if self._final:
                return ""
            yield
        sink(self._take(match.start() - self._position))
        return match[0]

    def word(self, *ends: str) -> Reading[str]:
        """The held text before one of `ends`."""
        start = len(self._held)
        yield from self.until(ends, self.hold)
        return "".join(self._held[start:])

    def take(self, count: int) -> Reading[str]:
        """Fewer characters only at the reply's end."""
        while len(self._text) - self._position < count and not self._final:
            yield
        return self._take(count)

    def peek(self, *markers: str) -> Reading[str]:
        """The first of the markers that comes next, unread, or ""."""
        for marker in markers:
            while (ahead := self._text[self._position : self._position + len(marker)]) != marker:
                if self._final or not marker.startswith(ahead):
                    break
                yield
            else:
                return marker
        return ""

    def skip_space(self) -> Reading[None]:
        while True:
            space = _SPACE.match(self._text, self._position)
            self.hold(self._take(len(space[0]) if space else 0))
            if self._final or self._position < len(self._text):
                return
            yield

    def sees(self, *markers: str) -> Reading[str]:
        """As `peek`, after any white space."""
        yield from self.skip_space()
        return (yield from self.peek(*markers))

    def accept(self, *markers: str) -> Reading[str]:
        """As `sees`, but the marker is read and held."""
        marker = yield from self.sees(*markers)
        self.hold(self._take(len(marker)))
        return marker

    def expect(self, *markers: str) -> Reading[str]:
        if marker := (yield from self.accept(*markers)):
            return marker
        raise Mismatch

    def close(self, *markers: str) -> Reading[None]:
        """Drop each of a call's closing markers that is there, in order, and the white space around them."""
        for marker in markers:
            yield from self.accept(marker)
        yield from self.skip_space()
        self.settle()

    def _take(self, count: int) -> str:
        text = self._text[self._position : self._position + count]
        self._position += len(text)
        return text
