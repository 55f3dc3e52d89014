"""Folds each text's rows into one vector, over as many steps as the text takes, and runs the layers that follow."""

from collections.abc import Callable
from itertools import compress

import torch
from torch import Tensor
from torch.nn import functional

from clearance.plan import EnginePlan
from clearance_runtime.devices.device import Device
from clearance_runtime.layers.linear import Linear
from clearance_runtime.step import Step

Head = list[tuple[Linear, str]]  # each layer with its activation

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "silu": functional.silu,
}
# What a sum of n rows is divided by.
_DIVISORS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda n: n,
    "mean_sqrt_len_tokens": torch.sqrt,
    "weightedmean": lambda n: n * (n + 1) / 2,
}


class Pooler:
    def __init__(self, plan: EnginePlan, device: Device, head: Head) -> None:
        assert plan.pooling and plan.pooling.modes
        self._modes, self._device, self._head = plan.pooling.modes, device, head
        # By row of state: what its text has come to so far.
        self._folded: dict[str, Tensor] = {}
        self._rows = plan.max_num_seqs

    def pool(self, hidden: Tensor, positions: Tensor, step: Step) -> Tensor | None:
        """In float32, for each text that ends in this step."""
        count = len(step.tokens)
        self._folded = self._folded or {
            mode: hidden.new_zeros((self._rows, hidden.shape[1]), dtype=torch.float32) for mode in self._modes
        }
        for mode, folded in self._folded.items():
            self._fold(mode, folded, hidden[:count], positions[:count], step)
        if not any(step.num_logits):
            return None
        rows = self._indices(list(compress(step.rows, step.num_logits)))
        ends = [start + length for start, length in zip(step.starts, step.lengths, strict=True)]
        lengths = self._indices(list(compress(ends, step.num_logits))).float()[:, None]
        parts = (self._folded[mode][rows] / _DIVISORS.get(mode, torch.ones_like)(lengths) for mode in self._modes)
        x = torch.cat(list(parts), dim=1)
        for layer, activation in self._head:
            # In float64, since torch's last bit depends on where in the tensor a value lies.
            x = _ACTIVATIONS[activation](layer(x.to(self._device.dtype)).double())
        return x.float()

    def _fold(self, mode: str, folded: Tensor, hidden: Tensor, positions: Tensor, step: Step) -> None:
        """On a CPU rows are added one by one, in order, so a sum is the same however its text was cut."""
        rows, offsets, begins = self._indices(step.rows), step.offsets(), [start == 0 for start in step.starts]
        if mode == "lasttoken":
            folded[rows] = hidden[self._indices(offsets[1:]) - 1].float()
            return
        begun = self._indices(list(compress(step.rows, begins)))
        if mode == "cls":
            folded[begun] = hidden[self._indices(list(compress(offsets, begins)))].float()
            return
        owners = rows.repeat_interleave(self._indices(step.lengths), output_size=len(hidden))
        folded.index_fill_(0, begun, -torch.inf if mode == "max" else 0)
        if mode == "max":
            folded.scatter_reduce_(0, owners[:, None].expand_as(hidden), hidden.float(), "amax")
        else:
            weighted = hidden.float() * (positions[:, None] + 1) if mode == "weightedmean" else hidden.float()
            folded.index_add_(0, owners, weighted)

    def _indices(self, values: list[int]) -> Tensor:
        return self._device.indices(values).long()
