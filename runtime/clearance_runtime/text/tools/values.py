"""For formats that write each argument as bare text: its types from the tool's schema, and its JSON."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from clearance_runtime.text.tools.reader import Sink

Types = frozenset[str]

_TYPE_OF = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
ANY = frozenset(_TYPE_OF.values())
STRING = frozenset({"string"})

_MOST_BRANCHES = 64  # that are looked at, since this runs for each argument of a stream
_DECIDED_AFTER = 32  # characters: more than a number or a constant takes
_JSON_START = re.compile(r'\s*[\[{][\s\[{]*"')  # Python would write the other kind of quote


def parameter_types(schema: Mapping[str, Any], name: str) -> Types:
    """Every type that a branch of the schema names for the parameter; any, if none does."""
    listed = [each.get("properties") for each in _branches([schema], schema)]
    own = [each[name] for each in listed if isinstance(each, Mapping) and name in each]
    types: set[str] = set()
    for branch in _branches(own or [schema.get("additionalProperties")], schema):
        named = _as_list(branch.get("type"))
        types.update("number" if each == "integer" else each for each in named if isinstance(each, str))
        values = [branch["const"]] if "const" in branch else _as_list(branch.get("enum"))
        types.update(_TYPE_OF[type(each)] for each in values)
    return ANY & types or ANY


def _as_list(value: object) -> list[Any]:
    return value[:_MOST_BRANCHES] if isinstance(value, list) else [] if value is None else [value]


def _branches(schemas: list[Any], root: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The schemas, and those that they refer to or combine. Each comes once, so a cycle ends."""
    seen: set[int] = set()
    while schemas and len(seen) < _MOST_BRANCHES:
        schema = schemas.pop()
        if isinstance(schema, Mapping) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema
            schemas += [each for key in ("anyOf", "oneOf", "allOf") for each in _as_list(schema.get(key))]
            schemas.append(_referred(schema.get("$ref"), root))


def _referred(reference: object, root: Any) -> object:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    for step in reference.split("/")[1:]:
        root = root.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(root, Mapping) else None
    return root


class Value:
    """Writes one member of the arguments. Its text is given out as soon as its type is sure."""

    def __init__(self, write: Sink, name: str, types: Types, first: bool) -> None:
        self._write, self._types = write, types
        self._waiting: list[str] = []
        self._length = 0
        self._as_string = self._as_json = False
        write(f"{'' if first else ', '}{_to_json(name)}: ")
        if types == STRING:
            self._begin_string()

    def add(self, text: str) -> None:
        if self._as_string:
            self._write(_to_json(text)[1:-1])
        elif self._as_json:
            self._write(text)
        elif text:
            self._waiting.append(text)
            self._length += len(text)
            if self._length - len(text) <= _DECIDED_AFTER < self._length:
                self._decide("".join(self._waiting)[:_DECIDED_AFTER])

    def end(self, complete: bool) -> None:
        """A value that was cut off stays open, so that the call cannot pass for a whole one."""
        if self._as_string:
            self._write('"' if complete else "")
        elif not self._as_json:
            text = "".join(self._waiting)
            self._write(_typed(text, self._types) if complete else text)

    def _decide(self, start: str) -> None:
        if "string" not in self._types:
            if _JSON_START.match(start):
                self._as_json = True
                self.add("".join(self._waiting))
        elif {"[": "array", "{": "object"}.get(start.lstrip()[:1]) not in self._types:
            self._begin_string()
            self.add("".join(self._waiting))

    def _begin_string(self) -> None:
        self._as_string = True
        self._write('"')


def _typed(text: str, types: Types) -> str:
    """Templates write True and None as Python does. Text that is no value of the right type stays a string."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
            value = parse(text.strip())
            if "string" not in types or _TYPE_OF.get(type(value)) in types - STRING:
                return _to_json(value).encode().decode()  # an escape for half a surrogate pair cannot be sent on
    return _to_json(text)


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
