# mypy: allow-untyped-decorators
"""A linear layer whose weights stay FP8 until they are in registers."""

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.matmul import multiply_tile, tiling
from clearance_kernels.gpu.sizing import ceil_div
from clearance_kernels.ops.linear import Fp8Matrix, fp8_linear


@triton.jit(do_not_specialize=["count"])
def fp8_linear_kernel(
    out: tl.tensor,
    x: tl.tensor,
    weights: tl.tensor,
    scales: tl.tensor,
    bias: tl.tensor,
    x_stride: tl.tensor,
    count: tl.tensor,
    OUT: tl.constexpr,
    IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OUT: tl.constexpr,
    TILE_IN: tl.constexpr,
) -> None:
    rows = tl.program_id(1).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    outputs = tl.program_id(0) * TILE_OUT + tl.arange(0, TILE_OUT)
    inputs, present = x + rows * x_stride, rows < count
    total = multiply_tile(
        inputs, present, weights, scales, outputs, OUT, IN, BLOCK_OUT, BLOCK_IN, TILE_ROWS, TILE_OUT, TILE_IN
    )
    if bias is not None:
        total += tl.load(bias + outputs, outputs < OUT, 0.0).to(tl.float32)[:, None]
    inside = present[None, :] & (outputs < OUT)[:, None]
    tl.store(out + rows[None, :] * OUT + outputs[:, None], total.to(out.dtype.element_ty), inside)


@fp8_linear.register("TRITON")
def _fp8_linear(x: Tensor, matrix: Fp8Matrix) -> Tensor:
    rows = x.shape[0]
    out = x.new_empty((rows, matrix.out_features))
    tiles = tiling(rows, matrix.out_features, matrix.in_features, matrix.block, x.element_size())
    grid = ceil_div(matrix.out_features, tiles["TILE_OUT"]), ceil_div(rows, tiles["TILE_ROWS"])
    fp8_linear_kernel[grid](out, x, matrix.data, matrix.scales, matrix.bias, x.stride(0), rows, **tiles)
    return out
