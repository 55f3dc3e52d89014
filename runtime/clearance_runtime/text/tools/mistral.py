"""Mistral's formats, by the version of the tokenizer.

Up to 7:  [TOOL_CALLS] [{"name": ..., "arguments": {...}, "id": ...}, ...]
11:       [TOOL_CALLS]name[CALL_ID]id[ARGS]{...}, for each call
From 13:  [TOOL_CALLS]name[ARGS]{...}, for each call
"""

import secrets
import string
from functools import partial

from clearance_runtime.text.tools.calls import ToolFormat
from clearance_runtime.text.tools.json_calls import read_call, stream_arguments
from clearance_runtime.text.tools.reader import Reader, Reading

_CALLS, _ID, _ARGS = "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"
_WORD_ENDS = ("[", "{", "\n")


def _read_calls(reader: Reader) -> Reading[None]:
    yield from reader.expect(_CALLS)
    if (yield from reader.sees(_CALLS, "[", "{")) in ("[", "{"):
        yield from _read_list(reader)
        return
    name = yield from reader.word(*_WORD_ENDS)
    if (yield from reader.accept(_ID)):
        yield from reader.word(*_WORD_ENDS)  # models repeat their ids, so each call gets a new one
    yield from reader.accept(_ARGS)
    yield from stream_arguments(reader, name.strip(), (_CALLS,))
    yield from reader.close()


def _read_list(reader: Reader) -> Reading[None]:
    yield from reader.accept("[")
    yield from read_call(reader, (_CALLS,))
    while (yield from reader.accept(",")):
        yield from read_call(reader, (_CALLS,))
    yield from reader.close("]")


def _short_id() -> str:
    """Mistral's templates and its own API take no other kind."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


MISTRAL = ToolFormat(partial(Reader, _read_calls, (_CALLS,)), (_CALLS, _ID, _ARGS), _short_id)
