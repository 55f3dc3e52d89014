# mypy: allow-untyped-decorators
"""The indexer's scores and their top-k. The work follows each row's own context, however long the longest may be."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.ops.latent import find_slots
from clearance_kernels.gpu.sizing import ceil_div, multiprocessors, power_of_two
from clearance_kernels.metadata import IndexerMetadata, require
from clearance_kernels.ops.indexer import select_tokens

_SMALLEST_DOT = 16
_PROGRAMS_PER_MULTIPROCESSOR = 2
_TILE_KEYS = 64
_TILE_SCORES = 2048
_MOST_SCORES = 2**26  # at once: 256 MiB. A larger batch goes through in runs of rows


@triton.jit
def context_length(token: tl.tensor, positions: tl.tensor, real_rows: tl.tensor) -> tl.tensor:
    """How many tokens a row may see: none if it is padding."""
    return tl.where(token < tl.load(real_rows), tl.load(positions + token) + 1, 0)


@triton.jit
def _score(
    rows: tl.tuple,
    pages: tl.tuple,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    TOKENS: tl.constexpr,
    TILE_HEADS: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    """Up to TOKENS neighbours in one read of the keys. Each also scores the few keys after it, which nothing reads."""
    scores, scores_stride, q, head_weights, weights_stride, count = rows
    entries, table, length = pages
    pairs, columns = tl.arange(0, TOKENS * TILE_HEADS), tl.arange(0, TILE_WIDTH)[None, :]
    tokens, heads = pairs // TILE_HEADS, pairs % TILE_HEADS
    own = (tokens < count) & (heads < HEADS)
    queries = tl.load(q + (tokens * HEADS + heads)[:, None] * WIDTH + columns, own[:, None] & (columns < WIDTH), 0.0)
    weights = tl.load(head_weights + tokens * weights_stride + heads, own, 0.0).to(tl.float32)
    each = tl.arange(0, TOKENS)[None, :]
    for start in range(tl.program_id(1) * TILE_KEYS, length, tl.num_programs(1) * TILE_KEYS):
        at = start + tl.arange(0, TILE_KEYS)
        seen = at < length
        cached = entries + find_slots(table, at, seen, BLOCK)[:, None] * WIDTH
        keys = tl.load(cached + columns, seen[:, None] & (columns < WIDTH), 0.0)
        products = tl.maximum(tl.dot(keys, tl.trans(queries), input_precision="ieee"), 0.0) * weights[None, :]
        bits = tl.sum(tl.reshape(products, (TILE_KEYS, TOKENS, TILE_HEADS)), 2).to(tl.int32, bitcast=True)
        ordered = tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
        tl.store(scores + each * scores_stride + at[:, None], ordered, seen[:, None] & (each < count))


@triton.jit(
    do_not_specialize=[
        "positions",
        "real_rows",
        "query_starts",
        "token_requests",
        "tables",
        "table_stride",
        "first_token",
    ]
)
def index_scores_kernel(
    scores: tl.tensor,
    q: tl.tensor,
    head_weights: tl.tensor,
    entries: tl.tensor,
    positions: tl.tensor,
    real_rows: tl.tensor,
    query_starts: tl.tensor,
    token_requests: tl.tensor,
    tables: tl.tensor,
    table_stride: tl.tensor,
    first_token: tl.tensor,
    scores_stride: tl.tensor,
    weights_stride: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    TOP_K: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE_TOKENS: tl.constexpr,
    TILE_HEADS: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    """Scores are stored as integers that sort as the floats do. The first of TILE_TOKENS rows does the work of all."""
    row = tl.program_id(0)
    token = (first_token + row).to(tl.int64)
    request = tl.load(token_requests + token).to(tl.int64)
    first_row = tl.maximum(tl.load(query_starts + request) - first_token, 0)
    end_row = tl.minimum(tl.load(query_starts + request + 1) - first_token, tl.num_programs(0))
    count = tl.minimum(end_row - row, TILE_TOKENS)
    length = context_length(token, positions, real_rows) + count - 1
    if (length <= TOP_K) | ((row - first_row) % TILE_TOKENS != 0):
        return
    scores += row.to(tl.int64) * scores_stride
    rows = (
        scores,
        scores_stride,
        q + token * HEADS * WIDTH,
        head_weights + token * weights_stride,
        weights_stride,
        count,
    )
    pages = entries, tables + request * table_stride, length
    if count == 1:
        _score(rows, pages, HEADS, WIDTH, BLOCK, 1, TILE_HEADS, TILE_KEYS, TILE_WIDTH)
    else:
        _score(rows, pages, HEADS, WIDTH, BLOCK, TILE_TOKENS, TILE_HEADS, TILE_KEYS, TILE_WIDTH)


@triton.jit
def _find_threshold(scores: tl.tensor, length: tl.tensor, TOP_K: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """The TOP_K-th highest score, found a byte at a time, and how many of its equals make the cut."""
    digits = tl.arange(0, 256)
    prefix, wanted = tl.zeros((), tl.int32), tl.full((), TOP_K, tl.int32)
    for shift in tl.static_range(24, -8, -8):
        counts = tl.zeros((256,), tl.int32)
        for start in range(0, length, TILE):
            at = start + tl.arange(0, TILE)
            leading = tl.load(scores + at, at < length, 0) >> shift
            # Scores out of the running count as the lowest digit, whose count decides nothing.
            digit = leading + 128 if shift == 24 else tl.where(leading >> 8 == prefix, leading & 255, 0)
            counts += tl.histogram(tl.where(at < length, digit, 0), 256)
        found = tl.max(tl.where(tl.cumsum(counts, 0, reverse=True) >= wanted, digits, 0))
        wanted -= tl.sum(tl.where(digits > found, counts, 0))
        prefix = found - 128 if shift == 24 else prefix * 256 + found
    return prefix, wanted


@triton.jit(do_not_specialize=["positions", "real_rows", "first_token"])
def top_positions_kernel(
    out: tl.tensor,
    scores: tl.tensor,
    positions: tl.tensor,
    real_rows: tl.tensor,
    first_token: tl.tensor,
    scores_stride: tl.tensor,
    TOP_K: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    length = context_length(first_token + row, positions, real_rows)
    out += (first_token + row) * TOP_K
    if length <= TOP_K:
        for start in range(0, TOP_K, TILE):
            at = start + tl.arange(0, TILE)
            tl.store(out + at, tl.where(at < length, at, -1), at < TOP_K)
    else:
        scores += row * scores_stride
        threshold, equals_left = _find_threshold(scores, length, TOP_K, TILE)
        for start in range(0, length, TILE):
            at = start + tl.arange(0, TILE)
            values = tl.load(scores + at, at < length, 0)
            equal = (at < length) & (values == threshold)
            in_time = tl.cumsum(equal.to(tl.int32), 0) <= equals_left
            taken = ((at < length) & (values > threshold)) | (equal & in_time)
            tl.store(out + tl.cumsum(taken.to(tl.int32), 0) - 1, at, taken)
            out += tl.sum(taken.to(tl.int32))
            equals_left -= tl.sum(equal.to(tl.int32))


@select_tokens.register("TRITON")
def _select_tokens(q: Tensor, head_weights: Tensor, cache: Tensor, metadata: IndexerMetadata, top_k: int) -> Tensor:
    require(metadata, IndexerMetadata)
    (tokens, heads, width), tables = q.shape, metadata.block_tables
    longest = tables.shape[1] * cache.shape[-2]
    run = min(max(_MOST_SCORES // longest, 1), tokens)
    out, scores = tables.new_empty((tokens, top_k)), q.new_empty((run, longest), dtype=torch.int32)
    inputs = q.contiguous(), head_weights, cache.view(-1, width)
    context = metadata.positions, metadata.query_starts[-1:]
    paging = metadata.query_starts, metadata.token_requests, tables, tables.stride(0)
    tile_tokens = 1 if q.element_size() == 4 else 2  # more would spill registers
    working = ceil_div(run, min(tile_tokens, metadata.max_query_len))
    splits = min(
        ceil_div(_PROGRAMS_PER_MULTIPROCESSOR * multiprocessors(q.device), working), ceil_div(longest, _TILE_KEYS)
    )
    for first in range(0, tokens, run):
        rows = min(run, tokens - first)
        index_scores_kernel[rows, splits](
            scores,
            *inputs,
            *context,
            *paging,
            first,
            longest,
            head_weights.stride(0),
            HEADS=heads,
            WIDTH=width,
            TOP_K=top_k,
            BLOCK=cache.shape[-2],
            TILE_TOKENS=tile_tokens,
            TILE_HEADS=max(power_of_two(heads), _SMALLEST_DOT),
            TILE_KEYS=_TILE_KEYS,
            TILE_WIDTH=max(power_of_two(width), _SMALLEST_DOT),
            num_stages=2,
        )
        tile = min(power_of_two(longest), _TILE_SCORES)
        top_positions_kernel[(rows,)](out, scores, *context, first, longest, TOP_K=top_k, TILE=tile, num_warps=8)
    return out
