"""Matrices, stored as the backend likes them."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from clearance_kernels.op import Op, op
from clearance_kernels.ops.fp8 import Block, Fp8Activations, dequantise, rounded


@dataclass(frozen=True)
class Matrix:
    data: Tensor  # the layout belongs to the backend that packed it
    out_features: int
    in_features: int
    dtype: torch.dtype  # of the stored weights: bfloat16, float16 or float32
    bias: Tensor | None = None  # in the activations' dtype


@dataclass(frozen=True, kw_only=True)
class Fp8Matrix(Matrix):
    """`data` is [out, in] bytes on every backend."""

    scales: Tensor
    block: Block
    activations: Fp8Activations | None = None  # None if they keep their precision


@op
def pack(weight: Tensor, bias: Tensor | None = None) -> Matrix:
    """Take over a [out, in] weight, once, at load time."""
    return Matrix(weight.contiguous(), weight.shape[0], weight.shape[1], weight.dtype, bias)


@op
def fp8_linear(x: Tensor, matrix: Fp8Matrix) -> Tensor:
    """The activations are rounded too, if the matrix says how."""
    inputs, weight = rounded(x, matrix.activations), dequantise(matrix.data, matrix.scales, matrix.block)
    bias = None if matrix.bias is None else matrix.bias.to(inputs.dtype)
    return functional.linear(inputs, weight.to(inputs.dtype), bias).to(x.dtype)


class _Linear(Op[[Tensor, Matrix], Tensor]):
    """Hands FP8 matrices to their own operation, so that no version of `linear` knows of them."""

    def __call__(self, x: Tensor, matrix: Matrix) -> Tensor:
        return fp8_linear(x, matrix) if isinstance(matrix, Fp8Matrix) else super().__call__(x, matrix)


@_Linear
def linear(x: Tensor, matrix: Matrix) -> Tensor:
    """[rows, in] to [rows, out]. The weights are widened, so a CPU never needs a half-precision matmul."""
    return functional.linear(x, matrix.data.to(x.dtype), matrix.bias)


@op
def embedding(ids: Tensor, matrix: Matrix, dtype: torch.dtype, first_id: int = 0) -> Tensor:
    """Row `id - first_id` of the matrix for each id, and zeros where it has none (another rank holds that row)."""
    rows = ids - first_id
    held = (rows >= 0) & (rows < matrix.out_features)
    found = matrix.data.index_select(0, rows.clamp(0, matrix.out_features - 1)).to(dtype)
    return torch.where(held[:, None], found, 0.0)
