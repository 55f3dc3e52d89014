# mypy: allow-untyped-decorators
"""Picking a token from each row of logits, with no sort, no atomics and no copy of the logits.

The first launch spreads each row over the GPU, and sums it up in blocks. The second gives each row a program, which
reads again only the blocks that can hold a kept token. A row's sums depend on nothing but that row.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.sizing import ceil_div, power_of_two
from clearance_kernels.ops import draw
from clearance_kernels.ops.draw import Draws, draw_tokens

_BLOCK = tl.constexpr(128)  # tokens
_SUMMARY_BLOCKS = tl.constexpr(16)  # for each program of the first launch
_TILE_BLOCKS = tl.constexpr(32)  # that the second launch reads at once
_PIVOTS = tl.constexpr(8)  # thresholds that one pass tries
_ABOVE_ONE = tl.constexpr(0x3F800001)  # the bits of the float after 1
_COLUMNS = tl.constexpr(draw.COLUMNS)
_NO_TOKEN = tl.constexpr(draw.NO_TOKEN)


@triton.jit
def summarise_logits_kernel(
    scratch: tl.tensor,
    logits: tl.tensor,
    table: tl.tensor,
    logits_stride: tl.tensor,
    VOCAB: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    """Each block's largest logit, or infinity if it has a NaN, and the sum of its weights with that as the peak."""
    row = tl.program_id(0).to(tl.int64)
    blocks = tl.program_id(1) * _SUMMARY_BLOCKS + tl.arange(0, _SUMMARY_BLOCKS)
    ids = blocks[:, None] * _BLOCK + tl.arange(0, _BLOCK)[None, :]
    x = tl.load(logits + row * logits_stride + ids, ids < VOCAB, -float("inf"))
    maxima = tl.max(tl.where(x == x, x, float("inf")), 1)
    scratch += row * 3 * BLOCKS + blocks
    tl.store(scratch, maxima, blocks < BLOCKS)
    temperature = tl.load(table + row * _COLUMNS).to(tl.float32)
    if temperature > 0:
        peaks = tl.where(tl.abs(maxima) < float("inf"), maxima, 0.0)
        tl.store(scratch + BLOCKS, tl.sum(tl.exp((x - peaks[:, None]) / temperature), 1), blocks < BLOCKS)


@triton.jit
def _weigh(row: tl.tensor, ids: tl.tensor, present: tl.tensor, VOCAB: tl.constexpr) -> tl.tensor:
    logits, peak, temperature = row
    return tl.exp((tl.load(logits + ids, present & (ids < VOCAB), -float("inf")) - peak) / temperature)


@triton.jit
def _list_blocks(listed: tl.tensor, tops: tl.tensor, floor: tl.tensor) -> tl.tensor:
    """Writes the blocks in which a weight may reach `floor`. Returns which they are, and how many."""
    live = tops > floor * (1 - 2**-18)  # rounding may give a smaller logit a slightly larger weight
    tl.debug_barrier()  # the last list may still be read
    places = tl.cumsum(live.to(tl.int32), 0) - 1
    tl.store(listed + places, tl.arange(0, tops.shape[0]), live)
    tl.debug_barrier()
    return live, tl.sum(live.to(tl.int32))


@triton.jit
def _sum_blocks(
    row: tl.tensor, sums: tl.tensor, listed: tl.tensor, tops: tl.tensor, floor: tl.tensor, VOCAB: tl.constexpr
) -> tl.tensor:
    """Each block's sum of the weights that reach `floor`."""
    live, count = _list_blocks(listed, tops, floor)
    for start in range(0, count, _TILE_BLOCKS):
        places = start + tl.arange(0, _TILE_BLOCKS)
        blocks = tl.load(listed + places, places < count, 0)
        ids = blocks[:, None] * _BLOCK + tl.arange(0, _BLOCK)[None, :]
        weights = _weigh(row, ids, (places < count)[:, None], VOCAB)
        tl.store(sums + blocks, tl.sum(tl.where(weights >= floor, weights, 0.0), 1), places < count)
    tl.debug_barrier()
    return tl.load(sums + tl.arange(0, tops.shape[0]), live, 0.0)


