# mypy: allow-untyped-decorators
"""The kernel of paged attention, which runs with wide tiles for prefill and narrow ones for decode.

Scores are in base 2: `scale` includes log2(e).
An FP8 cache is widened to the queries' type. Its scales multiply the scores and the results, not each entry.
"""

import triton
import triton.language as tl

from clearance_kernels.gpu.attention_launch import BATCH_ARGUMENTS
from clearance_kernels.gpu.e4m3 import widen
from clearance_kernels.gpu.schedule import find_work, first_visible, keys_of_split
from clearance_kernels.gpu.softmax import empty_state, fold, note_work, store_results, zero_padding


@triton.jit
def _read(entries: tl.tensor, inside: tl.tensor, dtype: tl.constexpr, CONVERTS: tl.constexpr) -> tl.tensor:
    tile = tl.load(entries, inside, 0)
    if tile.dtype == tl.int8:
        tile = widen(tile, dtype, CONVERTS)
    return tile.to(dtype)


@triton.jit
def _attend(
    state: tl.tuple,
    rows: tl.tuple,
    pages: tl.tuple,
    begin: tl.tensor,
    end: tl.tensor,
    WINDOW: tl.constexpr,
    CHUNK: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    CONVERTS: tl.constexpr,
    MASKED: tl.constexpr,
) -> tl.tuple:
    """Fold the keys from `begin` to `end` into a running softmax. Unless MASKED, every query sees all of them."""
    queries, positions, scale = rows
    head_cache, table, block_stride, values_offset = pages
    dims = tl.arange(0, queries.shape[1])[None, :]
    earliest = first_visible(positions, WINDOW, CHUNK)
    # Counted from 0: when a loop starts at the result of a reduction, Triton 3.9 stops vectorising its loads.
    for offset in range(0, end - begin, TILE_KEYS):
        key_positions = begin + offset + tl.arange(0, TILE_KEYS)
        present = key_positions < end
        blocks = tl.load(table + key_positions // BLOCK, present, 0).to(tl.int64)
        entries = head_cache + (blocks * block_stride + key_positions % BLOCK * DIM)[:, None] + dims
        inside = dims < DIM
        if MASKED:
            inside = inside & present[:, None]
        keys = _read(entries, inside, queries.dtype, CONVERTS)
        values = _read(entries + values_offset, inside, queries.dtype, CONVERTS)

        scores = tl.dot(queries, tl.trans(keys), input_precision="ieee") * scale
        if MASKED:
            visible = key_positions[None, :] <= tl.minimum(positions, end - 1)[:, None]
            if WINDOW > 0 or CHUNK > 0:
                visible = visible & (key_positions[None, :] >= earliest[:, None])
            scores = tl.where(visible, scores, float("-inf"))
        state = fold(state, scores, values)
    return state


@triton.jit(do_not_specialize=BATCH_ARGUMENTS)
def paged_attention_kernel(
    out: tl.tensor,
    partials: tl.tensor,
    log_totals: tl.tensor,
    parts: tl.tensor,
    query_starts: tl.tensor,
    seq_lens: tl.tensor,
    tables: tl.tensor,
    table_stride: tl.tensor,
    requests: tl.tensor,
    short_rows: tl.tensor,
    slots: tl.tensor,
    tokens: tl.tensor,
    q: tl.tensor,
    cache: tl.tensor,
    scales: tl.tensor,
    q_token_stride: tl.tensor,
    q_head_stride: tl.tensor,
    block_stride: tl.tensor,
    head_stride: tl.tensor,
    values_offset: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
    WINDOW: tl.constexpr,
    CHUNK: tl.constexpr,
    BLOCK: tl.constexpr,
    CONVERTS: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    TILE_DIM: tl.constexpr,
    WIDE: tl.constexpr,
    PROGRAMS: tl.constexpr,
    FEWEST_KEYS: tl.constexpr,
) -> None:
    """The grid is items x KV heads."""
    item, kv_head = tl.program_id(0) // (HEADS // GROUP), (tl.program_id(0) % (HEADS // GROUP)).to(tl.int64)
    batch = query_starts, seq_lens, requests, short_rows
    request, shift, work = find_work(
        item, slots, batch, GROUP, WINDOW, CHUNK, 0, TILE_ROWS, WIDE, PROGRAMS, FEWEST_KEYS
    )
    note_work(parts, slots, work, HEADS // GROUP)
    if not WIDE:
        zero_padding(out, tl.load(query_starts + requests), tokens, HEADS, DIM)
    first_row, count, _, _ = work
    if count == 0:
        return

    own, dims = first_row + tl.arange(0, TILE_ROWS), tl.arange(0, TILE_DIM)[None, :]
    places = (own // GROUP).to(tl.int64) * q_token_stride + (kv_head * GROUP + own % GROUP) * q_head_stride
    queries = tl.load(q + places[:, None] + dims, (own < first_row + count)[:, None] & (dims < DIM), 0.0)
    value_scale = 1.0
    if scales is not None:
        scale *= tl.load(scales + kv_head)
        value_scale = tl.load(scales + HEADS // GROUP + kv_head)
    rows = queries, own // GROUP + shift, scale
    pages = cache + kv_head * head_stride, tables + request * table_stride, block_stride, values_offset

    first, last = first_row // GROUP + shift, (first_row + count - 1) // GROUP + shift
    begin, end = keys_of_split(first_visible(first, WINDOW, CHUNK), last + 1, work, TILE_KEYS)
    state = empty_state(TILE_ROWS, TILE_DIM)
    if WIDE and WINDOW == 0 and CHUNK == 0:
        diagonal = tl.maximum(tl.minimum(first // TILE_KEYS * TILE_KEYS, end), begin)
        state = _attend(state, rows, pages, begin, diagonal, 0, 0, DIM, BLOCK, TILE_KEYS, CONVERTS, False)
        begin = diagonal
    state = _attend(state, rows, pages, begin, end, WINDOW, CHUNK, DIM, BLOCK, TILE_KEYS, CONVERTS, True)
    store_results((out, partials, log_totals), state, value_scale, work, HEADS, GROUP, DIM)
