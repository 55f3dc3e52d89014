"""The program of the HTTP server's process. It holds the tokenizer, the templates and the connections, and no torch."""

import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from clearance_runtime.errors import StartupError
from clearance_runtime.server.channel import Channel
from clearance_runtime.server.logs import configure_logging

logger = logging.getLogger(__name__)

YOUNG_OBJECTS = 20_000  # one step's deltas pass Python's own 700, and all are gone by the next

# A signal to the whole group arrives twice, since the engine's process passes it on. So only that one counts them.
DRAIN_SIGNALS = (signal.SIGTERM, signal.SIGINT)
END_SIGNAL = signal.SIGUSR1
SIGNALS = (*DRAIN_SIGNALS, END_SIGNAL)  # blocked from the process's start until it serves


@contextmanager
def _torch_hidden() -> Iterator[None]:
    """transformers imports torch wherever it finds it, at 200 MB. Its resizers and tokenizers work without."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # or it says that torch is missing
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["torch"]


def _serve(channel: Channel, listener: socket.socket) -> int:
    try:
        from clearance_runtime.prompting import Prompting

        with _torch_hidden():
            prompting = Prompting(channel.receive())

        from clearance_runtime.server.http_server import HttpServer, is_worth_logging
        from clearance_runtime.server.messages import Loaded
    except ModuleNotFoundError as error:
        channel.send(StartupError.missing(error))
        return 1
    except StartupError as error:
        channel.send(error)
        return 1
    except EOFError:
        raise
    except Exception as error:
        logger.exception("start-up failed")
        channel.send(StartupError("StartupFailed", f"{type(error).__name__}: {error}"))
        return 1
    channel.send(Loaded.of(prompting))
    ready = channel.receive()
    server = HttpServer(ready, prompting, listener, channel.socket)

    for number in DRAIN_SIGNALS:
        signal.signal(number, lambda *_: server.shut_down(ready.options.shutdown_timeout))
    signal.signal(END_SIGNAL, lambda *_: server.shut_down(0))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    logging.getLogger("uvicorn.access").addFilter(is_worth_logging)
    gc.freeze()  # a full collection would otherwise hold up every stream
    gc.set_threshold(YOUNG_OBJECTS)
    return 0 if server.run() is None else 1


def main() -> None:
    configure_logging()
    end, listener = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    try:
        status = _serve(Channel(end), listener)
    except (EOFError, ConnectionError):
        logger.error("the engine's process has ended, so the HTTP server stops")
        status = 1
    except BaseException:  # uvicorn reports some failures with SystemExit
        logger.exception("the HTTP server failed")
        status = 1
    os._exit(status)  # an orderly exit would wait for threads that prepare requests which nobody waits for


if __name__ == "__main__":
    main()