@triton.jit
def _pivots(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """Weights are never negative, so their bits sort as they do. These split [low, high) evenly."""
    step = (high - low + _PIVOTS) // (_PIVOTS + 1)
    return tl.minimum(low + step * (tl.arange(0, _PIVOTS) + 1), high)


@triton.jit
def _close_in(low: tl.tensor, high: tl.tensor, pivots: tl.tensor, reached: tl.tensor) -> tl.tensor:
    low = tl.max(tl.where(reached & (pivots < high), pivots, low))
    return low, tl.min(tl.where(pivots > low, pivots, high))


@triton.jit
def _threshold(
    row: tl.tensor,
    listed: tl.tensor,
    tops: tl.tensor,
    floor: tl.tensor,
    wanted: tl.tensor,
    by_sum: tl.tensor,
    VOCAB: tl.constexpr,
) -> tl.tensor:
    """Taking weights from the largest down to `floor`, the one with which their number, or sum, reaches `wanted`."""
    # What the blocks' largest weights reach alone, the row reaches too. That bound takes no reading.
    low, high = floor.to(tl.int32, bitcast=True), tl.full((), _ABOVE_ONE, tl.int32)
    while high - low > 2**12:
        pivots = _pivots(low, high)
        above = tops.to(tl.int32, bitcast=True)[None, :] >= pivots[:, None]
        totals = tl.sum(tl.where(above, tl.where(by_sum, tops, 1.0)[None, :], 0.0), 1)
        low, high = _close_in(low, high, pivots, totals >= wanted)

    high = tl.full((), _ABOVE_ONE, tl.int32)
    while high - low > 1:
        _, count = _list_blocks(listed, tops, low.to(tl.float32, bitcast=True))
        pivots = _pivots(low, high)
        # A thread adds up its own runs of four weights, and meets the others only after the pass.
        sums = tl.zeros((_PIVOTS, _TILE_BLOCKS, _BLOCK // 4), tl.float32)
        least = tl.full((1, _TILE_BLOCKS, _BLOCK // 4), _ABOVE_ONE, tl.int32)
        most = tl.zeros((1, _TILE_BLOCKS, _BLOCK // 4), tl.int32)
        within = tl.arange(0, _BLOCK // 4)[None, None, :, None] * 4 + tl.arange(0, 4)[None, None, None, :]
        for start in range(0, count, _TILE_BLOCKS):
            places = start + tl.arange(0, _TILE_BLOCKS)[None, :, None, None]
            weights = _weigh(row, tl.load(listed + places, places < count, 0) * _BLOCK + within, places < count, VOCAB)
            bits = weights.to(tl.int32, bitcast=True)
            sums += tl.sum(tl.where(bits >= pivots[:, None, None, None], tl.where(by_sum, weights, 1.0), 0.0), 3)
            least = tl.minimum(least, tl.min(tl.where(bits >= low, bits, _ABOVE_ONE), 3))
            most = tl.maximum(most, tl.max(tl.where(bits < high, bits, 0), 3))
        totals = tl.sum(tl.sum(sums, 2).to(tl.float64), 1)
        low, high = _close_in(low, high, pivots, totals >= wanted)
        # Logits that were 16-bit have few distinct values, so this ends the search some passes sooner.
        low, high = tl.maximum(low, tl.min(least)), tl.minimum(high, tl.max(most) + 1)
    return low.to(tl.float32, bitcast=True)


@triton.jit
def _locate(weights: tl.tensor, share: tl.tensor) -> tl.tensor:
    """The index at which the cumulative weight passes `share` of the whole, and the share of the weight there."""
    at, wide = tl.arange(0, weights.shape[0]), weights.to(tl.float64)
    cumulative = tl.cumsum(wide, 0)
    target = share * tl.max(cumulative)
    last = tl.max(tl.where(weights > 0, at, 0))
    index = tl.min(tl.where((weights > 0) & (cumulative > target), at, last))
    weight, before = tl.sum(tl.where(at == index, wide, 0.0)), tl.sum(tl.where(at < index, wide, 0.0))
    return index, (target - before) / weight


@triton.jit
def _draw(
    row: tl.tensor, maxima: tl.tensor, sums: tl.tensor, settings: tl.tensor, VOCAB: tl.constexpr, BLOCKS: tl.constexpr
) -> tl.tensor:
    _, peak, temperature = row
    listed = (sums + BLOCKS).to(tl.pointer_type(tl.int32))
    floor = tl.abs(tl.load(settings + 1).to(tl.float32))  # the bits of -0.0 would sort below all
    top_k, top_p = tl.load(settings + 2), tl.load(settings + 3)
    tops = tl.exp((maxima - peak) / temperature)
    blocks = tl.arange(0, maxima.shape[0])
    kept = tops * tl.load(sums + blocks, blocks < BLOCKS, 0.0)
    # Top-k by number, then top-p by sum. As a loop, the search is compiled once.
    for stage in range(2):
        by_sum, before = stage == 1, floor
        if tl.where(by_sum, top_p < 1, (top_k > 0) & (top_k < VOCAB)):
            total = tl.sum(kept.to(tl.float64))
            # All the tokens below this bound weigh less than 1 - top_p together, so none of them is needed.
            bound = tl.where(by_sum, tl.minimum((1 - top_p) * total / VOCAB, 1.0), 0.0).to(tl.float32)
            wanted = tl.where(by_sum, top_p * total, top_k)
            floor = _threshold(row, listed, tops, tl.maximum(floor, bound), wanted, by_sum, VOCAB)
        if floor > tl.where(by_sum, before, 0.0):
            kept = _sum_blocks(row, sums, listed, tops, floor, VOCAB)
    block, share = _locate(kept, tl.load(settings + 4))
    weights = _weigh(row, block * _BLOCK + tl.arange(0, _BLOCK), True, VOCAB)
    index, _share = _locate(tl.where(weights >= floor, weights, 0.0), share)
    return block * _BLOCK + index


@triton.jit
def draw_kernel(
    tokens: tl.tensor,
    scratch: tl.tensor,
    logits: tl.tensor,
    table: tl.tensor,
    logits_stride: tl.tensor,
    VOCAB: tl.constexpr,
    BLOCKS: tl.constexpr,
    ALL_BLOCKS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    scratch += row * 3 * BLOCKS
    logits += row * logits_stride
    blocks = tl.arange(0, ALL_BLOCKS)
    maxima = tl.load(scratch + blocks, blocks < BLOCKS, -float("inf"))
    peak, temperature = tl.max(maxima), tl.load(table + row * _COLUMNS).to(tl.float32)
    if tl.abs(peak) == float("inf"):
        token = tl.full((), _NO_TOKEN, tl.int32)
    elif temperature > 0:
        token = _draw((logits, peak, temperature), maxima, scratch + BLOCKS, table + row * _COLUMNS, VOCAB, BLOCKS)
    else:
        ids = tl.min(tl.where(maxima == peak, blocks, BLOCKS)) * _BLOCK + tl.arange(0, _BLOCK)
        token = tl.min(tl.where(tl.load(logits + ids, ids < VOCAB, -float("inf")) == peak, ids, VOCAB))
    tl.store(tokens + row, token)


@draw_tokens.register("TRITON")
def _draw_tokens(logits: Tensor, draws: Draws) -> Tensor:
    rows, vocab_size = logits.shape
    blocks = ceil_div(vocab_size, _BLOCK.value)
    tokens = logits.new_empty(rows, dtype=torch.int32)
    scratch = logits.new_empty((rows, 3, blocks))  # each block's maximum and sum, and a list of blocks
    shared = scratch, logits, draws.table, logits.stride(0), vocab_size, blocks
    summarise_logits_kernel[rows, ceil_div(blocks, _SUMMARY_BLOCKS.value)](*shared)
    draw_kernel[(rows,)](tokens, *shared, power_of_two(blocks), num_warps=16)
    return tokens
