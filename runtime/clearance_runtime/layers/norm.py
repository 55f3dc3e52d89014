"""Normalisation layers."""

from dataclasses import dataclass

import torch
from torch import Tensor

from clearance_kernels.ops.norm import add_rms_norm, layer_norm, rms_norm
from clearance_runtime.loading.builder import Builder


@dataclass(frozen=True)
class RMSNorm:
    weight: Tensor
    eps: float

    @classmethod
    def load(cls, builder: Builder, name: str, size: int, eps: float) -> "RMSNorm":
        return cls(builder.vector(f"{name}.weight", size), eps)

    @classmethod
    def load_centred(cls, builder: Builder, name: str, size: int, eps: float) -> "RMSNorm":
        """The checkpoint holds each weight less 1. In bfloat16 the sum would lose most of its digits."""
        return cls(builder.keep(builder.read(f"{name}.weight", size).float() + 1, torch.float32), eps)

    def __call__(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, self.eps)

    def add(self, x: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        """The norm of `x + residual`, and that sum."""
        if residual is None:
            return self(x), x
        return add_rms_norm(x, residual, self.weight, self.eps)


class LayerNorm:
    def __init__(self, builder: Builder, name: str, size: int, eps: float) -> None:
        self.weight = builder.vector(f"{name}.weight", size)
        self.bias = builder.vector(f"{name}.bias", size)
        self.eps = eps

    def __call__(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight, self.bias, self.eps)
