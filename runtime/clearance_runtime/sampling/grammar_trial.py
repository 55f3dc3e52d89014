"""Compiling a grammar first in a process that we can afford to lose.

llguidance recurses along chains of rules or references, so a long chain overflows its stack, which no handler catches.
Other grammars take it minutes. What passes here, on a small stack and in little time, is safe to compile in the server.
"""

import json
import signal
import subprocess
import sys
from typing import NamedTuple


class Trial(NamedTuple):
    source: str = ""
    unenforced: tuple[str, ...] = ()
    error: str | None = None


def run(asked: str, cpu_seconds: float, timeout: float) -> Trial | None:
    """None if the CPU time ran out. Raises subprocess.TimeoutExpired if `timeout` did."""
    command = [sys.executable, "-P", "-m", f"{__name__}_process", str(cpu_seconds)]
    process = subprocess.run(command, input=asked.encode(), capture_output=True, check=False, timeout=timeout)
    if process.returncode > 0:
        raise OSError(f"a grammar's trial could not run: {process.stderr.decode(errors='replace')[-300:]}")
    if process.returncode == -signal.SIGPROF:
        return None
    if process.returncode or not process.stdout:
        return Trial(error="it is nested too deeply, or too large to compile")
    source, unenforced, error = json.loads(process.stdout)
    return Trial(source, tuple(unenforced), error)
