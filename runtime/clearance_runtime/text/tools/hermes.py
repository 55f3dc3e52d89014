"""Hermes' format, which Qwen2.5 and Qwen3 use too. A call is given out whole, once it has parsed."""

import json
from collections import deque

from clearance_runtime.text.tools.calls import JsonStrings, ToolCall, ToolFormat, whole_call

OPENING = "<tool_call>"
CLOSING = "</tool_call>"


class _HermesCall:
    """What follows an opening tag, up to the closing tag or to the first sign that it is no call."""

    def __init__(self) -> None:
        self._strings = JsonStrings()
        self._body: list[str] = []
        self._tag = ""

    @property
    def text(self) -> str:
        return "".join(self._body) + self._tag

    def ends_with(self, character: str) -> bool:
        # A tag within a string is an argument's. Neither character can stand outside one, so of two attempts that
        # overlap, one ends at the next tag: no text is read more than three times.
        if self._tag or (self._strings.is_outside(character) and character in "<\\"):
            self._tag += character
            return self._tag == CLOSING or not CLOSING.startswith(self._tag)
        self._body.append(character)
        return False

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

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        unread = deque(text)
        found: list[str | ToolCall] = []
        while unread or (final and self._call):
            if self._call is None:
                found.append(self._read_content(unread.popleft()))
            elif not unread or self._call.ends_with(unread.popleft()):
                found.append(self._settle(self._call, unread))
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
            self._held, self._call = "", _HermesCall()
            return ""
        if OPENING.startswith(text):
            self._held = text
            return ""
        self._held = "<" if character == "<" else ""
        return text.removesuffix(self._held)

    def _settle(self, attempt: _HermesCall, unread: deque[str]) -> str | ToolCall:
        self._call = None
        try:
            call = whole_call(attempt.value())
        except (ValueError, RecursionError):
            unread.extendleft(reversed(attempt.text))  # a real call may begin within it
            return OPENING
        self._after_call = call is not None
        return call or OPENING + attempt.text


HERMES = ToolFormat(lambda _: HermesParser(), (OPENING, CLOSING))
