"""The matrices of a layer's experts, multiplied in one call."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from clearance_kernels.op import op
from clearance_kernels.ops.fp8 import Block, Fp8Activations, dequantise, rounded


@dataclass(frozen=True)
class Experts:
    data: Tensor  # the layout belongs to the backend that packed it; FP8 is always [experts, out, in] bytes
    count: int
    out_features: int
    in_features: int
    dtype: torch.dtype
    scales: Tensor | None = None  # for FP8: [experts, row blocks, column blocks]
    block: Block = (1, 1)
    activations: Fp8Activations | None = None  # None if they keep their precision


@op
def pack_experts(weights: Tensor) -> Experts:
    """Take over [experts, out, in] weights, once, at load time."""
    count, out_features, in_features = weights.shape
    return Experts(weights.contiguous(), count, out_features, in_features, weights.dtype)


@op
def grouped_linear(x: Tensor, experts: Experts, order: Tensor, starts: Tensor, weights: Tensor | None) -> Tensor:
    """[tokens, top_k, in] to [tokens, top_k, out]: each pair through its expert, times its weight if there are any.

    `order` and `starts` are from `group_pairs`. Where a token's pairs have one input, `x` is an expanded view.
    """
    places = order.argsort().view(*x.shape[:2], 1)
    inputs = rounded(x, experts.activations)
    out = inputs.new_zeros((*x.shape[:2], experts.out_features))
    # Every expert takes every pair: which pairs are its own is not known without reading them on the host.
    for index, matrix in enumerate(experts.data):
        if experts.scales is not None:
            matrix = dequantise(matrix, experts.scales[index], experts.block)
        own = (places >= starts[index]) & (places < starts[index + 1])
        out = torch.where(own, functional.linear(inputs, matrix.to(inputs.dtype)), out)
    return (out if weights is None else out * weights[:, :, None]).to(x.dtype)


@op
def sum_pairs(pairs: Tensor, shared: Tensor | None) -> Tensor:
    """[tokens, top_k, width] to [tokens, width], plus the shared expert's output if there is one."""
    total = pairs.float().sum(1)
    return (total if shared is None else total + shared).to(pairs.dtype)
