from torch import Tensor

from clearance_kernels.cpu.launch import expect_shape, launch, new, strided
from clearance_kernels.ops.activation import Activation, activate, gated_silu


@gated_silu.register("CPU")
def _gated_silu(x: Tensor) -> Tensor:
    rows, width = x.shape[0], x.shape[1] // 2
    expect_shape("x", x, rows, 2 * width)
    out = new(rows, width)
    launch("gated_silu", rows, *strided(x), width, *strided(out))
    return out


@activate.register("CPU")
def _activate(x: Tensor, kind: Activation) -> Tensor:
    rows, width = x.shape
    out = new(rows, width)
    launch(kind, rows, *strided(x), width, *strided(out))
    return out
