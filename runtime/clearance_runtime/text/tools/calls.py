"""What every format's parser gives, and the checks on a call that is read whole."""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

Functions = Mapping[str, Mapping[str, Any]]  # each name, and the schema of its arguments


@dataclass(frozen=True)
class ToolCall:
    name: str | None  # None continues the arguments of the call before
    arguments: str  # JSON text, or a piece of it


class ToolParser(Protocol):
    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        """The new content and the new calls."""


def long_id() -> str:
    return f"call_{secrets.token_hex(12)}"


@dataclass(frozen=True)
class ToolFormat:
    parser: Callable[[Functions], ToolParser]
    markers: tuple[str, ...] = ()  # the parser must see them, even where they are special tokens
    new_id: Callable[[], str] = long_id


class JsonStrings:
    """Follows JSON text far enough to tell its strings from its punctuation."""

    def __init__(self) -> None:
        self._inside = False
        self._escaped = False

    def is_outside(self, character: str) -> bool:
        if not self._inside:
            self._inside = character == '"'
            return not self._inside
        self._inside = self._escaped or character != '"'
        self._escaped = not self._escaped and character == "\\"
        return False


def whole_call(value: object) -> ToolCall | None:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments", value.get("parameters", {}))
    try:
        return checked_call(value["name"], json.loads(arguments) if isinstance(arguments, str) else arguments)
    except (ValueError, RecursionError):
        return None


def checked_call(name: str, arguments: object) -> ToolCall:
    call = ToolCall(name, json.dumps(arguments, ensure_ascii=False, allow_nan=False))
    (name + call.arguments).encode()  # an escape for half a surrogate pair cannot be sent on
    return call
