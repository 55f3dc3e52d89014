# mypy: allow-untyped-decorators
"""The delta rule a chunk of tokens at a time, on tensor cores.

Let S be the memory before a chunk, g each token's logarithm of all the fading since then, and b how far it moves.
The tokens add the rows of U to the memory, each at its key:

    A[t, s] = b[t] exp(g[t] - g[s]) k[t].k[s]  for s < t        U = (I + A)^-1 diag(b) (V - exp(g) K S)
    P[t, s] =      exp(g[t] - g[s]) q[t].k[s]  for s <= t       results = exp(g) Q S + P U

The two square matrices do not depend on S, so one kernel makes them for all chunks at once, and a second carries S
from chunk to chunk. That one stops at the first token whose state is kept, and leaves the rest, the drafts, to the
kernel that goes token by token. So do requests of up to SHORT tokens.

Between the kernels lie `units`, [tokens, key heads, (q, k), KEY_DIM], `squares`, [tokens, heads, 2, CHUNK], and
`fadings`, [tokens, heads].
"""

import triton
import triton.language as tl

from clearance_kernels.gpu.schedule import REQUESTS_PER_LOAD, skip_earlier

SHORT = tl.constexpr(16)
_SLOTS_PER_LOAD = tl.constexpr(256)


@triton.jit
def log_fading(step: tl.tensor, decay: tl.tensor, head: tl.tensor, HEADS: tl.constexpr) -> tl.tensor:
    step = step.to(tl.float32) + tl.load(decay + HEADS + head)
    return -tl.load(decay + head) * (tl.maximum(step, 0.0) + tl.log(1 + tl.exp(-tl.abs(step))))


@triton.jit
def last_in_chunks(write_slots: tl.tensor, start: tl.tensor, end: tl.tensor) -> tl.tensor:
    """A long request's first token that writes a slot, or else its last."""
    found = tl.zeros((_SLOTS_PER_LOAD,), tl.int32) + end - 1
    for first in range(start, end, _SLOTS_PER_LOAD):
        tokens = first + tl.arange(0, _SLOTS_PER_LOAD)
        found = tl.where(tl.load(write_slots + tokens, tokens < end, -1) >= 0, tl.minimum(found, tokens), found)
    return tl.min(found, 0)


