"""Calls that tool_choice demands: the schemas that force them from any model, and their parsers."""

import json
from typing import Any

from clearance_runtime.text.tools.calls import JsonStrings, ToolCall, whole_call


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
        self._strings = JsonStrings()
        self._depth = 0  # of braces
        self._held: list[str] = []
        self._start = 0  # of the open call, within what is held
        self._found = False

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        calls = [call for character in text if (call := self._read(character))]
        return "".join(self._held) if final and not self._found else "", calls

    def _read(self, character: str) -> ToolCall | None:
        self._held.append(character)
        if not self._strings.is_outside(character) or character not in "{}":
            return None
        if self._depth == 0:
            self._start = len(self._held) - 1
        self._depth += 1 if character == "{" else -1
        if self._depth:
            return None
        try:
            call = whole_call(json.loads("".join(self._held[self._start :])))
        except (ValueError, RecursionError):
            return None
        if call:
            self._held, self._found = [], True
        return call


def arguments_schema(parameters: dict[str, Any] | None) -> dict[str, Any]:
    """Arguments are an object. A function that lists none takes none, unless its schema says that it does."""
    schema = parameters or {}
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        return schema
    takes_some = ("properties", "required", "patternProperties", "propertyNames", "minProperties", "const", "enum")
    closed = {} if any(schema.get(key) for key in takes_some) else {"additionalProperties": False}
    return {"type": "object"} | closed | schema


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
