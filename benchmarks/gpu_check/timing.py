"""The time of one call on the device."""

import time
from collections.abc import Callable

from triton.testing import do_bench


def seconds(call: Callable[[], object], device: str) -> float:
    """On a GPU, the median by device events, with the L2 cache cleared before each run."""
    if device == "cuda":
        return float(do_bench(call, return_mode="median")) / 1000
    began = time.perf_counter()
    call()
    return time.perf_counter() - began
