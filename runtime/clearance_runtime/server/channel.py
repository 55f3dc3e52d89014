"""Messages over the socket pair that joins the engine's process to the HTTP server's. Nothing else can reach it.

A message is a pickle and then the arrays in it, such as an image's pixels, which are not copied on either side.
"""

import asyncio
import pickle
import socket
import struct
from typing import Any

_HEAD = struct.Struct("<QI")  # the pickle's size, and the number of arrays
_SIZE = struct.Struct("<Q")
_READ_BYTES = 2**16


def encode(message: object) -> list[bytes | memoryview]:
    arrays: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, 5, buffer_callback=arrays.append)
    parts: list[bytes | memoryview] = [_HEAD.pack(len(body), len(arrays)) + body]
    for array in arrays:
        parts += [_SIZE.pack(array.raw().nbytes), array.raw()]
    return parts


async def receive(reader: asyncio.StreamReader) -> Any:
    """Raises EOFError or OSError once the other side has gone."""
    size, num_arrays = _HEAD.unpack(await reader.readexactly(_HEAD.size))
    body, arrays = await reader.readexactly(size), []
    for _ in range(num_arrays):
        arrays.append(await reader.readexactly(*_SIZE.unpack(await reader.readexactly(_SIZE.size))))
    return pickle.loads(body, buffers=arrays)


class Channel:
    """A blocking end. One thread may send while another receives."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._unread = bytearray()

    def send(self, message: object) -> None:
        for part in encode(message):
            self.socket.sendall(part)

    def receive(self) -> Any:
        """Raises EOFError or OSError once the other side has gone."""
        size, num_arrays = _HEAD.unpack(self._read(_HEAD.size))
        body = self._read(size)
        arrays = [self._read(*_SIZE.unpack(self._read(_SIZE.size))) for _ in range(num_arrays)]
        return pickle.loads(body, buffers=arrays)

    def _read(self, size: int) -> bytearray:
        """In as few system calls as it can, since after each the thread may wait for the interpreter's lock."""
        if len(self._unread) < size <= _READ_BYTES:
            self._unread += self.socket.recv(_READ_BYTES)
        data = bytearray(size)
        filled = min(size, len(self._unread))
        data[:filled] = self._unread[:filled]
        del self._unread[:filled]
        while filled < size:
            if not (count := self.socket.recv_into(memoryview(data)[filled:], 0, socket.MSG_WAITALL)):
                raise EOFError
            filled += count
        return data
