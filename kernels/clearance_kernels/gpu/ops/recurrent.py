# mypy: allow-untyped-decorators
"""The recurrences of a gated delta net. The convolution runs on all tokens at once.

The delta rule goes through prompts in chunks, and token by token where it decodes or keeps each draft's state.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.delta_chunks import (
    SHORT,
    last_in_chunks,
    log_fading,
    prepare_chunks_kernel,
    scan_chunks_kernel,
)
from clearance_kernels.gpu.sizing import HOPPER, capability, ceil_div, multiprocessors, power_of_two
from clearance_kernels.metadata import StateMetadata, require
from clearance_kernels.ops.recurrent import NORM_EPS, causal_conv, delta_rule

_TILE_CHANNELS = 1024
_TILE_REQUESTS = 256
_TILE_VALUES = 16  # so that one warp holds a program's memory, and no token waits at a barrier
_TILE_SCANNED = 32  # values
_SCANS_PER_MULTIPROCESSOR = 8
_SMALLEST_DOT = 16


@triton.jit(do_not_specialize=["query_starts", "read_slots", "write_slots", "requests"])
def causal_conv_kernel(
    out: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    history: tl.tensor,
    states: tl.tensor,
    query_starts: tl.tensor,
    read_slots: tl.tensor,
    write_slots: tl.tensor,
    requests: tl.tensor,
    x_stride: tl.tensor,
    TAPS: tl.constexpr,
    CHANNELS: tl.constexpr,
    TILE: tl.constexpr,
    TILE_REQUESTS: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    channels = tl.program_id(1) * TILE + tl.arange(0, TILE)
    request = tl.zeros((), tl.int64)
    for start in range(0, requests, TILE_REQUESTS):
        others = start + tl.arange(0, TILE_REQUESTS)
        ends = tl.load(query_starts + others + 1, others < requests, 0)
        request += tl.sum(((others < requests) & (ends <= token)).to(tl.int32))
    inside = channels < CHANNELS
    total = tl.zeros((TILE,), tl.float32)
    if request < requests:  # else the row is padding
        first, continues = tl.load(query_starts + request), tl.load(read_slots + request) >= 0
        slot = tl.load(write_slots + token).to(tl.int64)
        for tap in tl.static_range(TAPS):
            source = token + tap - (TAPS - 1)
            value = tl.zeros((TILE,), x.dtype.element_ty)
            if source >= first:
                value = tl.load(x + source * x_stride + channels, inside, 0.0)
            elif continues:
                past = (request + 1) * (TAPS - 1) + source - first
                value = tl.load(history + past * CHANNELS + channels, inside, 0.0)
            total += value.to(tl.float32) * tl.load(weight + tap * CHANNELS + channels, inside, 0.0).to(tl.float32)
            if tap > 0 and slot >= 0:
                tl.store(states + (slot * (TAPS - 1) + tap - 1) * CHANNELS + channels, value, inside)
    tl.store(out + token * CHANNELS + channels, (total * tl.sigmoid(total)).to(out.dtype.element_ty), inside)


@causal_conv.register("TRITON")
def _causal_conv(x: Tensor, weight: Tensor, states: Tensor, metadata: StateMetadata) -> Tensor:
    require(metadata, StateMetadata)
    (tokens, channels), out = x.shape, x.new_empty(x.shape)
    # A copy, since one token of a request may write the slot while another still has to read it.
    history = states.index_select(0, metadata.read_slots.clamp(min=0))
    causal_conv_kernel[tokens, ceil_div(channels, _TILE_CHANNELS)](
        out,
        x,
        weight,
        history,
        states,
        metadata.query_starts,
        metadata.read_slots,
        metadata.write_slots,
        len(history),
        x.stride(0),
        TAPS=len(weight),
        CHANNELS=channels,
        TILE=_TILE_CHANNELS,
        TILE_REQUESTS=_TILE_REQUESTS,
    )
    return out


@triton.jit
def _load_unit(vector: tl.tensor, inside: tl.tensor, EPS: tl.constexpr) -> tl.tensor:
    values = tl.load(vector, inside, 0.0).to(tl.float32)
    return values * tl.rsqrt(tl.sum(values * values) + EPS)


@triton.jit(do_not_specialize=["query_starts", "read_slots", "write_slots"])
def delta_rule_kernel(
    out: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    gates: tl.tensor,
    decay: tl.tensor,
    states: tl.tensor,
    query_starts: tl.tensor,
    read_slots: tl.tensor,
    write_slots: tl.tensor,
    q_stride: tl.tensor,
    q_head_stride: tl.tensor,
    k_stride: tl.tensor,
    k_head_stride: tl.tensor,
    v_stride: tl.tensor,
    v_head_stride: tl.tensor,
    gates_stride: tl.tensor,
    step_offset: tl.tensor,
    HEADS: tl.constexpr,
    SHARING: tl.constexpr,
    KEY_DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    EPS: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    TILE_VALUES: tl.constexpr,
) -> None:
    """A program holds some columns of one head's memory, which no other program reads or writes."""
    head, request = tl.program_id(1), tl.program_id(2)
    keys = tl.arange(0, TILE_KEYS)
    values = tl.program_id(0) * TILE_VALUES + tl.arange(0, TILE_VALUES)
    is_key, is_value = keys < KEY_DIM, values < VALUE_DIM
    inside = is_key[:, None] & is_value[None, :]
    own = (head * KEY_DIM + keys[:, None]) * VALUE_DIM + values[None, :]
    start, end = tl.load(query_starts + request), tl.load(query_starts + request + 1)
    slot = tl.load(read_slots + request).to(tl.int64)
    if end - start > SHORT:  # go on from where the chunks ended
        start = last_in_chunks(write_slots, start, end) + 1
        slot = tl.load(write_slots + start - 1).to(tl.int64)
    if start == end:
        return
    memory = tl.zeros((TILE_KEYS, TILE_VALUES), tl.float32)
    if slot >= 0:
        memory = tl.load(states + slot * HEADS * KEY_DIM * VALUE_DIM + own, inside, 0.0)
    for token in range(start.to(tl.int64), end.to(tl.int64)):
        query = _load_unit(q + token * q_stride + head // SHARING * q_head_stride + keys, is_key, EPS)
        key = _load_unit(k + token * k_stride + head // SHARING * k_head_stride + keys, is_key, EPS)[:, None]
        value = tl.load(v + token * v_stride + head * v_head_stride + values, is_value, 0.0).to(tl.float32)
        moved = tl.sigmoid(tl.load(gates + token * gates_stride + head).to(tl.float32))
        memory *= tl.exp(log_fading(tl.load(gates + token * gates_stride + step_offset + head), decay, head, HEADS))
        memory += key * (moved * (value - tl.sum(key * memory, 0)))[None, :]
        recalled = tl.sum(query[:, None] * memory, 0) * KEY_DIM**-0.5
        tl.store(out + (token * HEADS + head) * VALUE_DIM + values, recalled.to(out.dtype.element_ty), is_value)
        target = tl.load(write_slots + token).to(tl.int64)
        if target >= 0:
            tl.store(states + target * HEADS * KEY_DIM * VALUE_DIM + own, memory, inside)


def _run_chunks(
    out: Tensor, q: Tensor, k: Tensor, v: Tensor, gates: Tensor, decay: Tensor, states: Tensor, metadata: StateMetadata
) -> None:
    (tokens, key_heads, key_dim), (_, heads, value_dim), requests = k.shape, v.shape, len(metadata.read_slots)
    # Tensor cores would round float32. Only Hopper's leave the registers to invert a chunk of 64.
    chunk, precision = (16, "ieee") if v.element_size() == 4 else (64 if capability(v.device) == HOPPER else 32, "tf32")
    units, squares = v.new_empty((tokens, key_heads, 2, key_dim)), v.new_empty((tokens, heads, 2, chunk))
    prepared = units, squares, v.new_empty((tokens, heads), dtype=torch.float32)
    shape = {"HEADS": heads, "SHARING": heads // key_heads, "KEY_DIM": key_dim, "CHUNK": chunk}
    shape["TILE_KEYS"] = max(power_of_two(key_dim), _SMALLEST_DOT)
    long_requests = min(requests, tokens // (SHORT.value + 1))
    prepare_chunks_kernel[heads, tokens // chunk + long_requests](
        *(*prepared, q, k, gates, decay, metadata.query_starts, requests),
        *(stride for tensor in (q, k, gates) for stride in tensor.stride()[:2]),
        **shape,
        EPS=NORM_EPS,
        PRECISION=precision,
        num_warps=4,
    )
    tiles = ceil_div(value_dim, _TILE_SCANNED)
    turns = min(long_requests, ceil_div(_SCANS_PER_MULTIPROCESSOR * multiprocessors(v.device), tiles * heads))
    scan_chunks_kernel[tiles, heads, turns](
        *(*prepared, out, v, states, metadata.query_starts, metadata.read_slots, metadata.write_slots, requests),
        *v.stride()[:2],
        **shape,
        VALUE_DIM=value_dim,
        TILE_VALUES=_TILE_SCANNED,
        num_warps=4,
        num_stages=2,
    )


@delta_rule.register("TRITON")
def _delta_rule(
    q: Tensor, k: Tensor, v: Tensor, gates: Tensor, decay: Tensor, states: Tensor, metadata: StateMetadata
) -> Tensor:
    require(metadata, StateMetadata)
    (heads, key_dim, value_dim), out = states.shape[1:], v.new_zeros(v.shape)
    if min(metadata.max_query_len, len(v)) > SHORT.value:
        _run_chunks(out, q, k, v, gates, decay, states, metadata)
    slots = metadata.query_starts, metadata.read_slots, metadata.write_slots
    strides = (stride for tensor in (q, k, v, gates) for stride in tensor.stride()[:2])
    delta_rule_kernel[ceil_div(value_dim, _TILE_VALUES), heads, len(metadata.read_slots)](
        *(out, q, k, v, gates, decay, states),
        *slots,
        *strides,
        HEADS=heads,
        SHARING=heads // k.shape[1],
        KEY_DIM=key_dim,
        VALUE_DIM=value_dim,
        EPS=NORM_EPS,
        TILE_KEYS=power_of_two(key_dim),
        TILE_VALUES=_TILE_VALUES,
        num_warps=1,
    )
    return out
