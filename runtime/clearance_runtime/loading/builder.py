"""What a model's constructor asks for: the checkpoint's tensors, its rank's share of them, and its caches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from clearance.engines.native.config import Config
from clearance.engines.native.weight_format import WeightFormat
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.caches import Caches
from clearance_runtime.loading.checkpoint import Checkpoint, RandomCheckpoint


@dataclass(frozen=True)
class Shard:
    rank: int = 0
    size: int = 1

    def count(self, total: int, what: str) -> int:
        """How many of `total` each rank gets. Fewer than there are ranks, as KV heads may be, are repeated."""
        if max(total, self.size) % min(total, self.size):
            raise StartupError("PlanDenied", f"{total} {what} cannot be split among {self.size} ranks")
        return max(total // self.size, 1)

    def require_even(self, total: int, what: str) -> None:
        """Admission denies this first, unless its rule is waived."""
        if total % self.size:
            raise StartupError("PlanDenied", f"{total} {what} cannot be split among {self.size} ranks")

    def heads(self, total: int, width: int) -> slice:
        """This rank's rows of `total` heads, each `width` rows."""
        first = self.rank * total // self.size
        return slice(first * width, (first + self.count(total, "heads")) * width)

    def split(self, total: int) -> slice:
        """This rank's rows, where any split will do."""
        return slice(self.rank * total // self.size, (self.rank + 1) * total // self.size)


@dataclass(frozen=True)
class Builder:
    checkpoint: Checkpoint
    config: Config  # the whole of config.json
    weight_format: WeightFormat | None  # None for dense weights
    weight_dtype: torch.dtype  # of dense weights
    dtype: torch.dtype  # of activations
    device: torch.device
    caches: Caches
    shard: Shard = Shard()
    prefix: str = ""
    max_model_len: int | None = None  # no request will be longer

    @property
    def is_random(self) -> bool:
        return isinstance(self.checkpoint, RandomCheckpoint)

    def at(self, name: str) -> "Builder":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def as_stored(self) -> "Builder":
        """For layers that are never quantised on load."""
        return replace(self, weight_format=None) if self.weight_format and self.weight_format.on_load else self

    def at_first(self, *names: str, holding: str) -> "Builder":
        """The first of several prefixes that holds a layer, as checkpoints of one architecture differ in them."""
        found = [self.at(name) if name else self for name in names]
        return next((builder for builder in found if builder.has_layer(holding)), found[0])

    def has(self, name: str) -> bool:
        return self.shape(name) is not None

    def has_layer(self, layer: str) -> bool:
        """Under whatever names its format gives its tensors."""
        start = f"{self.prefix}{layer}."
        return any(name.startswith(start) for name in self.checkpoint.shapes)

    def shape(self, name: str) -> tuple[int, ...] | None:
        return self.checkpoint.shapes.get(self.prefix + name)

    def read(self, name: str, *shape: int) -> Tensor:
        return self.checkpoint.read(self.prefix + name, shape)

    def keep(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """A copy on the device that no longer needs the file, by default in the activations' dtype."""
        return tensor.to(self.device, dtype or self.dtype, copy=True, memory_format=torch.contiguous_format)

    def keep_stacked(self, tensors: Iterator[Tensor], count: int, dtype: torch.dtype) -> Tensor:
        """The same for `count` tensors of one shape, which are taken one at a time."""
        for index, tensor in enumerate(tensors):
            if index == 0:
                stack = torch.empty((count, *tensor.shape), dtype=dtype, device=self.device)
            stack[index].copy_(tensor)
        return stack

    def vector(self, name: str, size: int) -> Tensor:
        return self.keep(self.read(name, size))
