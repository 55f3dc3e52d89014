"""The start-up comparison: replay must equal eager execution on inputs that no graph was captured with."""

import random
from dataclasses import replace
from itertools import groupby

import torch
from torch import Tensor

from clearance.plan import EnginePlan
from clearance_runtime.errors import StartupError
from clearance_runtime.graphs.dispatch import GraphKey
from clearance_runtime.graphs.probes import probe
from clearance_runtime.loading.caches import Cache, Caches
from clearance_runtime.runner.inputs import shape_of
from clearance_runtime.runner.runner import Runner
from clearance_runtime.step import Step, TokenSpan

PATTERNS = 5  # distinct random cache entries; block tables are shuffled, so neighbours differ


def sample_keys(keys: tuple[GraphKey, ...]) -> list[GraphKey]:
    """The smallest, a middle and the largest graph of each kind."""
    kinds = [list(same) for _, same in groupby(keys, lambda key: key.decode and key.shape.max_query_len)]
    return list(dict.fromkeys(same[index] for same in kinds for index in (0, len(same) // 2, -1)))


def relative_error(expected: Tensor, found: Tensor) -> float:
    """The worst row's distance, as a share of its length. NaN counts as infinite."""
    distances = (found.float() - expected.float()).norm(dim=-1)
    errors = distances / expected.float().norm(dim=-1).clamp(min=1e-30)
    return float(errors.nan_to_num(torch.inf).max())


def require_match(expected: tuple[Tensor, ...], found: tuple[Tensor, ...], tolerance: float, what: str) -> None:
    error = max(relative_error(a, b) for a, b in zip(expected, found, strict=True))
    if error > tolerance:
        raise StartupError(
            "GraphMismatch",
            f"{what} differs from eager execution by {error:.3g}, where {tolerance:.3g} is allowed; "
            "serve with --enforce-eager, and report this",
        )


def compare(runner: Runner, plan: EnginePlan, caches: Caches, vocab_size: int, name: str) -> None:
    """Raises on a mismatch. The inputs are seeded, so that all ranks run the same."""
    device, inputs = runner.device, runner.inputs
    # Each run reads all the weights, which takes a CPU long.
    keys = sample_keys(runner.keys) if device.where.type == "cpu" else runner.keys
    for seed, key in enumerate(keys):
        spans = probe(random.Random(seed), key, plan, caches.boundaries, vocab_size)
        step = Step.of(spans)
        shape = shape_of(step)
        inputs.write(step, key.shape)
        generator = torch.Generator(device.where).manual_seed(seed)
        inputs.features[: shape.tokens].normal_(generator=generator)
        inputs.has_features[: shape.tokens].random_(0, 2, generator=generator)

        _scramble(caches, spans, generator.manual_seed(seed))
        found = tuple(output[: shape.tokens].clone() for output in runner.replay(key, shape))
        _scramble(caches, spans, generator.manual_seed(seed))
        # Padded as the graph is, so that both take the same kernels and only the replay itself is in question.
        padded = key.shape
        if key.mode == "piecewise":
            padded = replace(padded, max_query_len=shape.max_query_len)
        outputs = runner.model.forward(inputs.batch(padded))
        expected = tuple(output[: shape.tokens] for output in outputs)
        what = f"the {name}'s {key.mode} graph of {key.shape.tokens} tokens"
        require_match(expected, found, device.tolerance, what)
    inputs.features.zero_()
    inputs.has_features.zero_()


def _scramble(caches: Caches, spans: list[TokenSpan], generator: torch.Generator) -> None:
    _fill(caches.paged, sorted({block for span in spans for block in span.blocks}), generator)
    _fill(caches.states, [slot for span in spans for slot in span.state_slots], generator)


def _fill(caches: list[Cache], entries: list[int], generator: torch.Generator) -> None:
    where = generator.device
    groups = [torch.tensor(entries[first::PATTERNS], dtype=torch.int64, device=where) for first in range(PATTERNS)]
    noise: dict[tuple[int, ...], Tensor] = {}
    for cache in caches:
        if cache.shape not in noise:
            noise[cache.shape] = 0.5 * torch.randn((PATTERNS, *cache.shape), generator=generator, device=where)
        for group, pattern in zip(groups, noise[cache.shape].to(cache.dtype), strict=True):
            cache.data[group] = pattern