@triton.jit
def _find_long(item: tl.tensor, query_starts: tl.tensor, requests: tl.tensor, TOKENS: tl.constexpr) -> tl.tuple:
    """The request that owns `item`, and its place there, if each long request has one for every TOKENS tokens."""
    request = 0
    for first in range(0, requests, REQUESTS_PER_LOAD):
        each = first + tl.arange(0, REQUESTS_PER_LOAD)
        lengths = tl.load(query_starts + each + 1, each < requests, 0) - tl.load(
            query_starts + each, each < requests, 0
        )
        request, item = skip_earlier(tl.where(lengths > SHORT, (lengths - 1) // TOKENS + 1, 0), first, request, item)
    return request, item


@triton.jit
def _load_units(vectors: tl.tensor, inside: tl.tensor, EPS: tl.constexpr) -> tl.tensor:
    values = tl.load(vectors, inside, 0.0).to(tl.float32)
    return (values * tl.rsqrt(tl.sum(values * values, 1) + EPS)[:, None]).to(vectors.dtype.element_ty)


@triton.jit
def _invert(lower: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """(I + lower)^-1, from the inverses of ever larger blocks on the diagonal.

    A series in the powers of `lower` takes as many products, but its terms grow without bound where keys repeat.
    """
    places = tl.arange(0, lower.shape[0])
    inverse = tl.where(places[:, None] == places[None, :], 1.0, 0.0)
    inverse -= tl.where(places[:, None] // 2 == places[None, :] // 2, lower, 0.0)
    size = 2
    while size < lower.shape[0]:
        blocks = places & -size
        joins = tl.where((blocks ^ size)[:, None] == blocks[None, :], lower, 0.0)  # between two neighbouring blocks
        inverse -= tl.dot(tl.dot(inverse, joins, input_precision=PRECISION), inverse, input_precision=PRECISION)
        size *= 2
    return inverse


@triton.jit(do_not_specialize=["query_starts", "requests"])
def prepare_chunks_kernel(
    units: tl.tensor,
    squares: tl.tensor,
    fadings: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    gates: tl.tensor,
    decay: tl.tensor,
    query_starts: tl.tensor,
    requests: tl.tensor,
    q_stride: tl.tensor,
    q_head_stride: tl.tensor,
    k_stride: tl.tensor,
    k_head_stride: tl.tensor,
    gates_stride: tl.tensor,
    step_offset: tl.tensor,
    HEADS: tl.constexpr,
    SHARING: tl.constexpr,
    KEY_DIM: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    CHUNK: tl.constexpr,
    EPS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """The grid is (heads, chunks)."""
    head = tl.program_id(0)
    request, chunk = _find_long(tl.program_id(1), query_starts, requests, CHUNK)
    if request >= requests:
        return

    places, dims = tl.arange(0, CHUNK), tl.arange(0, TILE_KEYS)[None, :]
    tokens = (tl.load(query_starts + request) + chunk * CHUNK + places).to(tl.int64)
    present = tokens < tl.load(query_starts + request + 1)
    inside = present[:, None] & (dims < KEY_DIM)
    queries = _load_units(q + tokens[:, None] * q_stride + head // SHARING * q_head_stride + dims, inside, EPS)
    keys = _load_units(k + tokens[:, None] * k_stride + head // SHARING * k_head_stride + dims, inside, EPS)
    if head % SHARING == 0:
        own = units + (tokens[:, None] * (HEADS // SHARING) + head // SHARING) * 2 * KEY_DIM + dims
        tl.store(own, queries, inside)
        tl.store(own + KEY_DIM, keys, inside)

    gates += tokens * gates_stride + head
    moved = tl.sigmoid(tl.load(gates, present, 0.0).to(tl.float32))
    faded = tl.cumsum(log_fading(tl.load(gates + step_offset, present, 0.0), decay, head, HEADS), 0)
    tl.store(fadings + tokens * HEADS + head, faded, present)
    between = tl.exp(tl.where(places[:, None] >= places[None, :], faded[:, None] - faded[None, :], -float("inf")))

    squares += (tokens[:, None] * HEADS + head) * 2 * CHUNK + places[None, :]
    recalls = tl.dot(queries, tl.trans(keys), input_precision="ieee") * between
    tl.store(squares + CHUNK, recalls.to(keys.dtype), present[:, None])
    overlaps = tl.dot(keys, tl.trans(keys), input_precision="ieee") * between * moved[:, None]
    solver = _invert(tl.where(places[:, None] > places[None, :], overlaps, 0.0), PRECISION) * moved[None, :]
    tl.store(squares, solver.to(keys.dtype), present[:, None])


@triton.jit(do_not_specialize=["query_starts", "read_slots", "write_slots", "requests"])
def scan_chunks_kernel(
    units: tl.tensor,
    squares: tl.tensor,
    fadings: tl.tensor,
    out: tl.tensor,
    v: tl.tensor,
    states: tl.tensor,
    query_starts: tl.tensor,
    read_slots: tl.tensor,
    write_slots: tl.tensor,
    requests: tl.tensor,
    v_stride: tl.tensor,
    v_head_stride: tl.tensor,
    HEADS: tl.constexpr,
    SHARING: tl.constexpr,
    KEY_DIM: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    CHUNK: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    TILE_VALUES: tl.constexpr,
) -> None:
    """The grid is (tiles of the memory's columns, heads, turns). The turns share the long requests between them."""
    head, turn = tl.program_id(1), tl.program_id(2)
    dtype = out.dtype.element_ty
    places, dims = tl.arange(0, CHUNK), tl.arange(0, TILE_KEYS)
    columns = tl.program_id(0) * TILE_VALUES + tl.arange(0, TILE_VALUES)[None, :]
    states += (head * KEY_DIM + dims[:, None]) * VALUE_DIM + columns
    is_state = (dims < KEY_DIM)[:, None] & (columns < VALUE_DIM)
    request = _find_long(turn, query_starts, requests, 2**30)[0]
    while request < requests:
        start = tl.load(query_starts + request)
        last = last_in_chunks(write_slots, start, tl.load(query_starts + request + 1))
        slot = tl.load(read_slots + request).to(tl.int64)
        memory = tl.zeros((TILE_KEYS, TILE_VALUES), tl.float32)
        if slot >= 0:
            memory = tl.load(states + slot * HEADS * KEY_DIM * VALUE_DIM, is_state, 0.0)
        for offset in range(0, last + 1 - start, CHUNK):
            first = (start + offset).to(tl.int64)
            present, rows = places <= last - start - offset, places[:, None]
            is_key, is_value = present[:, None] & (dims < KEY_DIM)[None, :], present[:, None] & (columns < VALUE_DIM)
            unit = units + (first * (HEADS // SHARING) + head // SHARING) * 2 * KEY_DIM
            unit += rows * (HEADS // SHARING) * 2 * KEY_DIM + dims[None, :]
            square = squares + (first * HEADS + head) * 2 * CHUNK + (rows * HEADS * 2 * CHUNK + places[None, :])
            faded = tl.load(fadings + first * HEADS + head + places * HEADS, present, 0.0)[:, None]
            in_all = tl.load(fadings + tl.minimum(first + CHUNK - 1, last) * HEADS + head)
            keys, before = tl.load(unit + KEY_DIM, is_key, 0.0), memory.to(dtype)
            values = tl.load(v + first * v_stride + head * v_head_stride + (rows * v_stride + columns), is_value, 0.0)

            missing = values.to(tl.float32) - tl.exp(faded) * tl.dot(keys, before, input_precision="ieee")
            added = tl.dot(tl.load(square, present[:, None], 0.0), missing.to(dtype), input_precision="ieee")
            recalled = tl.exp(faded) * tl.dot(tl.load(unit, is_key, 0.0), before, input_precision="ieee")
            recalls = tl.load(square + CHUNK, present[:, None], 0.0)
            recalled = tl.dot(recalls, added.to(dtype), recalled, input_precision="ieee") * KEY_DIM**-0.5
            results = out + (first * HEADS + head) * VALUE_DIM + (rows * HEADS * VALUE_DIM + columns)
            tl.store(results, recalled.to(dtype), is_value)
            lasting = (added * tl.exp(in_all - faded)).to(dtype)
            memory = tl.dot(tl.trans(keys), lasting, memory * tl.exp(in_all), input_precision="ieee")

        slot = tl.load(write_slots + last).to(tl.int64)
        if slot >= 0:
            tl.store(states + slot * HEADS * KEY_DIM * VALUE_DIM, memory, is_state)
        turn += tl.num_programs(2)
        request = _find_long(turn, query_starts, requests, 2**30)[0]
