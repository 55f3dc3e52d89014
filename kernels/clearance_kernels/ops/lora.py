"""Low-rank updates to a layer's output, from a different adapter for each row.

Adapters lie in slots, numbered from 1. A row in slot 0 belongs to the base model, and keeps its bits.
A version of these operations may write its result over `y`, so the caller gives that up.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from clearance_kernels.op import op
from clearance_kernels.ops.routing import group_pairs

BLOCK = 64  # columns of the output whose weights lie together
IN_MULTIPLE = 16  # the widest vector of the C kernels


@dataclass(frozen=True)
class Lora:
    """One layer's slots. A part is one of the fused projections, whose outputs lie side by side."""

    down: Tensor  # [slots, parts, max rank, in_features and then zeros]: each A
    up: Tensor  # [slots, blocks, max rank, BLOCK]: each B, transposed. A part starts a new block
    ranks: Tensor  # [slots, parts]; 0 where the adapter leaves the part alone
    scales: Tensor  # [slots, parts], float32
    blocks: Tensor  # [blocks, 3]: the part, the first column of the output, and how many columns
    in_features: int
    widths: tuple[int, ...]  # of each part

    @classmethod
    def empty(
        cls, slots: int, rank: int, in_features: int, widths: tuple[int, ...], dtype: torch.dtype, device: torch.device
    ) -> Self:
        blocks = [
            (part, first + column, min(width - column, BLOCK))
            for part, (first, width) in enumerate(zip(accumulate(widths, initial=0), widths, strict=False))
            for column in range(0, width, BLOCK)
        ]
        depth = in_features + -in_features % IN_MULTIPLE
        return cls(
            down=torch.zeros((slots, len(widths), rank, depth), dtype=dtype, device=device),
            up=torch.zeros((slots, len(blocks), rank, BLOCK), dtype=dtype, device=device),
            ranks=torch.zeros((slots, len(widths)), dtype=torch.int32, device=device),
            scales=torch.zeros((slots, len(widths)), dtype=torch.float32, device=device),
            blocks=torch.tensor(blocks, dtype=torch.int32, device=device),
            in_features=in_features,
            widths=widths,
        )

    def clear(self, slot: int) -> None:
        for tensor in (self.down, self.up, self.ranks, self.scales):
            tensor[slot - 1].zero_()

    def fill(self, slot: int, part: int, a: Tensor, b: Tensor, scale: float) -> None:
        """Put `scale * b @ a` in a part that is clear. `a` is [rank, in_features], and `b` is [width, rank]."""
        rank = len(a)
        self.down[slot - 1, part, :rank, : self.in_features].copy_(a)
        by_block = functional.pad(b, (0, 0, 0, -len(b) % BLOCK)).unflatten(0, (-1, BLOCK)).mT
        self.up[slot - 1, self.blocks_of(part), :rank].copy_(by_block)
        self.ranks[slot - 1, part].fill_(rank)
        self.scales[slot - 1, part].fill_(scale)

    def blocks_of(self, part: int) -> slice:
        counts = [-(-width // BLOCK) for width in self.widths[: part + 1]]
        return slice(sum(counts[:-1]), sum(counts))


class SlotRows(NamedTuple):
    """Which rows each slot has. All the layers of a step share it, as the last arguments of their operations."""

    slots: Tensor  # [rows]
    order: Tensor  # the rows, sorted by slot
    starts: Tensor  # [slots + 2]: where each slot's rows begin in `order`, from slot 0 on

    @classmethod
    def of(cls, slots: Tensor, count: int) -> Self:
        return cls(slots, *group_pairs(slots[:, None], count + 1))


@op
def add_lora(y: Tensor, x: Tensor, lora: Lora, slots: Tensor, order: Tensor, starts: Tensor) -> Tensor:
    """`y + scale * x @ A.T @ B.T` in each part, with the matrices of the row's slot."""
    down = lora.down[..., : lora.in_features]
    return _add_widened(y, torch.einsum("ti,spri->sptr", x.float(), down.float()), lora, slots)


@op
def add_lora_embedding(
    y: Tensor, ids: Tensor, first_id: int, lora: Lora, slots: Tensor, order: Tensor, starts: Tensor
) -> Tensor:
    """The same for an `x` that is 1 in column `id - first_id`, if it has one, and 0 elsewhere. There is one part."""
    columns = ids - first_id
    held = (columns >= 0) & (columns < lora.in_features)
    narrow = lora.down.index_select(-1, columns.clamp(0, lora.in_features - 1)).float()
    return _add_widened(y, torch.where(held, narrow, 0.0).mT, lora, slots)


def _add_widened(y: Tensor, narrow: Tensor, lora: Lora, slots: Tensor) -> Tensor:
    """`narrow` is [slots, parts, rows, max rank]: no shape may depend on which rows a slot has."""
    result = y
    for index, (own, up, scales) in enumerate(zip(narrow, lora.up, lora.scales, strict=True)):
        updates = [
            scales[part] * own[part] @ up[lora.blocks_of(part)].transpose(0, 1).flatten(1)[:, :width].float()
            for part, width in enumerate(lora.widths)
        ]
        result = torch.where(slots[:, None] == index + 1, (y + torch.cat(updates, dim=1)).to(y.dtype), result)
    return result
