import torch
from torch import Tensor

from clearance_kernels.cpu.launch import expect_shape, launch, new, strided
from clearance_kernels.ops.routing import Routing, group_pairs, route


@route.register("CPU")
def _route(logits: Tensor, routing: Routing) -> tuple[Tensor, Tensor]:
    rows, experts = logits.shape
    if routing.top_k > experts or experts % routing.groups:
        raise ValueError(f"{routing.top_k} of {experts} experts in {routing.groups} groups cannot be chosen")
    if routing.bias is not None:
        expect_shape("bias", routing.bias, experts)
    chosen, weights = new(rows, routing.top_k, dtype=torch.int32), new(rows, routing.top_k)
    scratch = new(rows, 2 * experts + routing.groups)
    rule = routing.top_k, int(routing.softmax), int(routing.normalise), float(routing.scale)
    groups = routing.groups, routing.top_groups
    launch("route", rows, *strided(logits), routing.bias, experts, *rule, *groups, *strided(scratch), chosen, weights)
    return chosen, weights


@group_pairs.register("CPU")
def _group_pairs(chosen: Tensor, experts: int) -> tuple[Tensor, Tensor]:
    rows, top_k = chosen.shape
    order, starts = new(rows * top_k, dtype=torch.int32), new(experts + 1, dtype=torch.int32)
    launch("group_pairs", rows, chosen.view(-1), top_k, experts, order, starts)
    return order, starts
