"""The server's life, in the engine's process. It starts the HTTP server's, passes signals on, and has the last word.

The engine steps on the thread that built it, which keeps its OpenMP team and its CUDA device.
"""

import gc
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import closing, suppress
from types import FrameType
from typing import TYPE_CHECKING

from clearance.engines.native.options import Options
from clearance.launch import Launch
from clearance_runtime.devices import limits
from clearance_runtime.errors import StartupError
from clearance_runtime.server import http_process
from clearance_runtime.server.channel import Channel
from clearance_runtime.termination import how_it_ended

if TYPE_CHECKING:
    from clearance_runtime.prompting import ModelSource
    from clearance_runtime.server.messages import Loaded

BACKLOG = 2048
EXIT_SECONDS = 10  # for the HTTP server to end, once no request can go on


def check_tls(options: Options) -> None:
    """Refuse a wrong path now, rather than after the weights have loaded."""
    if options.ssl_certfile or options.ssl_keyfile:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(options.ssl_certfile or "", options.ssl_keyfile)
        except OSError as error:
            raise StartupError(
                "InvalidArguments", f"--ssl-certfile and --ssl-keyfile cannot be used: {error}"
            ) from None


def bind(host: str | None, port: int) -> socket.socket:
    """A socket that does not listen yet. With no host it takes IPv4 and IPv6, since a pod may have either."""
    try:
        both = not host and socket.has_dualstack_ipv6()
        listener = socket.socket(socket.AF_INET6 if both or ":" in (host or "") else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if listener.family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        listener.bind((host or "", port))
    except (OSError, OverflowError, TypeError) as error:
        raise StartupError("AddressUnavailable", f"cannot listen on {host or '*'}:{port}: {error}") from None
    return listener


def _listen(listener: socket.socket) -> None:
    try:
        listener.listen(BACKLOG)
    except OSError as error:
        host, port = listener.getsockname()[:2]
        raise StartupError("AddressUnavailable", f"cannot listen on {host}:{port}: {error}") from None


class HttpProcess:
    def __init__(self, listener: socket.socket) -> None:
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        descriptors = [theirs.fileno(), listener.fileno()]
        command = [sys.executable, "-P", "-m", http_process.__name__, *map(str, descriptors)]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, http_process.SIGNALS)  # the child inherits this
        try:
            with theirs:
                self._process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, env=environment, pass_fds=descriptors
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        limits.companions.add(self._process.pid)

    def load(self, source: "ModelSource") -> "Loaded":
        try:
            self.channel.send(source)
            answer: Loaded | StartupError = self.channel.receive()
        except (EOFError, OSError):
            raise StartupError("StartupFailed", self.wait() or "the HTTP server's process has ended") from None
        if isinstance(answer, StartupError):
            raise answer
        return answer

    def drain_on_signals(self, timeout: float) -> None:
        """The first SIGTERM or SIGINT drains the server, and a second ends it."""
        draining = False

        def on_signal(number: int, _: FrameType | None) -> None:
            nonlocal draining
            passed, seconds = (http_process.END_SIGNAL, 0.0) if draining else (number, timeout)
            draining = True
            self._process.send_signal(passed)
            timer = threading.Timer(min(seconds + EXIT_SECONDS, threading.TIMEOUT_MAX), self._process.kill)
            timer.daemon = True
            timer.start()

        for number in http_process.DRAIN_SIGNALS:
            signal.signal(number, on_signal)

    def wait(self) -> str | None:
        """How it ended, unless that was in order."""
        try:
            status = self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "the HTTP server's process did not end when it should have"
        return f"the HTTP server's process {how_it_ended(status)}" if status else None

    def close(self) -> None:
        limits.companions.discard(self._process.pid)
        self._process.kill()
        self._process.wait()
        self.channel.socket.close()


def serve(launch: Launch) -> BaseException | None:
    """Run a server as this process's main job. Raises what stops it from starting, and returns what kills it later."""
    options = launch.options
    check_tls(options)
    with bind(options.host, options.port) as listener, closing(HttpProcess(listener)) as http:
        try:  # only now, so that both processes do their slow imports at once
            from clearance_runtime.engine.engine import Engine
            from clearance_runtime.engine.intake import Intake
            from clearance_runtime.engine.startup import take_survey
            from clearance_runtime.prompting import ModelSource
            from clearance_runtime.server.engine_loop import EngineLoop
            from clearance_runtime.server.messages import Ready
        except ModuleNotFoundError as error:
            raise StartupError.missing(error) from None

        survey = take_survey(launch)
        loaded = http.load(ModelSource.of(survey))
        with closing(Engine(survey)) as engine:
            loop = EngineLoop(engine, Intake(engine.vocab_size, loaded.eos_token_ids, loaded.vocabulary), http.channel)
            http.drain_on_signals(options.shutdown_timeout)
            _listen(listener)
            listener.close()  # or the port would stay open while the other process drains
            with suppress(OSError):  # `wait` says why
                http.channel.send(Ready.of(engine))
            gc.freeze()  # a full collection would otherwise walk all of torch's objects in the middle of a step
            try:
                failure = loop.run()
            finally:
                gc.unfreeze()  # or Triton's bindings report every frozen object as a leak, after our last words
            ending = http.wait()
            return failure or (StartupError("EngineDied", ending) if ending else None)
