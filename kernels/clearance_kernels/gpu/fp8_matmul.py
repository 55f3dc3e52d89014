# mypy: allow-untyped-decorators
"""Products of FP8 weights and FP8 activations, on the tensor cores that GPUs have for them from capability 8.9."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.e4m3 import narrow
from clearance_kernels.gpu.matmul import FEW_ROWS, SOME_ROWS
from clearance_kernels.gpu.sizing import ceil_div, power_of_two, warps_for
from clearance_kernels.ops.fp8 import LARGEST, SMALLEST_PEAK, Block, Fp8Activations

SMALLEST_STEP = 32  # of input features, in one instruction
_LARGEST_STEP = 128  # an H100 sums FP8 products with few bits, so the sums move to float32 after so many
_ROUNDED_AT_ONCE = 2048
_PER_LARGEST, _SMALLEST_PEAK = tl.constexpr(1 / LARGEST), tl.constexpr(SMALLEST_PEAK)


@triton.jit
def round_activations_kernel(
    out: tl.tensor,
    scales: tl.tensor,
    x: tl.tensor,
    token_stride: tl.tensor,
    pair_stride: tl.tensor,
    fixed_scale: tl.tensor,
    ceiling: tl.tensor,
    PAIRS: tl.constexpr,
    IN: tl.constexpr,
    GROUP: tl.constexpr,
    POWER_OF_TWO: tl.constexpr,
    TILE_GROUPS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """The grid is (tokens x PAIRS, tiles of groups)."""
    row = tl.program_id(0).to(tl.int64)
    x += row // PAIRS * token_stride + row % PAIRS * pair_stride
    groups = tl.program_id(1) * TILE_GROUPS + tl.arange(0, TILE_GROUPS)
    starts, places = groups[:, None] * GROUP, tl.arange(0, TILE)[None, :]
    if fixed_scale is None:
        sizes = tl.full((TILE_GROUPS, TILE), _SMALLEST_PEAK, tl.float32)
        for first in range(0, GROUP, TILE):
            features = starts + first + places
            values = tl.load(x + features, (first + places < GROUP) & (features < IN), 0.0)
            sizes = tl.maximum(sizes, tl.abs(values.to(tl.float32)))
        scale = tl.max(sizes, 1)
        if ceiling is not None:
            scale = tl.minimum(scale, ceiling)
        scale *= _PER_LARGEST
        if POWER_OF_TWO:
            scale = ((scale.to(tl.int32, bitcast=True) + 0x7FFFFF) & 0x7F800000).to(tl.float32, bitcast=True)
    else:
        scale = tl.zeros((TILE_GROUPS,), tl.float32) + fixed_scale
    tl.store(scales + row * ((IN + GROUP - 1) // GROUP) + groups, scale, groups * GROUP < IN)

    inverse = tl.div_rn(tl.full((TILE_GROUPS,), 1.0, tl.float32), scale)[:, None]
    for first in range(0, GROUP, TILE):
        features = starts + first + places
        inside = (first + places < GROUP) & (features < IN)
        tl.store(out + row * IN + features, narrow(tl.load(x + features, inside, 0.0).to(tl.float32) * inverse), inside)


def round_activations(x: Tensor, activations: Fp8Activations) -> tuple[Tensor, Tensor]:
    """[tokens, pairs, in] to e4m3, and its scales as [tokens, pairs, groups]."""
    tokens, pairs, features = x.shape
    group = activations.group_in(features)
    groups, tile = ceil_div(features, group), min(power_of_two(group), _ROUNDED_AT_ONCE)
    tile_groups = min(_ROUNDED_AT_ONCE // tile, power_of_two(groups))
    out, scales = x.new_empty(x.shape, dtype=torch.int8), x.new_empty((tokens, pairs, groups), dtype=torch.float32)
    round_activations_kernel[tokens * pairs, ceil_div(groups, tile_groups)](
        *(out, scales, x, x.stride(0), x.stride(1) if pairs > 1 else 0, activations.scale, activations.ceiling),
        PAIRS=pairs,
        IN=features,
        GROUP=group,
        POWER_OF_TWO=activations.power_of_two,
        TILE_GROUPS=tile_groups,
        TILE=tile,
        num_warps=warps_for(tile_groups * tile),
    )
    return out.view(torch.float8_e4m3fn), scales


@triton.jit
def multiply_fp8_tile(
    left: tl.tuple,
    right: tl.tuple,
    first: tl.tensor,
    SPAN: tl.constexpr,
    OUT: tl.constexpr,
    IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    GROUP: tl.constexpr,
    TILE_OUT: tl.constexpr,
    TILE_IN: tl.constexpr,
) -> tl.tensor:
    """As `multiply_tile`, for the grid's tile of outputs and some rows of what `round_activations` made.

    No step of TILE_IN features crosses the edge of a block or a group, so scales multiply its sums.
    """
    weights, weight_scales = left
    x, input_scales, rows, present = right
    first_output = tl.program_id(0) * TILE_OUT
    held = tl.minimum(first_output + tl.arange(0, TILE_OUT), OUT - 1)[:, None]
    weights += held.to(tl.int64) * IN
    scaled_row = first_output if BLOCK_OUT % TILE_OUT == 0 else held  # one scale for the tile saves a product
    weight_scales += scaled_row // BLOCK_OUT * ((IN + BLOCK_IN - 1) // BLOCK_IN)
    input_scales += rows * ((IN + GROUP - 1) // GROUP)
    total = tl.zeros((TILE_OUT, rows.shape[0]), tl.float32)
    for offset in range(0, SPAN, TILE_IN):
        start = first + offset
        features = start + tl.arange(0, TILE_IN)
        inside = features < IN
        inputs = tl.load(x + rows[None, :] * IN + features[:, None], present[None, :] & inside[:, None], 0.0)
        tile = tl.load(weights + features[None, :], inside[None, :], 0.0)
        if BLOCK_IN >= IN and GROUP >= IN:
            total = tl.dot(tile, inputs, total, max_num_imprecise_acc=TILE_IN)
        else:
            scales = tl.load(input_scales + start // GROUP, present, 0.0)[None, :]
            total += tl.dot(tile, inputs) * (scales * tl.load(weight_scales + start // BLOCK_IN))
    if BLOCK_IN >= IN and GROUP >= IN:
        total *= tl.load(input_scales, present, 0.0)[None, :] * tl.load(weight_scales)
    return total


def step_within(in_features: int, block: Block, activations: Fp8Activations) -> int:
    """The most input features that always share their scales."""
    widths = block[1], activations.group_in(in_features)
    return math.gcd(_LARGEST_STEP, *(width for width in widths if width < in_features))


def fp8_tiling(
    rows: int, out_features: int, in_features: int, block: Block, activations: Fp8Activations
) -> dict[str, int]:
    """As `tiling`."""
    if rows <= FEW_ROWS:
        tile_rows, tile_out, warps, stages = 16, 64, 4, 4
    elif rows <= SOME_ROWS:
        tile_rows, tile_out, warps, stages = 64, 64, 4, 4
    else:
        tile_rows, tile_out, warps, stages = 128, 128, 8, 3
    shape = {"OUT": out_features, "IN": in_features, "BLOCK_OUT": block[0], "BLOCK_IN": block[1]}
    tile = {"TILE_ROWS": tile_rows, "TILE_OUT": tile_out, "TILE_IN": step_within(in_features, block, activations)}
    return shape | tile | {"GROUP": activations.group_in(in_features), "num_warps": warps, "num_stages": stages}
