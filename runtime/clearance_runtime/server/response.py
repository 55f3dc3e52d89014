"""Carrying a generation to its client, whole or as server-sent events, and aborting it if the client leaves."""

import asyncio
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.server.embeddings import PooledReply
from clearance_runtime.server.engine_client import EngineClient, Generation
from clearance_runtime.server.errors import error_response
from clearance_runtime.server.gate import Capacity
from clearance_runtime.server.reply import Reply

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or an nginx ingress holds the tokens back
]


class _ClientLeft(Exception):
    pass


class GenerationResponse(Response):
    def __init__(
        self, reply: Reply | PooledReply[Any], engine: EngineClient, capacity: Capacity, arrived: float
    ) -> None:
        super().__init__()
        self._reply = reply
        self._engine = engine
        self._capacity = capacity
        self._generation = Generation(reply.job, reply.sequences, reply.streaming, arrived)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = asyncio.create_task(self._watch(receive))
        try:
            with self._capacity.hold(self._generation.unfinished - 1):  # the gate holds the first place
                self._engine.submit(self._generation)
                await self._generation.until_accepted()  # until then, a refusal can still have its status
                if isinstance(reply := self._reply, Reply):
                    reply.unenforced = self._generation.unenforced
                if isinstance(reply, Reply) and reply.streaming:
                    await self._stream(reply, send)
                else:
                    await Response(await self._whole(), media_type="application/json")(scope, receive, send)
        except _ClientLeft:
            pass
        except Exception as error:
            await error_response(error, scope)(scope, receive, send)
        finally:
            watcher.cancel()
            self._engine.release(self._generation)

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._generation.fail(_ClientLeft())

    async def _whole(self) -> bytes:
        deltas: dict[int, Delta] = {}
        while len(deltas) < len(self._reply.sequences):
            deltas.update(await self._generation.deltas())
        return await asyncio.to_thread(lambda: to_json(self._reply.whole([deltas[index] for index in sorted(deltas)])))

    async def _stream(self, reply: Reply, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        generation = self._generation
        pending: list[bytes] = []
        try:
            while True:
                for index, delta in await generation.deltas():
                    pending.append(reply.events(index, delta))
                if not generation.unfinished:
                    break
                await send({"type": "http.response.body", "body": b"".join(pending), "more_body": True})
                pending = []
            pending += map(reply.encode, reply.closing_chunks())
        except _ClientLeft:
            return
        except Exception as error:
            pending += map(reply.encode, reply.failure_chunks(error))
        await send({"type": "http.response.body", "body": b"".join([*pending, reply.stream_end])})
