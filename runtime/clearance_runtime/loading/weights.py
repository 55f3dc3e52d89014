"""A linear layer's weights on their way from the checkpoint: cut to a rank's share and fused, FP8 or not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from clearance_kernels.ops.fp8 import Block, dequantise
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.config import Config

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
        row_ids, column_ids = torch.arange(self.values.shape[0])[rows], torch.arange(self.values.shape[1])[columns]
        height = math.gcd(self.block[0], int(row_ids[0]), len(row_ids)) if isinstance(rows, slice) else 1
        width = math.gcd(self.block[1], int(column_ids[0])) if self.scales.shape[1] > 1 else len(column_ids)
        scales = self.scales[row_ids[::height] // self.block[0]][:, column_ids[::width] // self.block[1]]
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
        return Weights(torch.cat([part.widened() for part in parts]))
    return Weights(torch.cat([part.values for part in parts]), torch.cat(scales), (height, parts[0].block[1]))


@dataclass(frozen=True)
class Fp8Format:
    suffix: str  # added to a weight's name, it gives the name of the scales
    block: Block | None  # None for a scale on each row


def fp8_format(config: Config) -> Fp8Format:
    """How the checkpoint stores FP8. Its scales for activations go unused, since those are not quantised."""
    scheme = Config(config.get("quantization_config") or config.text.get("quantization_config", {}))
    method = scheme.get("quant_method")
    if method == "fp8" and (size := scheme.get("weight_block_size")):
        return Fp8Format("_scale_inv", (size[0], size[1]))
    if method == "fbgemm_fp8":
        return Fp8Format("_scale", None)
    if method == "compressed-tensors":
        groups = [group.get("weights") or {} for group in scheme.get("config_groups", {}).values()]
        if groups and all(group.get("strategy") == "channel" for group in groups):
            return Fp8Format("_scale", None)
        sizes = {tuple(group.get("block_structure") or ()) for group in groups}
        if len(sizes) == 1 and len(size := sizes.pop()) == 2:
            return Fp8Format("_scale", (size[0], size[1]))
    raise StartupError(
        "InvalidModel",
        f"the weights are FP8 with quant_method {method!r}, but only a scale for each row or block is implemented",
    )
