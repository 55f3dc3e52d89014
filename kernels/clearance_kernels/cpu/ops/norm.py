from torch import Tensor

from clearance_kernels.cpu.launch import as_heads, expect_shape, launch, new, strided
from clearance_kernels.ops.norm import add_rms_norm, layer_norm, rms_norm


@rms_norm.register("CPU")
def _rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    rows, width = x.shape[0], x.shape[-1]
    expect_shape("weight", weight, width)
    out = new(*x.shape)
    launch("rms_norm", rows, *as_heads(x), weight, float(eps), x.shape[1:-1].numel(), width, out)
    return out


@add_rms_norm.register("CPU")
def _add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    rows, width = x.shape
    expect_shape("residual", residual, rows, width)
    expect_shape("weight", weight, width)
    out, total = new(rows, width), new(rows, width)
    inputs = *strided(x), *strided(residual), weight, float(eps)
    launch("add_rms_norm", rows, *inputs, width, *strided(out), *strided(total))
    return out, total


@layer_norm.register("CPU")
def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    rows, width = x.shape[0], x.shape[-1]
    expect_shape("weight", weight, width)
    expect_shape("bias", bias, width)
    out = new(*x.shape)
    launch("layer_norm", rows, *as_heads(x), weight, bias, float(eps), x.shape[1:-1].numel(), width, out)
    return out
