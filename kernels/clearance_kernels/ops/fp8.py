"""FP8 weights: e4m3 values, kept as bytes, with a float32 scale for each block of rows and columns."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from clearance_kernels.op import op

Block = tuple[int, int]  # the rows and columns that share a scale
LARGEST = torch.finfo(torch.float8_e4m3fn).max
SMALLEST_PEAK = 1e-10  # so that a group of zeros has a scale


@dataclass(frozen=True)
class Fp8Activations:
    """How a product rounds its inputs to e4m3. Unless `scale` is fixed, each group's peak becomes the largest value."""

    group: int | None = None  # the features of a row that share a scale; None for all
    scale: float | None = None
    ceiling: float | None = None  # on a peak: what lies above it saturates
    power_of_two: bool = False  # scales are rounded up to one

    def group_in(self, features: int) -> int:
        return min(self.group or features, features)


def dequantise(data: Tensor, scales: Tensor, block: Block) -> Tensor:
    """[out, in] bytes as float32. Blocks at the far edges may be cut short."""
    rows, columns = data.shape
    by_row = scales.repeat_interleave(block[0], dim=0)[:rows]
    spread = by_row.repeat_interleave(block[1], dim=1)[:, :columns]
    return data.view(torch.float8_e4m3fn).float() * spread


def rounded(x: Tensor, activations: Fp8Activations | None) -> Tensor:
    """What a product takes for `x`: in float32 if it is rounded, since a value times its scale needs the bits."""
    if activations is None:
        return x
    features = x.shape[-1]
    group = activations.group_in(features)
    groups = functional.pad(x.float(), (0, -features % group)).unflatten(-1, (-1, group))
    scales = groups.abs().amax(-1, keepdim=True).clamp(SMALLEST_PEAK, activations.ceiling) * (1 / LARGEST)
    if activations.scale is not None:
        scales.fill_(activations.scale)
    elif activations.power_of_two:
        scales = scales.double().log2().ceil().exp2().float()
    values = (groups * scales.reciprocal()).clamp(-LARGEST, LARGEST).to(torch.float8_e4m3fn)
    rounded: Tensor = (values.float() * scales).flatten(-2)[..., :features]
    return rounded


@op
def without_fp8_products(device: torch.device, features: int, block: Block, activations: Fp8Activations) -> str | None:
    """Why rounding the inputs of such a matrix would only lose precision, or None if FP8 instructions can take it."""
    return "only the TRITON backend multiplies in FP8"
