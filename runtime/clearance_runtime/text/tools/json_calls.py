"""Reading arguments, and whole calls, that a model writes as JSON."""

import json

from clearance_runtime.text.tools.reader import Mismatch, Reader, Reading, Sink

_ARGUMENTS = ("arguments", "parameters")
_LABELS = ("id", "type")  # which say nothing that the reply needs


def stream_arguments(reader: Reader, name: str, stops: tuple[str, ...]) -> Reading[None]:
    """Begin a call, and give out its object as it is written. One of `stops` outside a string cuts it short."""
    if not (yield from reader.sees("{")):
        raise Mismatch
    reader.begin_call(name)
    yield from _copy_object(reader, reader.write, stops)


def read_call(reader: Reader, stops: tuple[str, ...], listed_only: bool = False) -> Reading[None]:
    """{"name": ..., "arguments": {...}}, in either order. With `listed_only`, any other name makes it content."""
    name: str | None = None
    early: list[str] = []  # arguments that could not be streamed
    begun = False
    yield from reader.expect("{")
    while True:
        key = yield from _read_string(reader)
        yield from reader.expect(":")
        if key == "name" and name is None:
            name = yield from _read_string(reader)
            if listed_only and name not in reader.functions:
                raise Mismatch
        elif key in _LABELS:
            yield from _read_string(reader)
        elif key not in _ARGUMENTS or begun or early:
            raise Mismatch
        elif not (yield from reader.sees("{")):
            early.append((yield from _read_string(reader)))
        elif name is None:
            yield from _copy_object(reader, _holding(reader, early), stops)
        else:
            yield from stream_arguments(reader, name, stops)
            begun = True
        if (yield from reader.expect(",", "}")) == "}":
            break
    if name is None:
        raise Mismatch
    if not begun:
        arguments = "".join(early) or "{}"
        if not arguments.lstrip().startswith("{"):  # a string that holds no object
            raise Mismatch
        reader.begin_call(name)
        reader.write(arguments)
    reader.settle()


def _holding(reader: Reader, pieces: list[str]) -> Sink:
    def sink(text: str) -> None:
        reader.hold(text)
        pieces.append(text)

    return sink


def _read_string(reader: Reader) -> Reading[str]:
    pieces = [(yield from reader.expect('"'))]
    yield from _copy_rest_of_string(reader, _holding(reader, pieces))
    try:
        text: str = json.loads("".join(pieces))
        text.encode()  # an escape for half a surrogate pair cannot be sent on
    except ValueError:
        raise Mismatch from None
    return text


def _copy_rest_of_string(reader: Reader, sink: Sink) -> Reading[None]:
    while (mark := (yield from reader.until(('"', "\\"), sink))) == "\\":
        sink((yield from reader.take(2)))
    if not mark:
        raise Mismatch
    sink((yield from reader.take(1)))


def _copy_object(reader: Reader, sink: Sink, stops: tuple[str, ...]) -> Reading[None]:
    depth = 0
    while (mark := (yield from reader.until(("{", "}", '"', *stops), sink))) and mark not in stops:
        sink((yield from reader.take(1)))
        if mark == '"':
            yield from _copy_rest_of_string(reader, sink)
        elif (depth := depth + (1 if mark == "{" else -1)) == 0:
            return
    raise Mismatch
