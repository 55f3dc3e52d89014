"""Activation functions on [rows, width]."""

from typing import Literal

from torch import Tensor
from torch.nn import functional

from clearance_kernels.op import op

Activation = Literal["relu", "gelu", "gelu_tanh"]


@op
def gated_silu(x: Tensor) -> Tensor:
    """The SiLU of each row's first half, times its second half."""
    gate, up = x.chunk(2, dim=-1)
    return functional.silu(gate) * up


@op
def gated_gelu(x: Tensor) -> Tensor:
    """The same with GELU, in its tanh form."""
    gate, up = x.chunk(2, dim=-1)
    return functional.gelu(gate, approximate="tanh") * up


@op
def activate(x: Tensor, kind: Activation) -> Tensor:
    if kind == "relu":
        return functional.relu(x).contiguous()
    return functional.gelu(x, approximate="tanh" if kind == "gelu_tanh" else "none").contiguous()
