"""The program of every rank but 0: build an object, then make the calls that rank 0 sends."""

import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

_PARENT_POLL_SECONDS = 0.2
_MAX_REPORT = 1000


def _exit_with(parent: int) -> NoReturn:
    """In a thread, since the main one may be waiting in a collective that will never finish."""
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(0)


def _follow(connection: Connection) -> NoReturn:
    build = connection.recv()  # which imports its module
    connection.send(None)
    target = build()
    while True:
        try:
            method, args = connection.recv()
        except EOFError:
            os._exit(0)
        getattr(target, method)(*args)


def main() -> NoReturn:
    descriptor, parent = map(int, sys.argv[1:])
    # Rank 0 needs every rank while it finishes its requests, and ends them itself.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    connection = Connection(descriptor)
    try:
        _follow(connection)
    except Exception as error:
        traceback.print_exc()
        connection.send(f"{type(error).__name__}: {error}".partition("\n")[0][:_MAX_REPORT])
    finally:
        os._exit(1)  # an orderly exit would wait for NCCL, which would wait for the other ranks


if __name__ == "__main__":
    main()
