"""Each Triton kernel beside torch's own way to the same result. `shapes` has checked and compiled them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.gpu_check import attention_calls, matrix_calls, row_calls
from benchmarks.gpu_check.calls import Make
from benchmarks.gpu_check.cases import Cases
from benchmarks.gpu_check.report import Row
from benchmarks.gpu_check.timing import seconds
from benchmarks.gpu_check.workloads import Workload
from clearance_kernels.op import use_backend


@torch.inference_mode()
def _measure(name: str, make: Make, work: Workload) -> Iterator[Row]:
    comparison = make()
    with use_backend("TRITON"):
        ours = seconds(comparison.ours, work.device)
    with use_backend("TORCH" if comparison.peer == "torch" else "TRITON"):
        theirs = seconds(comparison.theirs or comparison.ours, work.device)
    yield Row(name, f"{ours * 1e6:.0f} us", f"{comparison.peer}: {theirs * 1e6:.0f} us", theirs / ours)


def all_calls(work: Workload) -> dict[str, Make]:
    return attention_calls.calls(work) | row_calls.calls(work) | matrix_calls.calls(work)


def cases(work: Workload, folder: Path) -> Cases:
    return {name: partial(_measure, name, make, work) for name, make in all_calls(work).items()}
