"""How near a large model at batch 1 comes to the speed of the GPU's memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.gpu_check.cases import Cases
from benchmarks.gpu_check.engines import our_engine
from benchmarks.gpu_check.report import Row
from benchmarks.gpu_check.timing import seconds
from benchmarks.gpu_check.workloads import Workload


def _copy_rate(work: Workload) -> float:
    """Bytes read and written each second by a large copy."""
    source = torch.rand(work.copy_bytes // 4, device=work.device)
    return 2 * work.copy_bytes / seconds(partial(torch.empty_like(source).copy_, source), work.device)


def _measure(work: Workload, folder: Path) -> Iterator[Row]:
    model, limit = work.large, _copy_rate(work)
    engine = our_engine(model.save_config(folder), work)
    rate = engine.decode_rate()
    read = rate * model.weights_read_per_token * torch.bfloat16.itemsize
    ours = f"{rate:.1f} tok/s, {read / 1e9:.0f} GB/s"
    yield Row(f"{model.name}, batch 1", ours, f"a copy: {limit / 1e9:.0f} GB/s", read / limit, target=0.75)
    yield Row(f"{model.name}, to ready", f"{engine.seconds_to_ready:.1f} s")
    engine.print_profile(1)


def cases(work: Workload, folder: Path) -> Cases:
    return {"bandwidth at batch 1": partial(_measure, work, folder)}
