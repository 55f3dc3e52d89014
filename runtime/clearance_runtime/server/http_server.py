"""The HTTP server's life: it serves until it has been drained, or the engine has failed."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
import uvloop

from clearance_runtime.prepare import Preparer
from clearance_runtime.prompting import Prompting
from clearance_runtime.server.app import make_app
from clearance_runtime.server.engine_client import EngineClient
from clearance_runtime.server.errors import ApiError
from clearance_runtime.server.gate import OPEN_PATHS
from clearance_runtime.server.head import BoundedHeadProtocol
from clearance_runtime.server.messages import Ready
from clearance_runtime.server.metrics import Metrics

logger = logging.getLogger(__name__)

LAST_WORDS_SECONDS = 5  # for replies and errors to reach their clients once no request can go on
KEEP_ALIVE_SECONDS = 75  # above the 60 of common proxies, so that they close an idle connection first

_OUT_OF_TIME = "the server is shutting down, and ended the request before it had finished"


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles its own."""
        yield


class HttpServer:
    def __init__(self, ready: Ready, prompting: Prompting, listener: socket.socket, engine: socket.socket) -> None:
        options = ready.options
        self._listener, self._engine = listener, engine
        self._names = list(options.served_model_name) or [options.model]
        self._metrics = Metrics(ready, self._names[0])
        self._client = EngineClient(self._metrics)
        preparer = Preparer(ready, prompting, self._client.image_sizes)
        config = uvicorn.Config(
            make_app(ready, self._client, preparer, self._metrics, self._names),
            http=BoundedHeadProtocol,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level=options.uvicorn_log_level,
            access_log=not options.disable_uvicorn_access_log,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            ssl_certfile=options.ssl_certfile,
            ssl_keyfile=options.ssl_keyfile,
        )
        self._http = _Uvicorn(config)
        self._loop = uvloop.new_event_loop()
        self._given_up = asyncio.Event()

    def run(self) -> str | None:
        """Serve until `shut_down` has taken effect. Returns what killed the engine, if anything did."""
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())
        return self._client.failure

    def shut_down(self, seconds: float) -> None:
        """Take no new connection, and give the requests in flight this long. For any thread, or a signal's handler."""
        with suppress(RuntimeError):  # the loop has closed already
            self._loop.call_soon_threadsafe(self._drain, seconds)

    async def _serve(self) -> None:
        await self._client.connect(self._engine)
        logger.info("serving %s on %s port %d", self._names[0], *self._listener.getsockname()[:2])
        listening = asyncio.create_task(self._listen())
        logging_stats = asyncio.create_task(self._metrics.log_now_and_then())
        serving = asyncio.create_task(self._http.serve([self._listener]))
        given_up = asyncio.create_task(self._given_up.wait())
        try:
            done, _ = await asyncio.wait([listening, logging_stats, serving, given_up], return_when="FIRST_COMPLETED")
            for task in done:
                task.result()
        finally:
            listening.cancel()
            self._client.close()

    async def _listen(self) -> None:
        await self._client.listen()
        self.shut_down(0)
        await self._given_up.wait()

    def _drain(self, seconds: float) -> None:
        self._http.should_exit = True
        self._loop.call_later(seconds, self._client.refuse_all, ApiError(503, _OUT_OF_TIME))
        # A client that has stopped reading must not keep the process alive.
        self._loop.call_later(seconds + LAST_WORDS_SECONDS, self._given_up.set)


def is_worth_logging(record: logging.LogRecord) -> bool:
    """Probes and scrapes that succeed would drown the other lines."""
    match record.args:
        case (_, _, str(path), _, 200):
            return path not in OPEN_PATHS
    return True
