"""Rank 0's hold on the other ranks' processes: start them, send them calls, and notice when one dies."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe, wait
from typing import Any

from clearance_runtime import termination
from clearance_runtime.errors import StartupError

GRACE_SECONDS = 5.0  # for rank 0 to raise a rank's death itself, before the process is ended for it
_BLAME_SECONDS = 2.0  # for a rank's death to be noticed, once it has broken a collective


class _Follower:
    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.connection, theirs = Pipe()
        # A new interpreter: CUDA does not survive a fork, and multiprocessing would run the user's script again.
        command = [sys.executable, "-P", "-m", f"{__package__}.follow", str(theirs.fileno()), str(os.getpid())]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, env=environment, pass_fds=[theirs.fileno()], start_new_session=True
            )

    def hear(self) -> str | None:
        """Waits for its next word: None once it has started, and later only how it ended."""
        try:
            report = self.connection.recv()
        except (EOFError, OSError):
            return f"rank {self.rank} {termination.how_it_ended(self.process.wait())}"
        return None if report is None else f"rank {self.rank} raised {report}"


class Followers:
    """Ranks 1 and up. Each calls its `build`, which must pickle, and then the methods of what that returns."""

    def __init__(self, builds: Sequence[Callable[[], object]]) -> None:
        self._cause = ""
        self._died = threading.Event()
        self._closed = threading.Event()
        self._followers: list[_Follower] = []
        self._watcher = threading.Thread(target=self._watch, name="rank-watcher", daemon=True)
        try:
            for rank in range(1, len(builds) + 1):
                self._followers.append(_Follower(rank))
            for follower, build in zip(self._followers, builds, strict=True):
                with suppress(OSError):  # `hear` says why
                    follower.connection.send(build)
            for follower in self._followers:
                if cause := follower.hear():
                    raise StartupError("RankDied", cause)
        except BaseException:
            self.close()
            raise
        self._watcher.start()

    @property
    def pids(self) -> list[int]:
        return [follower.process.pid for follower in self._followers]

    def send(self, method: str, args: tuple[Any, ...]) -> None:
        """Returns without waiting: the ranks meet in their collectives."""
        if self._died.is_set():
            raise StartupError("RankDied", self._cause)
        if self._closed.is_set():
            raise StartupError("RankDied", "the other ranks have been stopped")
        message = pickle.dumps((method, args), pickle.HIGHEST_PROTOCOL)
        for follower in self._followers:
            follower.connection.send_bytes(message)

    @contextmanager
    def in_step(self, *own_faults: type[Exception]) -> Iterator[None]:
        """After any failure the ranks are out of step, so it ends them. One that a death caused becomes RankDied."""
        try:
            yield
        except BaseException as error:
            unexplained = isinstance(error, RuntimeError | OSError) and not isinstance(error, own_faults)
            blamed = unexplained and self._died.wait(_BLAME_SECONDS)
            self.close()
            if blamed:
                raise StartupError("RankDied", self._cause) from error
            raise

    def close(self) -> None:
        self._closed.set()
        self._kill()
        if self._watcher.is_alive():
            self._watcher.join()
        for follower in self._followers:
            follower.connection.close()
            follower.process.wait()

    def _kill(self) -> None:
        for follower in self._followers:
            follower.process.kill()

    def _watch(self) -> None:
        ready = wait([follower.connection for follower in self._followers])
        if self._closed.is_set():
            return
        causes = [follower.hear() or "" for follower in self._followers if follower.connection in ready]
        # A rank that dies outright breaks the others' collectives, so it is the cause of what they raise.
        self._cause = min(causes, key=lambda cause: " raised " in cause)
        self._died.set()
        self._kill()
        if not self._closed.wait(GRACE_SECONDS):
            # Rank 0 is idle, or waits for a GPU that spins in a collective. No exception can reach it there.
            try:
                termination.report(str(StartupError("RankDied", self._cause)))
            finally:
                os._exit(1)
