"""What graphs save, for a small model in each mode and for a vision encoder."""

import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu_check.cases import Cases, release_memory
from benchmarks.gpu_check.engines import our_engine
from benchmarks.gpu_check.report import Row
from benchmarks.gpu_check.workloads import Workload
from clearance_kernels.op import use_backend
from clearance_runtime.engine.engine import Engine
from clearance_runtime.step import ImageItem

MODES = ("FULL_AND_PIECEWISE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY")
_ROUNDS = 11


def _modes(work: Workload, folder: Path) -> Iterator[Row]:
    def rate_in(mode: str) -> float:
        release_memory()
        graphs = {"cudagraph_mode": mode}
        return our_engine(work.small.save_config(folder), work, max_num_seqs=4, compilation_config=graphs).decode_rate()

    eager = rate_in("NONE")
    for mode in MODES:
        rate, what = rate_in(mode), f"{work.small.name}, batch 1, {mode}"
        yield Row(what, f"{rate:.0f} tok/s", f"eager: {eager:.0f} tok/s", rate / eager, target=3)


@torch.inference_mode()
def _encoder(work: Workload, parent: Path) -> list[Row]:
    """By the host's clock, since what a graph saves is the host's time."""
    tokens = work.tower.image_side**2
    engine = Engine.from_kwargs(
        str(work.tower.save_config(parent, work.small)),
        load_format="dummy",
        skip_tokenizer_init=True,
        max_model_len=work.max_model_len,
        max_num_seqs=1,
        compilation_config={"cudagraph_mm_encoder": True, "encoder_cudagraph_token_budgets": [tokens]},
    )
    assert engine.ranks.worker.encoder is not None
    graphs = engine.ranks.worker.encoder.graphs
    side = work.tower.image_side * graphs.tower.sizes.merge
    patches = np.random.default_rng(0).random((side * side, graphs.tower.sizes.patch_width), np.float32)

    def milliseconds(budget: int | None) -> float:
        began = time.perf_counter()
        graphs.run([ImageItem(patches, (side, side))], budget)[-1, -1].item()  # waits for the device
        return 1000 * (time.perf_counter() - began)

    with use_backend("TRITON" if work.device == "cuda" else "CPU"):
        replayed, eager = (statistics.median(milliseconds(budget) for _ in range(_ROUNDS)) for budget in (tokens, None))
    what = f"{work.tower.name}, {tokens} tokens"
    return [Row(what, f"{replayed:.1f} ms", f"eager: {eager:.1f} ms", eager / replayed)]


def cases(work: Workload, folder: Path) -> Cases:
    return {"graph modes": partial(_modes, work, folder), "encoder graphs": partial(_encoder, work, folder)}
