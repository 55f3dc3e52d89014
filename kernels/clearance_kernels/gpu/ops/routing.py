# mypy: allow-untyped-decorators
"""Choosing each token's experts, and sorting the choices by expert, with no atomics: every run gives one order."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.sizing import power_of_two
from clearance_kernels.ops.routing import Routing, group_pairs, route

_TILE_PAIRS = 1024


@triton.jit
def _close_groups(ranks: tl.tensor, TOP_GROUPS: tl.constexpr, TILE_GROUPS: tl.constexpr) -> tl.tensor:
    """[groups, experts of a group], with -inf outside the best groups."""
    members = tl.arange(0, ranks.shape[1])[None, :]
    best, leader = tl.max(ranks, 1, return_indices=True)
    totals = best + tl.max(tl.where(members == leader[:, None], -float("inf"), ranks), 1)
    groups = tl.arange(0, TILE_GROUPS)
    earlier = groups[None, :] < groups[:, None]
    ahead = (totals[None, :] > totals[:, None]) | ((totals[None, :] == totals[:, None]) & earlier)
    return tl.where((tl.sum(ahead.to(tl.int32), 1) < TOP_GROUPS)[:, None], ranks, -float("inf"))


@triton.jit
def route_kernel(
    chosen: tl.tensor,
    weights: tl.tensor,
    logits: tl.tensor,
    bias: tl.tensor,
    logits_stride: tl.tensor,
    scale: tl.tensor,
    TOP_K: tl.constexpr,
    SOFTMAX: tl.constexpr,
    NORMALISE: tl.constexpr,
    GROUPS: tl.constexpr,
    TOP_GROUPS: tl.constexpr,
    GROUP_SIZE: tl.constexpr,
    TILE_K: tl.constexpr,
    TILE_GROUPS: tl.constexpr,
    TILE_SIZE: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    groups, members = tl.arange(0, TILE_GROUPS)[:, None], tl.arange(0, TILE_SIZE)[None, :]
    experts = groups * GROUP_SIZE + members
    free = (groups < GROUPS) & (members < GROUP_SIZE)
    ranks = tl.load(logits + token * logits_stride + experts, free, -float("inf")).to(tl.float32)
    if SOFTMAX:
        scores = tl.exp(ranks - tl.max(ranks))
        scores /= tl.sum(scores)
    else:
        scores = tl.sigmoid(ranks)
    if bias is not None:
        ranks = scores + tl.load(bias + experts, free, 0.0)
    ranks = tl.where(free & (ranks == ranks), ranks, -float("inf"))  # a padded row may hold NaN
    if TOP_GROUPS < GROUPS:
        ranks = _close_groups(ranks, TOP_GROUPS, TILE_GROUPS)

    choices = tl.arange(0, TILE_K)
    picked, picked_scores = tl.zeros((TILE_K,), tl.int32), tl.zeros((TILE_K,), tl.float32)
    for choice in range(TOP_K):
        best = tl.min(tl.where(free & (ranks == tl.max(ranks)), experts, GROUPS * GROUP_SIZE - 1))
        taken = free & (experts == best)
        picked = tl.where(choices == choice, best, picked)
        picked_scores = tl.where(choices == choice, tl.sum(tl.where(taken, scores, 0.0)), picked_scores)
        ranks = tl.where(taken, -float("inf"), ranks)
        free &= experts != best
    if NORMALISE:
        picked_scores /= tl.sum(picked_scores) + 1e-20
    tl.store(chosen + token * TOP_K + choices, picked, choices < TOP_K)
    tl.store(weights + token * TOP_K + choices, picked_scores * scale, choices < TOP_K)


@route.register("TRITON")
def _route(logits: Tensor, routing: Routing) -> tuple[Tensor, Tensor]:
    tokens, experts = logits.shape
    chosen = logits.new_empty((tokens, routing.top_k), dtype=torch.int32)
    weights = logits.new_empty((tokens, routing.top_k), dtype=torch.float32)
    route_kernel[(tokens,)](
        chosen,
        weights,
        logits,
        routing.bias,
        logits.stride(0),
        float(routing.scale),
        TOP_K=routing.top_k,
        SOFTMAX=routing.softmax,
        NORMALISE=routing.normalise,
        GROUPS=routing.groups,
        TOP_GROUPS=routing.top_groups,
        GROUP_SIZE=experts // routing.groups,
        TILE_K=power_of_two(routing.top_k),
        TILE_GROUPS=power_of_two(routing.groups),
        TILE_SIZE=power_of_two(experts // routing.groups),
        num_warps=1,
    )
    return chosen, weights


@triton.jit(do_not_specialize=["count"])
def group_pairs_kernel(
    order: tl.tensor, starts: tl.tensor, chosen: tl.tensor, count: tl.tensor, TILE: tl.constexpr
) -> None:
    """A program for each expert counts the pairs of earlier experts, then lists its own after them."""
    expert = tl.program_id(0)
    place = tl.zeros((), tl.int32)
    for start in range(0, count, TILE):
        pairs = start + tl.arange(0, TILE)
        place += tl.sum((tl.load(chosen + pairs, pairs < count, expert) < expert).to(tl.int32))
    tl.store(starts + expert, place)
    for start in range(0, count, TILE):
        pairs = start + tl.arange(0, TILE)
        own = tl.load(chosen + pairs, pairs < count, -1) == expert
        tl.store(order + place + tl.cumsum(own.to(tl.int32), 0) - 1, pairs, own)
        place += tl.sum(own.to(tl.int32))


@group_pairs.register("TRITON")
def _group_pairs(chosen: Tensor, experts: int) -> tuple[Tensor, Tensor]:
    order, starts = chosen.new_empty(chosen.numel()), chosen.new_empty(experts + 1)
    group_pairs_kernel[(experts + 1,)](order, starts, chosen.view(-1), chosen.numel(), TILE=_TILE_PAIRS)
    return order, starts
