# mypy: allow-untyped-decorators
"""Which rows and keys each program of an attention kernel takes. Every program works it out from the batch's lengths.

A request's queries for one KV head form a matrix with a row for each (token, head of the group), so one read of the
cache serves a whole tile of rows. Requests of more than `short_rows` rows go to a launch with WIDE tiles, and the
others to one with narrow tiles. Under sparse attention, a token that has more than TOP_K keys to choose from shares
them with no other, and gets narrow tiles of its own.

A launch's work is the keys that all its tiles see. A request whose tiles each have more than a PROGRAMS-th of that
splits their keys among programs. Those take at most 2 x PROGRAMS slots, so one grid holds any batch.
"""

import triton
import triton.language as tl

MAX_SPLITS = tl.constexpr(128)
REQUESTS_PER_LOAD = tl.constexpr(256)


@triton.jit
def first_visible(position: tl.tensor, WINDOW: tl.constexpr, CHUNK: tl.constexpr) -> tl.tensor:
    first = position * 0
    if WINDOW > 0:
        first = tl.maximum(first, position - WINDOW + 1)
    if CHUNK > 0:
        first = tl.maximum(first, position - position % CHUNK)
    return first


@triton.jit
def _measure(
    batch: tl.tuple,
    request: tl.tensor,
    GROUP: tl.constexpr,
    WINDOW: tl.constexpr,
    CHUNK: tl.constexpr,
    TOP_K: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    WIDE: tl.constexpr,
) -> tl.tuple:
    """This launch's part of each request: tiles, the keys that each sees, and (first token, position, tokens)."""
    query_starts, seq_lens, requests, short_rows = batch
    exists = request < requests
    start = tl.load(query_starts + request, exists, 0)
    tokens = tl.load(query_starts + request + 1, exists, 0) - start
    position = tl.load(seq_lens + request, exists, 0) - tokens
    wide = tl.where(tokens * GROUP > short_rows, tokens, 0)
    if TOP_K > 0:
        wide = tl.minimum(wide, tl.maximum(TOP_K - position, 0))
    if WIDE:
        tokens = wide
    else:
        start, position, tokens = start + wide, position + wide, tokens - wide

    if TOP_K > 0 and not WIDE:
        tiles = tokens * ((GROUP + TILE_ROWS - 1) // TILE_ROWS)
    else:
        tiles = (tokens * GROUP + TILE_ROWS - 1) // TILE_ROWS
    middle = position + tokens // 2
    keys = middle - first_visible(middle, WINDOW, CHUNK) + 1
    if CHUNK > 0:  # the middle may have just begun one
        keys = tl.maximum(keys, position - first_visible(position, WINDOW, CHUNK) + 1)
    if TOP_K > 0:
        keys = tl.minimum(keys, TOP_K)
    return tiles, keys, (start, position, tokens)


@triton.jit
def _count_splits(keys: tl.tensor, span: tl.tensor) -> tl.tensor:
    return tl.minimum((keys + span - 1) // span, MAX_SPLITS)


@triton.jit
def find_work(
    item: tl.tensor,
    slots: tl.tensor,
    batch: tl.tuple,
    GROUP: tl.constexpr,
    WINDOW: tl.constexpr,
    CHUNK: tl.constexpr,
    TOP_K: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    WIDE: tl.constexpr,
    PROGRAMS: tl.constexpr,
    FEWEST_KEYS: tl.constexpr,
) -> tl.tuple:
    """The request, what to add to a token's index for its position, and (first row, rows, split, splits).

    The first `slots` items are the splits, tile by tile, and the others are whole tiles. An idle item has no rows.
    """
    lanes = tl.arange(0, REQUESTS_PER_LOAD)
    work = tl.zeros((REQUESTS_PER_LOAD,), tl.int64)
    for first in range(0, batch[2], REQUESTS_PER_LOAD):
        each_tiles, each_keys, _each = _measure(batch, first + lanes, GROUP, WINDOW, CHUNK, TOP_K, TILE_ROWS, WIDE)
        work += each_tiles.to(tl.int64) * each_keys
    span = tl.maximum((tl.sum(work, 0) + PROGRAMS * FEWEST_KEYS - 1) // (PROGRAMS * FEWEST_KEYS), 1) * FEWEST_KEYS
    span = tl.minimum(span, 2**30).to(tl.int32)

    is_split = item < slots
    place = tl.where(is_split, item, item - slots)
    request = 0
    for first in range(0, batch[2], REQUESTS_PER_LOAD):
        each_tiles, each_keys, _each = _measure(batch, first + lanes, GROUP, WINDOW, CHUNK, TOP_K, TILE_ROWS, WIDE)
        items = tl.where((each_keys > span) == is_split, each_tiles * _count_splits(each_keys, span), 0)
        request, place = skip_earlier(items, first, request, place)

    tiles, keys, part = _measure(batch, request, GROUP, WINDOW, CHUNK, TOP_K, TILE_ROWS, WIDE)
    start, position, tokens = part
    splits = _count_splits(keys, span)
    tile = tiles - 1 - place // splits  # later rows see more keys, so they start first
    if TOP_K > 0 and not WIDE:
        head = tile % ((GROUP + TILE_ROWS - 1) // TILE_ROWS) * TILE_ROWS
        first_row = tile // ((GROUP + TILE_ROWS - 1) // TILE_ROWS) * GROUP + head
        rows = GROUP - head
    else:
        first_row = tile * TILE_ROWS
        rows = tokens * GROUP - first_row
    rows = tl.where(tiles > 0, tl.minimum(rows, TILE_ROWS), 0)
    return tl.cast(request, tl.int64), position - start, (start * GROUP + first_row, rows, place % splits, splits)


@triton.jit
def skip_earlier(items: tl.tensor, first: tl.tensor, request: tl.tensor, place: tl.tensor) -> tl.tuple:
    """A step of the search for the request that owns item `place`, given how many each from `first` on has.

    It ends with that request and the place among its items, or beyond the last request.
    """
    earlier = (tl.cumsum(items, 0) <= place) & (request == first)
    return request + tl.sum(earlier.to(tl.int32), 0), place - tl.sum(tl.where(earlier, items, 0), 0)


@triton.jit
def keys_of_split(begin: tl.tensor, end: tl.tensor, work: tl.tuple, TILE_KEYS: tl.constexpr) -> tl.tuple:
    """This program's share of a tile's keys, which may be empty."""
    _, _, split, splits = work
    share = (end - begin + splits * TILE_KEYS - 1) // (splits * TILE_KEYS) * TILE_KEYS
    begin = tl.minimum(begin + split * share, end)
    return begin, tl.minimum(begin + share, end)
