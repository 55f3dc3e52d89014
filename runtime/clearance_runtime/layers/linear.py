"""Linear layers, named as in the checkpoint. Whatever format their weights have stays behind them."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from clearance_kernels.ops.collective import all_reduce
from clearance_runtime.formats.loading import fuse, usable, weight_class
from clearance_runtime.formats.weight import WHOLE, Multiply, Rows, Weight
from clearance_runtime.loading.builder import Builder


@dataclass(frozen=True)
class Projection:
    """The checkpoint's linear layer `name`, of `out_features` rows, of which this rank keeps `rows`."""

    name: str
    out_features: int
    rows: Rows = field(default_factory=lambda: WHOLE)

    @property
    def own_features(self) -> int:
        if isinstance(self.rows, slice):
            return len(range(self.out_features)[self.rows])
        return len(self.rows)

    def load(self, builder: Builder, in_features: int, columns: slice = WHOLE) -> Weight:
        whole = weight_class(builder).load(builder, self.name, (self.out_features, in_features))
        return whole.shard(self.rows, columns)


class Linear:
    """One or more projections of the same input, fused. Their outputs lie side by side, in order.

    This rank multiplies its `columns` of the `in_features`. `multiply` is all that a call runs on the rank, so an
    adapter can wrap it.
    """

    format: type[Weight]
    multiply: Multiply

    def __init__(
        self, builder: Builder, *projections: Projection, in_features: int, columns: slice = WHOLE, bias: bool = False
    ) -> None:
        self.projections = tuple(replace(each, name=builder.prefix + each.name) for each in projections)
        self.in_features, self.columns = in_features, columns
        self.out_features = sum(each.own_features for each in projections)
        root = replace(builder, prefix="")
        self._pack(root, self._load(root), self._load_bias(root) if bias else None)

    def __call__(self, x: Tensor) -> Tensor:
        return self.multiply(x)

    def _load(self, builder: Builder) -> Weight:
        return fuse([each.load(builder, self.in_features, self.columns) for each in self.projections])

    def _load_bias(self, builder: Builder) -> Tensor:
        biases = [builder.read(f"{each.name}.bias", each.out_features)[each.rows] for each in self.projections]
        return builder.keep(torch.cat(biases))

    def _pack(self, builder: Builder, weight: Weight, bias: Tensor | None) -> None:
        weight = usable(weight, "linear")
        self.format = type(weight)
        self.multiply = weight.pack(builder, bias)


class RowParallelLinear(Linear):
    """Each rank multiplies its `columns` of the input, and the ranks' results are summed."""

    def __init__(
        self, builder: Builder, projection: Projection, in_features: int, columns: slice, bias: bool = False
    ) -> None:
        own_bias = bias and builder.shard.rank == 0  # the sum must hold it once
        super().__init__(builder, projection, in_features=in_features, columns=columns, bias=own_bias)
        self.sharded = builder.shard.size > 1

    def __call__(self, x: Tensor) -> Tensor:
        partial = self.multiply(x)
        return all_reduce(partial) if self.sharded else partial


class EmbeddingTable(Linear):
    """A matrix whose rows can also be looked up."""

    def _pack(self, builder: Builder, weight: Weight, bias: Tensor | None) -> None:
        weight = usable(weight, "embedding")
        self.format = type(weight)
        self.look_up, self.multiply = weight.pack_embedding(builder)
