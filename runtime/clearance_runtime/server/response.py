"""Carrying a generation to its client, whole or as server-sent events, and aborting it if the client leaves."""

import asyncio
from collections.abc import AsyncIterator

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.server.engine_loop import EngineLoop, Event, Generation
from clearance_runtime.server.errors import error_body, error_response
from clearance_runtime.server.gate import Capacity
from clearance_runtime.server.reply import Json, Reply

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or an nginx ingress holds the tokens back
]


class _ClientLeft(Exception):
    pass


class GenerationResponse(Response):
    def __init__(self, reply: Reply, engine_loop: EngineLoop, capacity: Capacity) -> None:
        super().__init__()
        self._reply = reply
        self._engine_loop = engine_loop
        self._capacity = capacity
        self._generation = Generation(reply.sequences, reply.streaming)
        self._unfinished = len(reply.sequences)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = asyncio.create_task(self._watch(receive))
        try:
            with self._capacity.hold(self._unfinished - 1):  # the gate holds the first place
                self._engine_loop.submit(self._generation)
                if self._reply.streaming:
                    await self._stream(send)
                else:
                    await Response(await self._whole(), media_type="application/json")(scope, receive, send)
        except _ClientLeft:
            pass
        except Exception as error:
            await error_response(error)(scope, receive, send)
        finally:
            watcher.cancel()
            if self._unfinished:
                self._engine_loop.abort(self._generation)

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._generation.events.put_nowait(_ClientLeft())

    async def _next_event(self) -> Event:
        event = await self._generation.events.get()
        if isinstance(event, Exception):
            raise event
        return event

    async def _deltas(self) -> AsyncIterator[tuple[int, Delta]]:
        while self._unfinished:
            event = await self._next_event()
            if isinstance(event, tuple):
                self._unfinished -= event[1].finish_reason is not None
                yield event

    async def _whole(self) -> bytes:
        deltas = {index: delta async for index, delta in self._deltas()}
        return await asyncio.to_thread(lambda: to_json(self._reply.whole([deltas[index] for index in sorted(deltas)])))

    async def _stream(self, send: Send) -> None:
        await self._next_event()  # until the engine has accepted the request, a refusal can still have its status
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        pending: list[Json] = []
        try:
            async for index, delta in self._deltas():
                pending += self._reply.chunks(index, delta)
                if self._unfinished and self._generation.events.empty():
                    await send({"type": "http.response.body", "body": _events(pending), "more_body": True})
                    pending = []
            pending += self._reply.closing_chunks()
        except _ClientLeft:
            return
        except Exception as error:
            pending.append(error_body(error))
        await send({"type": "http.response.body", "body": _events(pending) + b"data: [DONE]\n\n"})


def _events(chunks: list[Json]) -> bytes:
    return b"".join(b"data: " + to_json(chunk) + b"\n\n" for chunk in chunks)
