"""A linear layer's weights on their way from the checkpoint: cut to a rank's share and fused, FP8 or not."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from clearance_kernels.ops.fp8 import Block, dequantise

logger = logging.getLogger(__name__)

WHOLE = slice(None)


@dataclass(frozen=True)
class Weights:
    values: Tensor  # [out, in]; bytes if there are scales
    scales: Tensor | None = None
    block: Block = (1, 1)

    def select(self, rows: slice | Tensor, columns: slice = WHOLE) -> "Weights":
        """A cut through a block makes the blocks smaller, so that no value changes."""
        values = self.values[rows][:, columns]
        if self.scales is None:
            return Weights(values)
        height = math.gcd(self.block[0], rows.start or 0, values.shape[0]) if isinstance(rows, slice) else 1
        width = math.gcd(self.block[1], columns.start or 0) if self.scales.shape[1] > 1 else values.shape[1]
        row_blocks = torch.arange(self.values.shape[0])[rows][::height] // self.block[0]
        column_blocks = torch.arange(self.values.shape[1])[columns][::width] // self.block[1]
        scales = self.scales[row_blocks][:, column_blocks]
        return Weights(values, scales, (height, width))

    def widened(self) -> Tensor:
        return self.values if self.scales is None else dequantise(self.values, self.scales, self.block)


def fuse(parts: Sequence[Weights]) -> Weights:
    """Selections of the same columns, one under another. They stay FP8 only if all are."""
    if len(parts) == 1:
        return parts[0]
    height = math.gcd(*(part.block[0] for part in parts))
    scales = [p.scales.repeat_interleave(p.block[0] // height, dim=0) for p in parts if p.scales is not None]
    if len(scales) < len(parts):
        if scales:
            logger.warning("%d of %d layers that run as one are FP8, so they are widened", len(scales), len(parts))
        return Weights(torch.cat([part.widened() for part in parts]))
    return Weights(torch.cat([part.values for part in parts]), torch.cat(scales), (height, parts[0].block[1]))
