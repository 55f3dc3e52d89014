"""Qwen3-Coder's format, which Qwen3.5 uses too. Only the tool's schema says whether 12 is a number or a string.

<tool_call>
<function=NAME>
<parameter=KEY>
VALUE
</parameter>
</function>
</tool_call>
"""

from functools import partial

from clearance_runtime.text.tools.calls import ToolFormat
from clearance_runtime.text.tools.reader import Mismatch, Reader, Reading
from clearance_runtime.text.tools.values import Value, parameter_types

_CALL, _CALL_END = "<tool_call>", "</tool_call>"
_FUNCTION, _FUNCTION_END = "<function=", "</function>"
_PARAMETER, _PARAMETER_END = "<parameter=", "</parameter>"

# Models sometimes leave out <tool_call>, or </parameter>.
_OPENINGS = (f"\n\n{_CALL}", f"\n{_CALL}", _CALL, _FUNCTION)
_VALUE_ENDS = (f"\n{_PARAMETER_END}", _PARAMETER_END, f"\n{_PARAMETER}", f"\n{_FUNCTION_END}\n{_CALL_END}")
_AFTER_VALUE = (_PARAMETER, _FUNCTION_END, _CALL_END)


def _read_call(reader: Reader) -> Reading[None]:
    is_wrapped = yield from reader.accept(_CALL)
    yield from reader.expect(_FUNCTION)
    name = yield from _read_name(reader)
    if not (is_wrapped or name in reader.functions) or not (yield from reader.sees(*_AFTER_VALUE)):
        raise Mismatch
    reader.begin_call(name)
    reader.write("{")
    first = True
    while (closing := (yield from reader.expect(*_AFTER_VALUE))) == _PARAMETER:
        key = yield from _read_name(reader)
        types = parameter_types(reader.functions.get(name, {}), key)
        yield from _read_value(reader, Value(reader.write, key, types, first))
        first = False
    reader.write("}")
    yield from reader.close(*([_CALL_END] if closing == _FUNCTION_END else []))


def _read_name(reader: Reader) -> Reading[str]:
    name = yield from reader.word(">", "<", "\n")
    yield from reader.expect(">")
    return name.strip()


def _read_value(reader: Reader, value: Value) -> Reading[None]:
    reader.settle()
    if (yield from reader.peek("\n")):
        yield from reader.take(1)
    while end := (yield from reader.until(_VALUE_ENDS, value.add)):
        if not end.endswith(_PARAMETER_END):
            break
        reader.hold((yield from reader.take(len(end))))
        if (yield from reader.sees(*_AFTER_VALUE)):
            break
        reader.release(value.add)  # the value itself has the closing tag
    reader.settle()
    value.end(complete=bool(end))


QWEN3_CODER = ToolFormat(partial(Reader, _read_call, _OPENINGS), (_CALL, _CALL_END))
