# mypy: allow-untyped-decorators
"""The gated activations, each in one pass."""

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.sizing import ceil_div, warps_for
from clearance_kernels.ops.activation import gated_gelu, gated_silu

_TILE = 1024


@triton.jit
def gated_kernel(
    out: tl.tensor, x: tl.tensor, x_row_stride: tl.tensor, WIDTH: tl.constexpr, TILE: tl.constexpr, GELU: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inside = columns < WIDTH
    gate = tl.load(x + row * x_row_stride + columns, inside, 0.0).to(tl.float32)
    up = tl.load(x + row * x_row_stride + WIDTH + columns, inside, 0.0).to(tl.float32)
    # Both are the gate times a sigmoid, since (1 + tanh(u)) / 2 is the sigmoid of 2u.
    logit = 1.5957691216 * (gate + 0.044715 * gate * gate * gate) if GELU else gate
    activated = gate / (1.0 + tl.exp(-logit)) * up
    tl.store(out + row * WIDTH + columns, activated.to(out.dtype.element_ty), inside)


def _gated(x: Tensor, gelu: bool) -> Tensor:
    rows, width = x.shape[0], x.shape[1] // 2
    out = x.new_empty((rows, width))
    gated_kernel[rows, ceil_div(width, _TILE)](
        out, x, x.stride(0), WIDTH=width, TILE=_TILE, GELU=gelu, num_warps=warps_for(_TILE)
    )
    return out


@gated_silu.register("TRITON")
def _gated_silu(x: Tensor) -> Tensor:
    return _gated(x, gelu=False)


@gated_gelu.register("TRITON")
def _gated_gelu(x: Tensor) -> Tensor:
    return _gated(x, gelu=True)
