"""Finding tool calls in a reply as it arrives. Text that only looks like a call stays content."""

import ast
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from clearance_runtime.text.markers import unfinished_marker

HERMES_OPENING = "<tool_call>"
HERMES_CLOSING = "</tool_call>"

_PYTHON_OPENING = "<|python_start|>"
_PYTHON_CLOSING = "<|python_end|>"
_PYTHON_CALL = re.compile(r"\[\s*[\w.]+\s*\(")
_PYTHON_CALL_SO_FAR = re.compile(r"(\[\s*[\w.]*\s*)?")
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class ToolCall:
    name: str | None  # None continues the arguments of the call before
    arguments: str  # JSON text, or a piece of it


class ToolParser(Protocol):
    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        """The new content and the new calls."""


class HermesParser:
    """<tool_call>{"name": ..., "arguments": {...}}</tool_call>, any number of times, anywhere in the reply."""

    def __init__(self) -> None:
        self._held = ""
        self._after_call = False

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        self._held += text
        content = ""
        calls: list[ToolCall] = []
        while True:
            if self._after_call:
                self._held = self._held.lstrip()
                self._after_call = not self._held
            before, opened, rest = self._held.partition(HERMES_OPENING)
            if not opened:
                cut = len(before) if final else len(before) - unfinished_marker(before, [HERMES_OPENING])
                self._held = before[cut:]
                return content + before[:cut], calls
            content += before
            found = _hermes_call(rest, final)
            if found is None:
                self._held = opened + rest
                return content, calls
            call, length = found
            if call is None:
                content += opened + rest[:length]
            else:
                calls.append(call)
            self._held, self._after_call = rest[length:], call is not None


def _hermes_call(text: str, final: bool) -> tuple[ToolCall | None, int] | None:
    """The call that `text` starts with, and its length with the closing tag. None asks for more text."""
    if HERMES_CLOSING not in text and not final:
        return None
    try:
        # The JSON's own end counts, not the first closing tag: an argument may quote one.
        value, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
    except (ValueError, RecursionError):
        return (None, 0) if final else None
    rest = text[end:].lstrip()
    if rest.startswith(HERMES_CLOSING):
        return _json_call(value), len(text) - len(rest) + len(HERMES_CLOSING)
    if not HERMES_CLOSING.startswith(rest):
        return None, 0
    return (_json_call(value), len(text)) if final else None


def _json_call(value: object) -> ToolCall | None:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments", value.get("parameters", {}))
    try:
        return _call(value["name"], json.loads(arguments) if isinstance(arguments, str) else arguments)
    except (ValueError, RecursionError):
        return None


def _call(name: str, arguments: object) -> ToolCall:
    call = ToolCall(name, json.dumps(arguments, ensure_ascii=False, allow_nan=False))
    (name + call.arguments).encode()  # an escape for half a surrogate pair cannot be sent on
    return call


class PythonicParser:
    """A reply that is wholly a Python list of calls: [get_weather(city="Oslo"), get_time()]. It is never run."""

    def __init__(self) -> None:
        self._held = ""
        self._is_content = False

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        text, self._held = self._held + text, ""
        if self._is_content:
            return text, []
        source = text.lstrip().removeprefix(_PYTHON_OPENING).lstrip()
        if final:
            calls = _python_calls(source.rstrip().removesuffix(_PYTHON_CLOSING))
            return ("", calls) if calls else (text, [])
        undecided = _PYTHON_OPENING.startswith(text.lstrip()) or _PYTHON_CALL_SO_FAR.fullmatch(source)
        if undecided or _PYTHON_CALL.match(source):
            self._held = text
            return "", []
        self._is_content = True
        return text, []


def _python_calls(source: str) -> list[ToolCall]:
    if not _PYTHON_CALL.match(source):
        return []
    try:
        listed = ast.parse(source, mode="eval").body
        return [_python_call(node) for node in listed.elts] if isinstance(listed, ast.List) else []
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []


def _python_call(node: ast.expr) -> ToolCall:
    if not isinstance(node, ast.Call) or node.args or any(keyword.arg is None for keyword in node.keywords):
        raise ValueError("not a call with named arguments")
    if not re.fullmatch(r"[\w.]+", name := ast.unparse(node.func)):
        raise ValueError("not a function's name")
    return _call(name, {each.arg: ast.literal_eval(_JsonConstants().visit(each.value)) for each in node.keywords})


class _JsonConstants(ast.NodeTransformer):
    """Models write true and null as often as True and None."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_CONSTANTS[node.id]) if node.id in _JSON_CONSTANTS else node


class NamedCallParser:
    """For a tool_choice that names a function: the grammar makes the whole reply its arguments."""

    def __init__(self, name: str) -> None:
        self._name: str | None = name

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        if not text:
            return "", []
        call, self._name = ToolCall(self._name, text), None
        return "", [call]


class RequiredCallsParser:
    """For tool_choice "required": the grammar makes the reply a JSON list, as `required_calls_schema` describes."""

    def __init__(self) -> None:
        self._held = ""
        self._found = False

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        self._held += text
        calls = []
        while ("}" in text or final) and (start := self._held.find("{")) >= 0:
            try:
                value, end = json.JSONDecoder().raw_decode(self._held, start)
            except (ValueError, RecursionError):
                break
            if (call := _json_call(value)) is None:
                break
            calls.append(call)
            self._held, self._found = self._held[end:], True
        return self._held if final and not self._found else "", calls


def required_calls_schema(functions: dict[str, dict[str, Any]], parallel: bool) -> dict[str, Any]:
    """A list of one or more calls. `functions` maps each name to the schema of its arguments."""
    definitions = {
        f"tool{index}": _moved(schema, f"#/$defs/tool{index}") for index, schema in enumerate(functions.values())
    }
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": name}, "arguments": {"$ref": f"#/$defs/{key}"}},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for name, key in zip(functions, definitions, strict=True)
    ]
    limit = {} if parallel else {"maxItems": 1}
    return {"type": "array", "minItems": 1, **limit, "items": {"anyOf": calls}, "$defs": definitions}


def _moved(schema: Any, root: str) -> Any:
    """A schema whose references to its own parts still hold once it lies at `root` in another."""
    if isinstance(schema, list):
        return [_moved(each, root) for each in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: _moved(value, root) for key, value in schema.items()}
    if isinstance(reference := schema.get("$ref"), str) and (reference == "#" or reference.startswith("#/")):
        moved["$ref"] = root + reference[1:]
    return moved


TOOL_PARSERS: dict[str, Callable[[], ToolParser]] = {
    "hermes": HermesParser,
    "pythonic": PythonicParser,
    "llama4_pythonic": PythonicParser,
}
