"""Scaling activations by other activations, or by their position."""

import torch
from torch import Tensor
from torch.nn import functional

from clearance_kernels.op import op
from clearance_kernels.ops.norm import rms_norm


@op
def sigmoid_gate(x: Tensor, gate: Tensor) -> Tensor:
    """[rows, width] times the sigmoid of `gate`, which is [rows, width] or [rows, 1]."""
    return (x * gate.float().sigmoid()).to(x.dtype).contiguous()


@op
def gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor, eps: float) -> Tensor:
    """The norm of each head of [rows, heads, width], times the SiLU of `gate`."""
    normed = rms_norm.reference(x.float(), weight, eps)
    return (normed * functional.silu(gate.float())).to(x.dtype).contiguous()


@op
def scale_queries(q: Tensor, positions: Tensor, period: int, strength: float, first: int = 1) -> Tensor:
    """Sharpen attention as the context grows, a step each `period` tokens. `q` is [tokens, heads, head_dim].

    Tokens are counted from `first`.
    """
    steps = torch.div(positions + first, period, rounding_mode="floor").float()
    return (q * (1 + strength * steps.log1p())[:, None, None]).to(q.dtype).contiguous()


temper_queries = scale_queries  # a public name, which programs may import
