"""The linear layers of all a layer's experts. Every rank holds a slice of each, so that routing needs no exchange."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from torch import Tensor

from clearance_runtime.errors import StartupError
from clearance_runtime.formats.loading import fuse, usable, weight_class
from clearance_runtime.formats.weight import WHOLE, Weight
from clearance_runtime.layers.linear import Projection
from clearance_runtime.loading.builder import Builder

EXPERT_NAMES = ("gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class ExpertSizes:
    count: int
    hidden: int
    inner: int


class GroupedLinear:
    """The same projection of every expert, multiplied in one call."""

    def __init__(self, builder: Builder, name: str, experts: Iterator[Weight], count: int) -> None:
        self.name = builder.prefix + name
        experts = (usable(expert, "experts") for expert in experts)
        first = next(experts)
        self.format = type(first)
        self.multiply = self.format.pack_experts(builder, self._alike(chain([first], experts)), count)

    def __call__(self, x: Tensor, order: Tensor, starts: Tensor, weights: Tensor | None) -> Tensor:
        return self.multiply(x, order, starts, weights)

    def _alike(self, experts: Iterator[Weight]) -> Iterator[Weight]:
        for expert in experts:
            if type(expert) is not self.format:
                message = f"the experts of {self.name} differ in format, which is not implemented"
                raise StartupError("InvalidModel", message)
            yield expert


def load_experts(
    builder: Builder, sizes: ExpertSizes, names: tuple[str, str, str] = EXPERT_NAMES
) -> tuple[GroupedLinear, GroupedLinear]:
    """The fused gate and up projections, and the down projections, from a tensor for each expert or one for all."""
    own = builder.shard.split(sizes.inner)
    if builder.has("gate_up_proj"):
        own_up = slice(sizes.inner + own.start, sizes.inner + own.stop)
        whole_gate_up, whole_down = _load_stacked(builder, sizes)
        gate_up = (fuse([weight.shard(own, WHOLE), weight.shard(own_up, WHOLE)]) for weight in whole_gate_up)
        down = (weight.shard(WHOLE, own) for weight in whole_down)
    else:
        experts = [builder.at(str(index)) for index in range(sizes.count)]
        inputs = Projection(names[0], sizes.inner, own), Projection(names[1], sizes.inner, own)
        output = Projection(names[2], sizes.hidden)
        gate_up = (fuse([each.load(expert, sizes.hidden) for each in inputs]) for expert in experts)
        down = (output.load(expert, sizes.inner, own) for expert in experts)
    return (
        GroupedLinear(builder, "gate_up_proj", gate_up, sizes.count),
        GroupedLinear(builder, "down_proj", down, sizes.count),
    )


def _load_stacked(builder: Builder, sizes: ExpertSizes) -> Iterator[list[Weight]]:
    """Llama 4 and Qwen3-VL are published as [experts, in, out]. Both projections cannot be square, so shapes tell."""
    count = sizes.count
    matrices = {"gate_up_proj": (2 * sizes.inner, sizes.hidden), "down_proj": (sizes.hidden, sizes.inner)}
    transposed = all(builder.shape(name) == (count, columns, rows) for name, (rows, columns) in matrices.items())
    for name, (rows, columns) in matrices.items():
        shape = (count, columns, rows) if transposed else (count, rows, columns)
        yield weight_class(builder).load_stacked(builder, name, shape, transposed)
