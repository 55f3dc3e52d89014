"""Compiling a grammar first in a process that we can afford to lose.

llguidance recurses along chains of rules or references, so a long chain overflows its stack, which no handler catches.
Other grammars take it minutes. What passes here, on a small stack and in little time, is safe to compile in the server.
"""

import resource
import subprocess
import sys
import threading

from llguidance import LLMatcher, LLTokenizer

CPU_SECONDS = 2
STACK_BYTES = 2**20
MEMORY_BYTES = 2**31


def survives(source: str) -> bool:
    """Whether compiling ends within the limits, be it with a grammar or with an error."""
    trial = subprocess.run([sys.executable, "-P", __file__], input=source.encode(), capture_output=True, check=False)
    if trial.returncode > 0:
        raise OSError(f"a grammar's trial could not run: {trial.stderr.decode(errors='replace')[-300:]}")
    return trial.returncode == 0


def _main() -> None:
    source = sys.stdin.buffer.read().decode()
    for kind, limit in (
        (resource.RLIMIT_CPU, CPU_SECONDS),
        (resource.RLIMIT_DATA, MEMORY_BYTES),
        (resource.RLIMIT_CORE, 0),
    ):
        _, ceiling = resource.getrlimit(kind)
        if ceiling == resource.RLIM_INFINITY or limit < ceiling:
            resource.setrlimit(kind, (limit, limit))
    threading.stack_size(STACK_BYTES)
    vocabulary = LLTokenizer("byte")
    threading.Thread(target=lambda: LLMatcher(vocabulary, source, log_level=0).compute_bitmask()).start()


if __name__ == "__main__":
    _main()
