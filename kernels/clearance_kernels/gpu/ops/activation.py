# mypy: allow-untyped-decorators
"""The gated activation, in one pass."""

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.sizing import ceil_div, warps_for
from clearance_kernels.ops.activation import gated_silu

_TILE = 1024


@triton.jit
def gated_silu_kernel(
    out: tl.tensor, x: tl.tensor, x_row_stride: tl.tensor, WIDTH: tl.constexpr, TILE: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inside = columns < WIDTH
    gate = tl.load(x + row * x_row_stride + columns, inside, 0.0).to(tl.float32)
    up = tl.load(x + row * x_row_stride + WIDTH + columns, inside, 0.0).to(tl.float32)
    activated = gate / (1.0 + tl.exp(-gate)) * up
    tl.store(out + row * WIDTH + columns, activated.to(out.dtype.element_ty), inside)


@gated_silu.register("TRITON")
def _gated_silu(x: Tensor) -> Tensor:
    rows, width = x.shape[0], x.shape[1] // 2
    out = x.new_empty((rows, width))
    gated_silu_kernel[rows, ceil_div(width, _TILE)](
        out, x, x.stride(0), WIDTH=width, TILE=_TILE, num_warps=warps_for(_TILE)
    )
    return out
