"""A mixture of experts: a router, the experts that it picks from, and perhaps one that every token takes."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from clearance_kernels.ops.activation import gated_silu
from clearance_kernels.ops.collective import all_reduce
from clearance_kernels.ops.experts import sum_pairs
from clearance_kernels.ops.gates import sigmoid_gate
from clearance_kernels.ops.routing import Routing, group_pairs, route, widen
from clearance_runtime.formats.dense import DenseWeight
from clearance_runtime.formats.weight import Weight
from clearance_runtime.layers.grouped_linear import EXPERT_NAMES, ExpertSizes, load_experts
from clearance_runtime.layers.linear import Linear, Projection
from clearance_runtime.layers.mlp import GatedMLP
from clearance_runtime.loading.builder import Builder


class Router(Linear):
    """Its weights are always dense: they are few, and a rounding here changes a token's experts."""

    def __init__(
        self, builder: Builder, name: str, sizes: ExpertSizes, routing: Routing, float32: bool = False
    ) -> None:
        """With `float32` it works in that, whatever the model's dtype."""
        self.widens = float32 and builder.dtype != torch.float32
        self.routing = routing
        if float32:
            builder = replace(builder, weight_dtype=torch.float32)
        super().__init__(builder, Projection(name, sizes.count), in_features=sizes.hidden)

    def choose(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's experts, and their weights."""
        return route(self(widen(x) if self.widens else x), self.routing)

    def _load(self, builder: Builder) -> Weight:
        return DenseWeight(super()._load(builder).dequantise())


@dataclass(frozen=True)
class SharedExpert:
    mlp: GatedMLP
    gate: Linear | None = None

    def __call__(self, x: Tensor) -> Tensor:
        """This rank's part of the output: it joins the routed experts' before the ranks exchange anything."""
        partial = self.mlp.partial(x)
        return partial if self.gate is None else sigmoid_gate(partial, self.gate(x))


class MixtureOfExperts:
    def __init__(
        self,
        builder: Builder,
        sizes: ExpertSizes,
        router: Router,
        shared: SharedExpert | None = None,
        weighs_input: bool = False,
        names: tuple[str, str, str] = EXPERT_NAMES,
    ) -> None:
        """The router's weight multiplies an expert's output or, with `weighs_input`, its input."""
        self.gate_up, self.down = load_experts(builder.at("experts"), sizes, names)
        self.count = sizes.count
        self.router, self.shared, self.weighs_input = router, shared, weighs_input
        self.sharded = builder.shard.size > 1

    def __call__(self, x: Tensor) -> Tensor:
        chosen, weights = self.router.choose(x)
        order, starts = group_pairs(chosen, self.count)
        before, after = (weights, None) if self.weighs_input else (None, weights)
        inner = self.gate_up(x[:, None].expand(*chosen.shape, -1), order, starts, before)
        inner = gated_silu(inner.flatten(0, 1)).view(*chosen.shape, -1)
        pairs = self.down(inner, order, starts, after)
        partial = sum_pairs(pairs, self.shared(x) if self.shared else None)
        return all_reduce(partial) if self.sharded else partial
