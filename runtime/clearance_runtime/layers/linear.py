"""Linear layers under tensor parallelism."""

from torch import Tensor

from clearance_kernels.ops.activation import Activation, activate, gated_silu
from clearance_kernels.ops.collective import all_reduce
from clearance_kernels.ops.linear import linear
from clearance_runtime.loading.builder import Builder, Part


class RowParallelLinear:
    """Each rank multiplies its `columns` of the input, and the ranks' results are summed."""

    def __init__(self, builder: Builder, part: Part, in_features: int, columns: slice, bias: bool = False) -> None:
        own_bias = bias and builder.shard.rank == 0  # the sum must hold it once
        self.matrix = builder.matrix(part, in_features=in_features, columns=columns, bias=own_bias)
        self.sharded = builder.shard.size > 1

    def __call__(self, x: Tensor) -> Tensor:
        partial = linear(x, self.matrix)
        return all_reduce(partial) if self.sharded else partial


class GatedMLP:
    def __init__(self, builder: Builder, hidden: int, intermediate: int, bias: bool = False) -> None:
        own = builder.shard.split(intermediate)
        gate, up = Part("gate_proj", intermediate, own), Part("up_proj", intermediate, own)
        self.gate_up = builder.matrix(gate, up, in_features=hidden, bias=bias)
        self.down = RowParallelLinear(builder, Part("down_proj", hidden), intermediate, own, bias)

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(gated_silu(linear(x, self.gate_up)))


class PlainMLP:
    def __init__(
        self, builder: Builder, names: tuple[str, str], sizes: tuple[int, int, int], kind: Activation, bias: bool = True
    ) -> None:
        inputs, inner, outputs = sizes
        own = builder.shard.split(inner)
        self.up = builder.matrix(Part(names[0], inner, own), in_features=inputs, bias=bias)
        self.down = RowParallelLinear(builder, Part(names[1], outputs), inner, own, bias=bias)
        self.kind = kind

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(activate(linear(x, self.up), self.kind))
