"""A matrix with a row for each token: an embedding, an output head, or both when they are tied."""

import torch
from torch import Tensor

from clearance_kernels.ops.collective import all_gather, all_reduce
from clearance_kernels.ops.linear import embedding, linear
from clearance_runtime.loading.builder import Builder, Part


class Vocabulary:
    def __init__(self, builder: Builder, name: str, size: int, hidden: int) -> None:
        self.size, self.dtype = size, builder.dtype
        self.sharded = builder.shard.size > 1
        # Ranks gather equal parts, so the last is padded.
        share = -(-size // builder.shard.size)
        self.first_id = builder.shard.rank * share
        rows = slice(self.first_id, self.first_id + share)
        own = rows if rows.stop <= size else torch.arange(rows.start, rows.stop).clamp(max=size - 1)
        self.matrix = builder.matrix(Part(name, size, own), in_features=hidden)

    def embed(self, ids: Tensor) -> Tensor:
        partial = embedding(ids, self.matrix, self.dtype, self.first_id)
        return all_reduce(partial) if self.sharded else partial

    def logits(self, hidden: Tensor) -> Tensor:
        partial = linear(hidden, self.matrix)
        return all_gather(partial)[:, : self.size] if self.sharded else partial
