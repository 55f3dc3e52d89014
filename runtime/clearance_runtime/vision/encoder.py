"""Image features, cached by content and copied to where their tokens stand in a step."""

from collections import Counter, OrderedDict

import torch
from torch import Tensor

from clearance.plan import EngineEncoder
from clearance.values import MIB
from clearance_kernels.ops.collective import all_reduce
from clearance_runtime.devices.device import Device
from clearance_runtime.loading.builder import Shard
from clearance_runtime.runner.inputs import InputBuffers
from clearance_runtime.step import ImageItem, Step
from clearance_runtime.vision.graphs import TowerGraphs
from clearance_runtime.vision.packing import pack, share_out
from clearance_runtime.vision.tower import Tower

CACHE_BYTES = 256 * MIB


class EncoderRunner:
    """Every rank gets the same calls, so all their caches hold the same items."""

    def __init__(self, tower: Tower, plan: EngineEncoder, device: Device, shard: Shard) -> None:
        self.sizes, self.plan, self.device = tower.sizes, plan, device
        self.shard = shard if plan.tp_mode == "data" else Shard()
        self.graphs = TowerGraphs(tower, plan, device)
        self.features: OrderedDict[str, Tensor] = OrderedDict()  # least recently used first
        self._rows_placed = 0

    @property
    def reserved_bytes(self) -> int:
        """The cache, and an estimate of the intermediates that the largest graph holds at once."""
        patches = max(self.plan.token_budgets, default=0) * self.graphs.per_token
        width = 8 * self.sizes.hidden + 2 * self.sizes.intermediate
        return CACHE_BYTES + patches * width * self.device.dtype.itemsize

    def encode(self, needed: list[str], new: dict[str, ImageItem]) -> Counter[str]:
        counts: Counter[str] = Counter()
        if new:
            self.features.update(zip(new, self._run(list(new.values()), counts), strict=True))
        for key in needed:
            self.features.move_to_end(key)
        held = sum(features.nbytes for features in self.features.values())
        while held > CACHE_BYTES and len(self.features) > len(needed):
            held -= self.features.popitem(last=False)[1].nbytes
        return counts

    def place(self, step: Step, inputs: InputBuffers) -> None:
        if self._rows_placed:
            inputs.features[: self._rows_placed].zero_()
            inputs.has_features[: self._rows_placed].zero_()
            self._rows_placed = 0
        offsets = step.offsets() if step.images else []
        for place, images in step.images.items():
            first, shift = step.starts[place], offsets[place] - step.starts[place]
            for image in images:
                start, end = max(image.start, first), min(image.start + image.length, first + step.lengths[place])
                rows = slice(start + shift, end + shift)
                inputs.features[rows] = self.features[image.key][start - image.start : end - image.start]
                inputs.has_features[rows].fill_(1)
                self._rows_placed = rows.stop

    def _run(self, items: list[ImageItem], counts: Counter[str]) -> list[Tensor]:
        """Features in the items' order. `counts` covers the work of all ranks."""
        tokens = [len(item.patches) // self.graphs.per_token for item in items]
        size = sum(tokens), self.sizes.feature_width
        joined = torch.zeros(size, dtype=self.device.dtype, device=self.device.where)
        places = joined.split_with_sizes(tokens)
        for rank, share in enumerate(share_out(tokens, self.shard.size)):
            for group in pack(share, self.plan.token_budgets, self.plan.max_items_per_batch):
                sizes = [tokens[index] for index in group.items]
                if group.budget:
                    counts.update(replays=1, padding_tokens=group.budget - sum(sizes))
                else:
                    counts.update(eager=1)
                if rank == self.shard.rank:
                    results = self.graphs.run([items[index] for index in group.items], group.budget)
                    for index, result in zip(group.items, results.split_with_sizes(sizes), strict=True):
                        places[index].copy_(result)
        if self.shard.size > 1:
            joined = all_reduce(joined)  # each item is zeros on every rank but its own
        return [features.clone() for features in joined.split_with_sizes(tokens)]
