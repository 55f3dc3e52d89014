"""Moving and adding rows of [rows, width] activations."""

import torch
from torch import Tensor

from clearance_kernels.op import op


@op
def gather_rows(x: Tensor, rows: Tensor) -> Tensor:
    return x.index_select(0, rows)


@op
def replace_rows(x: Tensor, values: Tensor, replaced: Tensor) -> Tensor:
    """Row i of `values` where `replaced[i]` is not 0, and row i of `x` elsewhere."""
    return torch.where(replaced[:, None] != 0, values, x)


@op
def add(x: Tensor, y: Tensor) -> Tensor:
    return (x + y).contiguous()


@op
def times(x: Tensor, factor: float) -> Tensor:
    return (x * factor).contiguous()


@op
def concat(x: Tensor, y: Tensor) -> Tensor:
    """Side by side."""
    return torch.cat((x, y), dim=-1)
