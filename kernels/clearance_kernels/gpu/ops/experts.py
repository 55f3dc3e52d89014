# mypy: allow-untyped-decorators
"""All the experts of a layer in one launch, whose grid is large enough for any routing."""

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.fp8_matmul import fp8_tiling, multiply_fp8_tile, round_activations
from clearance_kernels.gpu.matmul import multiply_tile, tiling, typed
from clearance_kernels.gpu.sizing import ceil_div, power_of_two
from clearance_kernels.ops.experts import Experts, grouped_linear, sum_pairs

_TILE_WIDTH = 1024


def most_tiles(pairs: int, experts: int, tile_rows: int) -> int:
    return min(pairs // tile_rows + experts, pairs)


@triton.jit
def find_tile(
    starts: tl.tensor, EXPERTS: tl.constexpr, TILE_EXPERTS: tl.constexpr, TILE_ROWS: tl.constexpr
) -> tl.tuple:
    """This program's expert, and which of its tiles of pairs. The grid numbers them on from expert to expert."""
    tile = tl.program_id(1)
    every = tl.arange(0, TILE_EXPERTS)
    counts = tl.load(starts + every + 1, every < EXPERTS, 0) - tl.load(starts + every, every < EXPERTS, 0)
    tiles = (counts + TILE_ROWS - 1) // TILE_ROWS
    earlier = tl.cumsum(tiles, 0) <= tile
    return tl.sum(earlier.to(tl.int32), 0).to(tl.int64), tile - tl.sum(tl.where(earlier, tiles, 0), 0)


@triton.jit
def pairs_of(
    order: tl.tensor, starts: tl.tensor, expert: tl.tensor, tile: tl.tensor, TILE_ROWS: tl.constexpr
) -> tl.tuple:
    places = tl.load(starts + expert) + tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
    present = places < tl.load(starts + expert + 1)
    return tl.load(order + places, present, 0).to(tl.int64), present


@triton.jit
def store_pairs(
    out: tl.tensor,
    total: tl.tensor,
    weights: tl.tensor,
    pairs: tl.tensor,
    present: tl.tensor,
    outputs: tl.tensor,
    OUT: tl.constexpr,
) -> None:
    if weights is not None:
        total *= tl.load(weights + pairs)[None, :]
    inside = present[None, :] & (outputs < OUT)[:, None]
    tl.store(out + pairs[None, :] * OUT + outputs[:, None], total.to(out.dtype.element_ty), inside)


@triton.jit
def grouped_linear_kernel(
    out: tl.tensor,
    x: tl.tensor,
    input_scales: tl.tensor,
    matrices: tl.tensor,
    scales: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    weights: tl.tensor,
    token_stride: tl.tensor,
    pair_stride: tl.tensor,
    scales_stride: tl.tensor,
    EXPERTS: tl.constexpr,
    TILE_EXPERTS: tl.constexpr,
    TOP_K: tl.constexpr,
    OUT: tl.constexpr,
    IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    GROUP: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OUT: tl.constexpr,
    TILE_IN: tl.constexpr,
) -> None:
    """The grid is (tiles of outputs, tiles of pairs). The strides of FP8 activations count rows."""
    expert, tile = find_tile(starts, EXPERTS, TILE_EXPERTS, TILE_ROWS)
    if expert >= EXPERTS:
        return

    pairs, present = pairs_of(order, starts, expert, tile, TILE_ROWS)
    places = pairs // TOP_K * token_stride + pairs % TOP_K * pair_stride
    outputs = tl.program_id(0) * TILE_OUT + tl.arange(0, TILE_OUT)
    matrices += expert * OUT * IN
    if scales is not None:
        scales += expert * scales_stride
    if input_scales is None:
        at = x + places
        total = multiply_tile(
            at, present, matrices, scales, outputs, 0, IN, OUT, IN, BLOCK_OUT, BLOCK_IN, TILE_ROWS, TILE_OUT, TILE_IN
        )
    else:
        left, right = (matrices, scales), (x, input_scales, places, present)
        total = multiply_fp8_tile(left, right, 0, IN, OUT, IN, BLOCK_OUT, BLOCK_IN, GROUP, TILE_OUT, TILE_IN)
    store_pairs(out, total, weights, pairs, present, outputs, OUT)


@grouped_linear.register("TRITON")
def _grouped_linear(x: Tensor, experts: Experts, order: Tensor, starts: Tensor, weights: Tensor | None) -> Tensor:
    tokens, top_k, _ = x.shape
    pairs, scales = tokens * top_k, experts.scales
    out = x.new_empty((tokens, top_k, experts.out_features))
    shape = pairs // experts.count, experts.out_features, experts.in_features
    inputs, input_scales, strides = x, None, (x.stride(0), x.stride(1) if top_k > 1 else 0)
    if experts.activations:
        is_shared = strides[1] == 0  # a token's pairs have one input, which is rounded once
        inputs, input_scales = round_activations(x[:, :1] if is_shared else x, experts.activations)
        strides = (1, 0) if is_shared else (top_k, 1)
        tiles = fp8_tiling(*shape, experts.block, experts.activations)
    else:
        tiles = tiling(*shape, None if scales is None else experts.block, x.element_size())
    down = most_tiles(pairs, experts.count, tiles["TILE_ROWS"])
    grouped_linear_kernel[ceil_div(experts.out_features, tiles["TILE_OUT"]), down](
        out,
        inputs,
        input_scales,
        typed(experts.data),
        scales,
        order,
        starts,
        weights,
        *strides,
        0 if scales is None else scales.stride(0),
        EXPERTS=experts.count,
        TILE_EXPERTS=power_of_two(experts.count),
        TOP_K=top_k,
        **tiles,
    )
    return out


@triton.jit
def sum_pairs_kernel(
    out: tl.tensor,
    pairs: tl.tensor,
    shared: tl.tensor,
    token_stride: tl.tensor,
    pair_stride: tl.tensor,
    shared_stride: tl.tensor,
    TOP_K: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inside = columns < WIDTH
    total = tl.zeros((TILE,), tl.float32)
    for pair in tl.static_range(TOP_K):
        total += tl.load(pairs + token * token_stride + pair * pair_stride + columns, inside, 0.0).to(tl.float32)
    if shared is not None:
        total += tl.load(shared + token * shared_stride + columns, inside, 0.0).to(tl.float32)
    tl.store(out + token * WIDTH + columns, total.to(out.dtype.element_ty), inside)


def sum_into(out: Tensor, pairs: Tensor, shared: Tensor | None) -> None:
    tokens, top_k, width = pairs.shape
    strides = *pairs.stride()[:2], 0 if shared is None else shared.stride(0)
    grid = tokens, ceil_div(width, _TILE_WIDTH)
    sum_pairs_kernel[grid](out, pairs, shared, *strides, TOP_K=top_k, WIDTH=width, TILE=_TILE_WIDTH)


@sum_pairs.register("TRITON")
def _sum_pairs(pairs: Tensor, shared: Tensor | None) -> Tensor:
    out = pairs.new_empty((pairs.shape[0], pairs.shape[2]))
    sum_into(out, pairs, shared)
    return out
