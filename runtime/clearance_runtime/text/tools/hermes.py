"""Hermes' format, which Qwen2.5 and Qwen3 use too.

A stream gets a call's arguments as they are written, if its name came first. Any other call is given out once it has
parsed, so in a whole reply one that is cut off or malformed stays content.
"""

import json
import re
from collections import deque

from clearance_runtime.text.tools.calls import JsonStrings, ToolCall, ToolFormat, whole_call

OPENING = "<tool_call>"
CLOSING = "</tool_call>"

_HEAD = re.compile(r'\s*\{\s*"name"\s*:\s*"([\w.:/ -]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*\{')


class _HermesCall:
    """What follows an opening tag, up to the closing tag or to the first sign that it is no call."""

    def __init__(self, may_stream: bool) -> None:
        self._strings = JsonStrings()
        self._body: list[str] = []
        self._tag = ""
        self._may_stream = may_stream
        self._depth = 0  # of braces
        self._name: str | None = None  # until it is given out
        self._given = 0  # of the body
        self._end: int | None = None  # of the arguments
        self.is_streamed = False

    @property
    def text(self) -> str:
        return "".join(self._body) + self._tag

    def ends_with(self, character: str) -> bool:
        # A tag within a string is an argument's. Neither character can stand outside one, so of two attempts that
        # overlap, one ends at the next tag: no text is read more than three times.
        is_outside = self._strings.is_outside(character)
        if self._tag or (is_outside and character in "<\\"):
            self._tag += character
            return self._tag == CLOSING or not CLOSING.startswith(self._tag)
        self._body.append(character)
        if is_outside and character in "{}":
            self._read_brace(character)
        return False

    def _read_brace(self, brace: str) -> None:
        self._depth += 1 if brace == "{" else -1
        if self._may_stream and self._depth == 2:
            self._may_stream = False
            if head := _HEAD.fullmatch(self.text):
                self.is_streamed, self._name, self._given = True, head[1], len(self._body) - 1
        elif self.is_streamed and self._depth == 1 and self._end is None:
            self._end = len(self._body)

    def take_written(self) -> ToolCall | None:
        """What is new of a streamed call."""
        if not self.is_streamed or not (new := self._body[self._given : self._end]):
            return None
        call, self._name = ToolCall(self._name, "".join(new)), None
        self._given += len(new)
        return call

    def leftover(self) -> str:
        """What followed a streamed call's arguments and is not its markup."""
        rest = "".join(self._body[self._given :])
        try:
            json.loads('{"arguments": 0' + rest)
        except (ValueError, RecursionError):
            rest = rest.lstrip("} \t\r\n")
        else:
            rest = ""
        return rest + ("" if CLOSING.startswith(self._tag) else self._tag)

    def value(self) -> object:
        if not CLOSING.startswith(self._tag):
            raise ValueError("something other than the closing tag follows")
        return json.loads("".join(self._body).strip())


class HermesParser:
    """<tool_call>{"name": ..., "arguments": {...}}</tool_call>, any number of times, anywhere in the reply."""

    def __init__(self) -> None:
        self._held = ""  # the start of an opening tag
        self._call: _HermesCall | None = None
        self._after_call = False
        self._is_stream = False

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        self._is_stream |= not final
        unread = deque(text)
        found: list[str | ToolCall | None] = []
        while unread or (final and self._call):
            if self._call is None:
                found.append(self._read_content(unread.popleft()))
            elif not unread or self._call.ends_with(unread.popleft()):
                found.append(self._settle(self._call, unread))
        if self._call:
            found.append(self._call.take_written())
        if final:
            found.append(self._held)
        content = "".join(each for each in found if isinstance(each, str))
        return content, [each for each in found if isinstance(each, ToolCall)]

    def _read_content(self, character: str) -> str:
        if self._after_call and character.isspace():
            return ""
        self._after_call = False
        text = self._held + character
        if text == OPENING:
            self._held, self._call = "", _HermesCall(self._is_stream)
            return ""
        if OPENING.startswith(text):
            self._held = text
            return ""
        self._held = "<" if character == "<" else ""
        return text.removesuffix(self._held)

    def _settle(self, attempt: _HermesCall, unread: deque[str]) -> str | ToolCall | None:
        self._call = None
        if attempt.is_streamed:  # it cannot be taken back
            last, self._after_call = attempt.take_written(), True
            unread.extendleft(reversed(attempt.leftover()))
            return last
        try:
            call = whole_call(attempt.value())
        except (ValueError, RecursionError):
            unread.extendleft(reversed(attempt.text))  # a real call may begin within it
            return OPENING
        self._after_call = call is not None
        return call or OPENING + attempt.text


HERMES = ToolFormat(lambda _: HermesParser(), (OPENING, CLOSING))
