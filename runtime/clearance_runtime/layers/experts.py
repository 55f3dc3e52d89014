"""A mixture of experts: a router, the experts that it picks from, and perhaps one that every token takes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from clearance_kernels.ops.activation import gated_silu
from clearance_kernels.ops.collective import all_reduce
from clearance_kernels.ops.experts import grouped_linear, sum_pairs
from clearance_kernels.ops.gates import sigmoid_gate
from clearance_kernels.ops.linear import Matrix, linear, pack
from clearance_kernels.ops.routing import Routing, group_pairs, route, widen
from clearance_runtime.layers.linear import GatedMLP
from clearance_runtime.loading.builder import Builder, Part
from clearance_runtime.loading.experts import ExpertShape, load_experts


class Router:
    def __init__(self, builder: Builder, name: str, shape: ExpertShape, routing: Routing, wide: bool = False) -> None:
        """A `wide` router works in float32, whatever the model's dtype."""
        weight = builder.weights(Part(name, shape.count), shape.hidden).widened()
        self.matrix = pack(builder.keep(weight, torch.float32)) if wide else builder.pack(weight)
        self.widens = wide and builder.dtype != torch.float32
        self.routing = routing

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return route(linear(widen(x) if self.widens else x, self.matrix), self.routing)


@dataclass(frozen=True)
class SharedExpert:
    mlp: GatedMLP
    gate: Matrix | None = None

    def __call__(self, x: Tensor) -> Tensor:
        """This rank's part of the output: it joins the routed experts' before the ranks exchange anything."""
        partial = linear(gated_silu(linear(x, self.mlp.gate_up)), self.mlp.down.matrix)
        return partial if self.gate is None else sigmoid_gate(partial, linear(x, self.gate))


class MixtureOfExperts:
    def __init__(
        self,
        builder: Builder,
        shape: ExpertShape,
        router: Router,
        shared: SharedExpert | None = None,
        weighs_input: bool = False,
    ) -> None:
        """The router's weight multiplies an expert's output or, with `weighs_input`, its input."""
        self.gate_up, self.down = load_experts(builder.at("experts"), shape)
        self.router, self.shared, self.weighs_input = router, shared, weighs_input
        self.sharded = builder.shard.size > 1

    def __call__(self, x: Tensor) -> Tensor:
        chosen, weights = self.router(x)
        order, starts = group_pairs(chosen, self.gate_up.count)
        before, after = (weights, None) if self.weighs_input else (None, weights)
        inner = grouped_linear(x[:, None].expand(*chosen.shape, -1), self.gate_up, order, starts, before)
        inner = gated_silu(inner.flatten(0, 1)).view(*chosen.shape, -1)
        pairs = grouped_linear(inner, self.down, order, starts, after)
        partial = sum_pairs(pairs, self.shared(x) if self.shared else None)
        return all_reduce(partial) if self.sharded else partial
