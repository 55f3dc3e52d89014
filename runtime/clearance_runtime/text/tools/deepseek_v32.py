"""DeepSeek V3.2's format. Each tag's name begins with the token in `_DSML`, which is left out here.

<function_calls>
<invoke name="NAME">
<parameter name="KEY" string="true">VALUE</parameter>
</invoke>
</function_calls>
"""

# ruff: noqa: RUF001 (the markers have a full-width bar)

from functools import partial

from clearance_runtime.text.tools.calls import ToolFormat
from clearance_runtime.text.tools.reader import Mismatch, Reader, Reading
from clearance_runtime.text.tools.values import ANY, STRING, Value

_DSML = "｜DSML｜"
_CALLS, _CALLS_END = f"<{_DSML}function_calls>", f"</{_DSML}function_calls>"
_INVOKE, _INVOKE_END = f"<{_DSML}invoke", f"</{_DSML}invoke>"
_PARAMETER, _PARAMETER_END = f"<{_DSML}parameter", f"</{_DSML}parameter>"
_TYPES = {'string="true"': STRING, 'string="false"': ANY - STRING}


def _read_call(reader: Reader) -> Reading[None]:
    yield from reader.accept(_CALLS)
    yield from reader.expect(_INVOKE)
    name = yield from _read_name(reader)
    yield from reader.expect(">")
    if not (yield from reader.sees(_PARAMETER, _INVOKE_END)):
        raise Mismatch
    reader.begin_call(name)
    reader.write("{")
    first = True
    while (yield from reader.expect(_PARAMETER, _INVOKE_END)) == _PARAMETER:
        key = yield from _read_name(reader)
        types = _TYPES[(yield from reader.expect(*_TYPES))]
        yield from reader.expect(">")
        value = Value(reader.write, key, types, first)
        value.end(complete=bool((yield from reader.until((_PARAMETER_END,), value.add))))
        yield from reader.close(_PARAMETER_END)
        first = False
    reader.write("}")
    yield from reader.close(_CALLS_END)


def _read_name(reader: Reader) -> Reading[str]:
    yield from reader.expect('name="')
    name = yield from reader.word('"', "<", "\n")
    yield from reader.expect('"')
    return name


DEEPSEEK_V32 = ToolFormat(partial(Reader, _read_call, (f"\n\n{_CALLS}", _CALLS, _INVOKE)), (_DSML,))
