"""Each Triton kernel beside torch's own way to the same result, and checked against its reference at those shapes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

from benchmarks.gpu_check import attention_calls, matrix_calls, row_calls
from benchmarks.gpu_check.calls import Comparison, Make
from benchmarks.gpu_check.cases import Cases
from benchmarks.gpu_check.report import Row
from benchmarks.gpu_check.timing import seconds
from benchmarks.gpu_check.workloads import Workload
from clearance_kernels.op import use_backend


def _error(comparison: Comparison) -> float:
    """The distance from the reference as a share of its length or, for indices, the share that differ."""
    with use_backend("TRITON"):
        found = tree_leaves(comparison.ours())[0]
    with use_backend("TORCH"):
        expected = tree_leaves((comparison.expected or comparison.ours)())[0]
    if not found.is_floating_point():
        return float((found != expected).float().mean())
    return float((found.float() - expected.float()).norm() / expected.float().norm())


@torch.inference_mode()
def _measure(name: str, make: Make, work: Workload) -> Iterator[Row]:
    comparison = make()
    error = _error(comparison)
    with use_backend("TRITON"):
        ours = seconds(comparison.ours, work.device)
    with use_backend("TORCH" if comparison.peer == "torch" else "TRITON"):
        theirs = seconds(comparison.theirs or comparison.ours, work.device)
    beside, failed = f"{comparison.peer}: {theirs * 1e6:.0f} us", not error <= comparison.tolerance
    yield Row(name, f"{ours * 1e6:.0f} us, off by {error:.0e}", beside, theirs / ours, failed=failed)


def cases(work: Workload, folder: Path) -> Cases:
    makes = attention_calls.calls(work) | row_calls.calls(work) | matrix_calls.calls(work)
    return {name: partial(_measure, name, make, work) for name, make in makes.items()}
