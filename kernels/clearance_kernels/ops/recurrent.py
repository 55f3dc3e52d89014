"""The two recurrences of a gated delta net. Both give zeros in padded rows, and keep their state in slots."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from clearance_kernels.metadata import StateMetadata, require
from clearance_kernels.op import splitting_op

NORM_EPS = 1e-6


def _requests(states: Tensor, metadata: StateMetadata) -> Iterator[tuple[range, Tensor]]:
    """Each request's rows, and a float32 copy of the state that it starts from."""
    starts = metadata.query_starts.tolist()
    for request, slot in enumerate(metadata.read_slots.tolist()):
        if rows := range(starts[request], starts[request + 1]):
            state = states[max(slot, 0)].to(torch.float32, copy=True)
            yield rows, state if slot >= 0 else state.zero_()


@splitting_op
def causal_conv(x: Tensor, weight: Tensor, states: Tensor, metadata: StateMetadata) -> Tensor:
    """The SiLU of each channel of [tokens, channels], convolved along its request with `weight`: [taps, channels].

    A state is the last inputs, oldest first: `states` is [slots, taps - 1, channels].
    """
    require(metadata, StateMetadata)
    out = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    write_slots, taps = metadata.write_slots.tolist(), len(weight)
    for rows, history in _requests(states, metadata):
        inputs = torch.cat((history, x[rows.start : rows.stop].float()))
        out[rows.start : rows.stop] = functional.silu((inputs.unfold(0, taps, 1) * weight.T).sum(-1))
        for step, row in enumerate(rows):
            if write_slots[row] >= 0:
                states[write_slots[row]] = inputs[step + 1 : step + taps]
    return out


def _unit(x: Tensor) -> Tensor:
    return x.float() * torch.rsqrt(x.float().square().sum(-1, keepdim=True) + NORM_EPS)


@splitting_op
def delta_rule(
    q: Tensor, k: Tensor, v: Tensor, gates: Tensor, decay: Tensor, states: Tensor, metadata: StateMetadata
) -> Tensor:
    """Each token fades its head's memory, moves what it holds for `k` towards `v`, then reads it at `q`.

    `q` and `k` are [tokens, key_heads, key_dim], and are normalised here. `v` and the result are
    [tokens, heads, value_dim]; neighbouring heads share a key head. `gates` is [tokens, 2, heads]: the logit of how
    far to move, and the time step before its softplus. `decay` is [2, heads] in float32: each head's rate of fading,
    and its bias on the time step. `states` is [slots, heads, key_dim, value_dim] in float32.
    """
    require(metadata, StateMetadata)
    sharing = v.shape[1] // k.shape[1]
    queries = (_unit(q) * q.shape[-1] ** -0.5).repeat_interleave(sharing, dim=1)[:, :, None]
    keys = _unit(k).repeat_interleave(sharing, dim=1)[:, :, None]
    moved = gates[:, 0, :, None, None].float().sigmoid()
    kept = torch.exp(-decay[0] * functional.softplus(gates[:, 1].float() + decay[1]))[:, :, None, None]
    out = torch.zeros(v.shape, dtype=v.dtype, device=v.device)
    write_slots = metadata.write_slots.tolist()
    for rows, memory in _requests(states, metadata):
        for row in rows:
            memory *= kept[row]
            memory.baddbmm_(keys[row].mT, moved[row] * (v[row, :, None] - keys[row] @ memory))
            out[row] = (queries[row] @ memory)[:, 0]
            if write_slots[row] >= 0:
                states[write_slots[row]] = memory
    return out
