"""MLPs, whose inner width is split among the ranks."""

from collections.abc import Callable

from torch import Tensor

from clearance_kernels.ops.activation import Activation, activate, gated_silu
from clearance_runtime.layers.linear import Linear, Projection, RowParallelLinear
from clearance_runtime.layers.stacked import stacked
from clearance_runtime.loading.builder import Builder


class GatedMLP:
    def __init__(
        self,
        builder: Builder,
        hidden: int,
        intermediate: int,
        bias: bool = False,
        *,
        gating: Callable[[Tensor], Tensor] = gated_silu,
        stacked_as: str | None = None,
    ) -> None:
        """`stacked_as` names the checkpoint's layer, if one holds both the gate and the up projection."""
        own = builder.shard.split(intermediate)
        gate = Projection("gate_proj", intermediate, own)
        up = Projection("up_proj", intermediate, own)
        inputs = [stacked(stacked_as, gate, up)] if stacked_as else [gate, up]
        self.gate_up = Linear(builder, *inputs, in_features=hidden, bias=bias)
        self.gating = gating
        self.down = RowParallelLinear(builder, Projection("down_proj", hidden), intermediate, own, bias)

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(self.gating(self.gate_up(x)))

    def partial(self, x: Tensor) -> Tensor:
        """This rank's part of the output, before the ranks' are summed."""
        return self.down.multiply(self.gating(self.gate_up(x)))


class PlainMLP:
    def __init__(
        self, builder: Builder, names: tuple[str, str], sizes: tuple[int, int, int], kind: Activation, bias: bool = True
    ) -> None:
        inputs, inner, outputs = sizes
        own = builder.shard.split(inner)
        self.up = Linear(builder, Projection(names[0], inner, own), in_features=inputs, bias=bias)
        self.down = RowParallelLinear(builder, Projection(names[1], outputs), inner, own, bias=bias)
        self.kind = kind

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(activate(self.up(x), self.kind))
