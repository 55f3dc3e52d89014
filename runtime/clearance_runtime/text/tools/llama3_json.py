"""Llama 3.1 to 3.3: {"name": ..., "parameters": {...}}, at the reply's start or after <|python_tag|>."""

from functools import partial

from clearance_runtime.text.tools.calls import ToolFormat
from clearance_runtime.text.tools.json_calls import read_call
from clearance_runtime.text.tools.reader import Reader, Reading

_TAG = "<|python_tag|>"


def _read_calls(reader: Reader) -> Reading[None]:
    # Without the tag, only its name tells a call from an answer in JSON.
    listed_only = not (yield from reader.accept(_TAG))
    while True:
        yield from read_call(reader, (_TAG,), listed_only)
        yield from reader.close(";")
        if not (yield from reader.peek("{")):
            return


LLAMA3_JSON = ToolFormat(partial(Reader, _read_calls, (_TAG,), at_start=True), (_TAG,))
