from torch import Tensor

from clearance_kernels.cpu.launch import Argument, expect_shape, launch, new, strided
from clearance_kernels.metadata import StateMetadata, require
from clearance_kernels.ops.recurrent import causal_conv, delta_rule

_MOST_VECTORS = 1024  # that a kernel keeps on its stack


def _slot_arguments(states: Tensor, metadata: StateMetadata, rows: int) -> tuple[Argument, ...]:
    """A C `States`."""
    (requests,) = metadata.read_slots.shape
    expect_shape("query_starts", metadata.query_starts, requests + 1)
    expect_shape("write_slots", metadata.write_slots, rows)
    if states.shape[-2] > _MOST_VECTORS:
        raise ValueError(f"a state may be {_MOST_VECTORS} deep, not {states.shape[-2]}")
    return states.view(-1), states.shape[0], requests, metadata.query_starts, metadata.read_slots, metadata.write_slots


@causal_conv.register("CPU")
def _causal_conv(x: Tensor, weight: Tensor, states: Tensor, metadata: StateMetadata) -> Tensor:
    require(metadata, StateMetadata)
    (rows, channels), taps = x.shape, weight.shape[0]
    expect_shape("weight", weight, taps, channels)
    expect_shape("states", states, states.shape[0], taps - 1, channels)
    slots, out = _slot_arguments(states, metadata, rows), new(rows, channels)
    launch("causal_conv", rows, *strided(x), weight.view(-1), taps, channels, *slots, out)
    return out


@delta_rule.register("CPU")
def _delta_rule(
    q: Tensor, k: Tensor, v: Tensor, gates: Tensor, decay: Tensor, states: Tensor, metadata: StateMetadata
) -> Tensor:
    require(metadata, StateMetadata)
    (rows, heads, value_dim), (key_heads, key_dim) = v.shape, k.shape[1:]
    expect_shape("q", q, rows, key_heads, key_dim)
    expect_shape("k", k, rows, key_heads, key_dim)
    expect_shape("gates", gates, rows, 2, heads)
    expect_shape("decay", decay, 2, heads)
    expect_shape("states", states, states.shape[0], heads, key_dim, value_dim)
    if heads % key_heads:
        raise ValueError(f"{heads} heads cannot share {key_heads} key heads")
    slots, out = _slot_arguments(states, metadata, rows), new(rows, heads, value_dim)
    inputs = *strided(q), *strided(k), *strided(v), *strided(gates), decay.view(-1)
    launch("delta_rule", rows, *inputs, key_heads, heads, key_dim, value_dim, *slots, out)
    return out
