"""DeepSeek's formats before V3.2. Each call lies between two markers, and all of them between two more.

V3 and R1:          function, a separator, the name, and the arguments in a Markdown code block
V3.1 and V3.2-Exp:  the name, a separator and the arguments
"""

# ruff: noqa: RUF001 (the markers have a full-width bar)

from collections.abc import Callable
from functools import partial

from clearance_runtime.text.tools.calls import ToolFormat
from clearance_runtime.text.tools.json_calls import stream_arguments
from clearance_runtime.text.tools.reader import Reader, Reading

_ALL_BEGIN, _ALL_END = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
_BEGIN, _SEPARATOR, _END = "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"
_MARKERS = (_ALL_BEGIN, _ALL_END, _BEGIN, _SEPARATOR, _END)
_FENCE = "```"


def _read_fenced(reader: Reader) -> Reading[None]:
    yield from reader.expect("function")
    yield from reader.expect(_SEPARATOR)
    name = yield from reader.word("\n", "<")
    yield from reader.accept(f"{_FENCE}json", _FENCE)
    yield from stream_arguments(reader, name.strip(), (*_MARKERS, _FENCE))
    yield from reader.close(_FENCE)


def _read_bare(reader: Reader) -> Reading[None]:
    name = yield from reader.word("\n", "<")
    yield from reader.expect(_SEPARATOR)
    yield from stream_arguments(reader, name.strip(), _MARKERS)


def _format(read_body: Callable[[Reader], Reading[None]]) -> ToolFormat:
    def read_call(reader: Reader) -> Reading[None]:
        yield from reader.accept(_ALL_BEGIN)
        yield from reader.expect(_BEGIN)
        yield from read_body(reader)
        yield from reader.close(_END, _ALL_END)

    return ToolFormat(partial(Reader, read_call, (_ALL_BEGIN, _BEGIN)), _MARKERS)


DEEPSEEK_V3 = _format(_read_fenced)
DEEPSEEK_V31 = _format(_read_bare)
