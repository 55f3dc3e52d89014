# mypy: allow-untyped-decorators
"""A linear layer with FP8 weights. They are widened in registers, unless the activations are FP8 too."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.e4m3 import HAS_CONVERSION
from clearance_kernels.gpu.fp8_matmul import (
    SMALLEST_STEP,
    fp8_tiling,
    multiply_fp8_tile,
    round_activations,
    step_within,
)
from clearance_kernels.gpu.matmul import SOME_ROWS, count_splits, multiply_tile, tiling, typed
from clearance_kernels.gpu.ops.experts import sum_into
from clearance_kernels.gpu.sizing import capability, ceil_div
from clearance_kernels.ops.fp8 import Block, Fp8Activations, without_fp8_products
from clearance_kernels.ops.linear import Fp8Matrix, fp8_linear


@triton.jit(do_not_specialize=["count"])
def fp8_linear_kernel(
    out: tl.tensor,
    x: tl.tensor,
    input_scales: tl.tensor,
    weights: tl.tensor,
    scales: tl.tensor,
    bias: tl.tensor,
    x_stride: tl.tensor,
    count: tl.tensor,
    SPLITS: tl.constexpr,
    SPAN: tl.constexpr,
    OUT: tl.constexpr,
    IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    GROUP: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OUT: tl.constexpr,
    TILE_IN: tl.constexpr,
) -> None:
    """The grid is (tiles of outputs, tiles of rows, splits of the input features). `out` is [rows, SPLITS, OUT]."""
    rows = tl.program_id(1).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    outputs = tl.program_id(0) * TILE_OUT + tl.arange(0, TILE_OUT)
    split = tl.program_id(2) if SPLITS > 1 else 0
    live, first = rows < count, split * SPAN
    if input_scales is None:
        at = x + rows * x_stride
        total = multiply_tile(
            at, live, weights, scales, outputs, first, SPAN, OUT, IN, BLOCK_OUT, BLOCK_IN, TILE_ROWS, TILE_OUT, TILE_IN
        )
    else:
        left, right = (weights, scales), (x, input_scales, rows, live)
        total = multiply_fp8_tile(left, right, first, SPAN, OUT, IN, BLOCK_OUT, BLOCK_IN, GROUP, TILE_OUT, TILE_IN)
    if bias is not None and split == 0:
        total += tl.load(bias + outputs, outputs < OUT, 0.0).to(tl.float32)[:, None]
    inside = live[None, :] & (outputs < OUT)[:, None]
    tl.store(out + (rows[None, :] * SPLITS + split) * OUT + outputs[:, None], total.to(out.dtype.element_ty), inside)


def _count_splits(programs: int, steps: int, device: torch.device) -> int:
    """Each split takes as many of the `steps`."""
    most = count_splits(programs, steps, device)
    return next(splits for splits in range(most, 0, -1) if steps % splits == 0)


@fp8_linear.register("TRITON")
def _fp8_linear(x: Tensor, matrix: Fp8Matrix) -> Tensor:
    rows, width = x.shape[0], matrix.out_features
    if matrix.activations:
        inputs, input_scales = round_activations(x[:, None], matrix.activations)
        tiles = fp8_tiling(rows, width, matrix.in_features, matrix.block, matrix.activations)
    else:
        inputs, input_scales = x, None
        tiles = tiling(rows, width, matrix.in_features, matrix.block, x.element_size())
    programs = ceil_div(width, tiles["TILE_OUT"])
    steps = ceil_div(matrix.in_features, tiles["TILE_IN"])
    splits = _count_splits(programs, steps, x.device) if rows <= SOME_ROWS else 1
    out = x.new_empty((rows, width))
    partials = out if splits == 1 else x.new_empty((rows, splits, width), dtype=torch.float32)
    fp8_linear_kernel[programs, ceil_div(rows, tiles["TILE_ROWS"]), splits](
        *(partials, inputs, input_scales, typed(matrix.data), matrix.scales, matrix.bias, inputs.stride(0), rows),
        SPLITS=splits,
        SPAN=steps // splits * tiles["TILE_IN"],
        **tiles,
    )
    if splits > 1:
        sum_into(out, partials, None)
    return out


@without_fp8_products.register("TRITON")
def _without_fp8_products(device: torch.device, features: int, block: Block, activations: Fp8Activations) -> str | None:
    if (found := capability(device)) < HAS_CONVERSION:
        return f"FP8 instructions need capability {HAS_CONVERSION / 10}, and this GPU has {found / 10}"
    if step_within(features, block, activations) < SMALLEST_STEP:
        return f"FP8 instructions take {SMALLEST_STEP} features at once, and these scales change within so many"
    return None
