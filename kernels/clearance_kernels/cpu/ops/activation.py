from torch import Tensor

from clearance_kernels.cpu.launch import expect_shape, launch, new, strided
from clearance_kernels.ops.activation import Activation, activate, gated_gelu, gated_silu


def _gated(kernel: str, x: Tensor) -> Tensor:
    rows, width = x.shape[0], x.shape[1] // 2
    expect_shape("x", x, rows, 2 * width)
    out = new(rows, width)
    launch(kernel, rows, *strided(x), width, *strided(out))
    return out


@gated_silu.register("CPU")
def _gated_silu(x: Tensor) -> Tensor:
    return _gated("gated_silu", x)


@gated_gelu.register("CPU")
def _gated_gelu(x: Tensor) -> Tensor:
    return _gated("gated_gelu", x)


@activate.register("CPU")
def _activate(x: Tensor, kind: Activation) -> Tensor:
    rows, width = x.shape
    out = new(rows, width)
    launch(kind, rows, *strided(x), width, *strided(out))
    return out
