"""Right results at the shapes that are timed later. Triton keeps what it compiles here, on several cores at once."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from benchmarks.gpu_check.calls import Make
from benchmarks.gpu_check.cases import Cases, release_memory
from benchmarks.gpu_check.kernels import all_calls
from benchmarks.gpu_check.report import PASSED, Row
from benchmarks.gpu_check.workloads import Qwen3, Workload
from clearance.plan import BLOCK_SIZE
from clearance_kernels.op import use_backend
from clearance_runtime.engine.engine import Engine
from tests.runtime.checkpoints import generate, random_prompts

_ENGINE_TOLERANCE = 10 * torch.finfo(torch.bfloat16).eps


def error(found: torch.Tensor, expected: torch.Tensor) -> float:
    """The distance as a share of the expected length or, for indices, the share that their row should not hold."""
    if found.is_floating_point():
        return float((found.float() - expected.float()).norm() / expected.float().norm())
    # Not by position: one close call in a sorted list would shift all that follow it.
    found, expected = found.reshape(len(found), -1, 1), expected.reshape(len(expected), 1, -1)
    matches = found == expected
    return 1 - float(torch.minimum(matches.any(1).float().mean(), matches.any(2).float().mean()))


def _row(name: str, off_by: float, tolerance: float) -> Row:
    print(f"off by {off_by:.1e}")
    return Row(name, PASSED) if off_by <= tolerance else Row(name, f"off by {off_by:.1e}", failed=True)


@torch.inference_mode()
def _kernel(name: str, make: Make) -> Iterator[Row]:
    comparison = make()
    with use_backend("TRITON"):
        found = tree_leaves(comparison.ours())[0]
    with use_backend("TORCH"):
        expected = tree_leaves((comparison.expected or comparison.ours)())[0]
    yield _row(name, error(found, expected), comparison.tolerance)


def _one_layer(name: str, model: Qwen3, work: Workload, parent: Path) -> Iterator[Row]:
    """With the timed engine's settings, beside the same weights on the TORCH backend."""
    folder = str(replace(model, layers=1).save_config(parent))
    prompts = random_prompts(1, *work.lengths, vocab=model.vocab)

    def results(**keywords: Any) -> Any:
        release_memory()
        sizes = {"max_model_len": work.max_model_len, "num_gpu_blocks_override": work.max_model_len // BLOCK_SIZE}
        engine = Engine.from_kwargs(folder, load_format="dummy", skip_tokenizer_init=True, **sizes, **keywords)
        with closing(engine):
            return generate(engine, prompts, 4)

    ours = results(max_num_seqs=work.requests)
    theirs = results(attention_backend="TORCH", enforce_eager=True, max_num_seqs=4, max_num_batched_tokens=256)
    errors = []
    for (tokens, found), (their_tokens, expected) in zip(ours, theirs, strict=True):
        # Random weights make close calls, after which the two texts part.
        shared = next((at for at, token in enumerate(tokens) if token != their_tokens[at]), len(tokens)) + 1
        errors.append(error(found[:shared], expected[:shared]))
    yield _row(name, float(torch.tensor(errors).max()), _ENGINE_TOLERANCE)  # Python's max would drop a NaN


def cases(work: Workload, folder: Path) -> Cases:
    models = {f"one layer of {model.name}": model for model in (work.large, work.small)}
    engines: Cases = {name: partial(_one_layer, name, model, work, folder) for name, model in models.items()}
    return engines | {name: partial(_kernel, name, make) for name, make in all_calls(work).items()}
