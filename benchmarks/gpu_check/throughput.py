"""A small model on many requests at once, with the model's own sampling defaults."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.gpu_check.cases import Cases
from benchmarks.gpu_check.engines import our_engine
from benchmarks.gpu_check.report import Row
from benchmarks.gpu_check.workloads import Workload

_RATE = "our-rate"  # a file, since those who compare with it may run in other processes


def beside(work: Workload, folder: Path, other: str, rate: float) -> Row:
    """Another rate of the same work, compared with ours if that was measured."""
    what, theirs = f"{work.small.name}, {work.requests} requests", f"{other}: {rate:.0f} tok/s"
    if not (folder / _RATE).exists():
        return Row(what, "not measured", theirs)
    ours = float((folder / _RATE).read_text())
    return Row(what, f"{ours:.0f} tok/s", theirs, ours / rate, target=1)


def _measure(work: Workload, folder: Path) -> Iterator[Row]:
    engine = our_engine(work.small.save_config(folder), work, async_scheduling=True)
    rate = engine.throughput()
    (folder / _RATE).write_text(str(rate))
    yield Row(f"{work.small.name}, {work.requests} requests", f"{rate:.0f} tok/s")
    yield Row(f"{work.small.name}, to ready", f"{engine.seconds_to_ready:.1f} s")


def _without_async(work: Workload, folder: Path) -> Iterator[Row]:
    engine = our_engine(work.small.save_config(folder), work, async_scheduling=False)
    yield beside(work, folder, "--no-async-scheduling", engine.throughput())
    engine.print_profile(work.requests)  # last, since the profiler's hooks may stay and slow every later launch


def cases(work: Workload, folder: Path) -> Cases:
    return {
        "throughput": partial(_measure, work, folder),
        "throughput without async scheduling": partial(_without_async, work, folder),
    }
