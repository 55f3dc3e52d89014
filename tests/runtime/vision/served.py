"""`clearance serve` in a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.runtime.server.live import eventually
from tools.cluster import free_port


@contextmanager
def served(args, scratch):
    """Yields its URL once it is healthy."""
    port, log = free_port(), scratch / "log"
    command = [Path(sys.executable).with_name("clearance"), "serve", *args, "--host", "127.0.0.1", "--port", str(port)]
    env = os.environ | {"CLEARANCE_TERMINATION_LOG": str(scratch / "last-words")}

    def healthy():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", timeout=60).is_success
        except httpx.TransportError:
            return False

    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            eventually(healthy, 500)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
