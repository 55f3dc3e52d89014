"""Background processes that log to a file and never outlive their owner."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# The parent-death signal follows the thread that forked, so one long-lived thread starts every process.
_starter = ThreadPoolExecutor(max_workers=1, thread_name_prefix="starter")


class ClusterError(Exception):
    """A part of the local cluster could not be set up. The message is for the user."""


class Process:
    def __init__(
        self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self._popen = _starter.submit(
                lambda: subprocess.Popen(
                    ["setpriv", "--pdeathsig", "KILL", "--", *command],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                )
            ).result()
        self.pid = self._popen.pid

    def exit_code(self) -> int | None:
        return self._popen.poll()

    def tail(self, characters: int = 2000) -> str:
        return self.log.read_text(errors="replace")[-characters:]

    def check(self) -> None:
        if (code := self.exit_code()) is not None:
            raise ClusterError(f"{self.log.stem} exited with status {code}:\n{self.tail()}")

    def wait_for_file(self, path: Path) -> None:
        """Fails as soon as the process exits without having made it."""

        def exists() -> bool:
            self.check()
            return path.exists()

        wait_for(exists, f"{self.log.stem} to start")

    def stop(self, grace: float = 0) -> None:
        """SIGTERM, and after `grace` seconds SIGKILL for the process and its children."""
        if self.exit_code() is not None:
            return
        if grace:
            self._popen.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(grace)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait()


def free_port() -> int:
    """A loopback port that the kernel will not hand to anyone else for the next minute."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        # Closing our end first leaves the port in TIME_WAIT, where only a bind that names it can take it.
        server.accept()[0].close()
        return int(server.getsockname()[1])


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 240, interval: float = 0.25) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        if result := condition():
            return result
        if time.monotonic() > deadline:
            raise ClusterError(f"waited {timeout:.0f} s for {what}")
        time.sleep(interval)
