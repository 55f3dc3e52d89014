"""The machine that the figures come from, and the limit that its memory sets."""

import json
import os
import platform
from collections.abc import Callable
from pathlib import Path
from timeit import timeit

import torch

from benchmarks.cpu.workloads import Workload
from clearance_kernels.cpu import library
from clearance_kernels.op import use_backend
from clearance_kernels.ops.linear import linear, pack


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())


def cores() -> int:
    return len(os.sched_getaffinity(0))


class MemoryProbe:
    """Reads a gibibyte. torch's sum reads one stream a thread, and our kernel several."""

    def __init__(self, threads: int) -> None:
        library.set_threads(threads)
        self._values, self._row = torch.ones(2**14, 2**14), torch.ones(1, 2**14)
        with use_backend("CPU"):
            self._matrix = pack(self._values)

    def bytes_per_second(self) -> float:
        readers: list[Callable[[], object]] = [self._values.sum, lambda: linear(self._row, self._matrix)]
        with use_backend("CPU"):
            return self._values.nbytes / min(timeit(read, number=1) for read in readers * 2)


def memory_limit(folder: Path, workload: Workload, bandwidth: float) -> float | None:
    """Tokens a second if a decode step only read the 16-bit weights and a float32 cache, once. None for a prefill."""
    if workload.prompt > 1:
        return None
    config = json.loads((folder / "config.json").read_text())
    head_dim = config["hidden_size"] // config["num_attention_heads"]
    token_bytes = config["num_hidden_layers"] * config["num_key_value_heads"] * head_dim * 2 * 4
    cached_tokens = workload.batch * (workload.context + workload.steps / 2)
    step_bytes = (folder / "model.safetensors").stat().st_size + cached_tokens * token_bytes
    return float(workload.batch * bandwidth / step_bytes)
