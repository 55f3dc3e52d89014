"""Calls written as Python, as Llama 4 does. They are given out at the reply's end."""

import ast
import re

from clearance_runtime.text.tools.calls import ToolCall, ToolFormat, checked_call

_PYTHON_OPENING = "<|python_start|>"
_PYTHON_CLOSING = "<|python_end|>"
_PYTHON_CALL = re.compile(r"\[\s*[\w.]+\s*\(")
_PYTHON_CALL_SO_FAR = re.compile(r"(\[\s*+[\w.]*+\s*+)?")
_PYTHON_START_LENGTH = 256  # a reply that is undecided for longer is held to its end
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}


class PythonicParser:
    """A reply that is wholly a Python list of calls: [get_weather(city="Oslo"), get_time()]. It is never run."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._is_content = False
        self._waits_for_end = False

    def feed(self, text: str, final: bool) -> tuple[str, list[ToolCall]]:
        if self._is_content:
            return text, []
        self._held.append(text)
        if not final and (self._waits_for_end or not text):
            return "", []
        text = "".join(self._held)
        source = text.lstrip().removeprefix(_PYTHON_OPENING).lstrip()
        if final:
            calls = _python_calls(source.rstrip().removesuffix(_PYTHON_CLOSING))
            return ("", calls) if calls else (text, [])
        if _PYTHON_OPENING.startswith(text.lstrip()) or _PYTHON_CALL_SO_FAR.fullmatch(source):
            self._waits_for_end = len(text) > _PYTHON_START_LENGTH
        elif _PYTHON_CALL.match(source):
            self._waits_for_end = True
        else:
            self._is_content = True
        return text if self._is_content else "", []


def _python_calls(source: str) -> list[ToolCall]:
    if not _PYTHON_CALL.match(source):
        return []
    try:
        listed = ast.parse(source, mode="eval").body
        return [_python_call(node) for node in listed.elts] if isinstance(listed, ast.List) else []
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        return []


def _python_call(node: ast.expr) -> ToolCall:
    if not isinstance(node, ast.Call) or node.args or any(keyword.arg is None for keyword in node.keywords):
        raise ValueError("not a call with named arguments")
    if not re.fullmatch(r"[\w.]+", name := ast.unparse(node.func)):
        raise ValueError("not a function's name")
    return checked_call(
        name, {each.arg: ast.literal_eval(_JsonConstants().visit(each.value)) for each in node.keywords}
    )


class _JsonConstants(ast.NodeTransformer):
    """Models write true and null as often as True and None."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_CONSTANTS[node.id]) if node.id in _JSON_CONSTANTS else node


PYTHONIC = ToolFormat(lambda _: PythonicParser())
