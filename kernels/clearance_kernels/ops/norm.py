"""Normalisation over the last dimension. Weights have the activations' dtype."""

import torch
from torch import Tensor
from torch.nn import functional

from clearance_kernels.op import op


@op
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """For [rows, width], or for each head of [rows, heads, width]."""
    wide = x.float()
    normed = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    return (normed.to(x.dtype) * weight).to(x.dtype).contiguous()


@op
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """The norm of `x + residual`, and that sum."""
    total = (x + residual).contiguous()
    return rms_norm.reference(total, weight, eps), total


@op
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)
