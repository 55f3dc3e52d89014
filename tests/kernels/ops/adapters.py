"""Slots filled at awkward sizes, and what they should add, worked out from the plain matrices."""

from dataclasses import dataclass

import torch

from clearance_kernels.ops.lora import Lora, SlotRows

WIDTHS = (70, 5, 64)
RANKS = ((18, 3, 0), (0, 0, 0), (1, 16, 7))  # by slot, then by part
SLOTS = (3, 0, 1, 1, 2, 3, 1, 0, *[1] * 15, 3)


@dataclass
class Filled:
    lora: Lora
    matrices: dict  # the whole update of each slot, [out, in]

    def expected(self, y, x, slots):
        updates = [self.matrices[slot] @ row.double().cpu() for slot, row in zip(slots, x, strict=True)]
        return (y.double().cpu() + torch.stack(updates)).to(y.device, y.dtype)


def filled(in_features, dtype, widths=WIDTHS, device="cpu"):
    lora = Lora.empty(len(RANKS), 18, in_features, widths, dtype, torch.device(device))
    matrices = {0: torch.zeros(sum(widths), in_features, dtype=torch.float64)}
    for slot, ranks in enumerate(RANKS, 1):
        lora.fill(slot, 0, torch.ones(18, in_features), torch.ones(widths[0], 18), 9.0)  # an earlier adapter
        lora.clear(slot)
        parts = []
        for part, (rank, width) in enumerate(zip(ranks, widths, strict=False)):
            a, b = (torch.randn(rank, in_features) * in_features**-0.5).to(dtype), torch.randn(width, rank).to(dtype)
            scale = (slot + part) / 16
            if rank:
                lora.fill(slot, part, a, b, scale)
            parts.append(scale * b.double() @ a.double())
        matrices[slot] = torch.cat(parts)
    return Filled(lora, matrices)


def rows_in(slots, device="cpu"):
    return SlotRows.of(torch.tensor(slots, dtype=torch.int32, device=device), len(RANKS))


def one_hot(ids, first_id, width):
    return (ids[:, None].cpu() - first_id == torch.arange(width)).float()
