# mypy: allow-untyped-decorators
"""Latent attention. All heads share their keys, so a tile's rows are the heads of neighbouring tokens."""

import math
from functools import cache as memoise

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.attention_launch import BATCH_ARGUMENTS, Tiling, launch
from clearance_kernels.gpu.schedule import find_work, keys_of_split
from clearance_kernels.gpu.sizing import HOPPER, capability, power_of_two
from clearance_kernels.gpu.softmax import empty_state, fold, note_work, store_results, zero_padding
from clearance_kernels.metadata import LatentMetadata, require
from clearance_kernels.ops.latent import latent_attention

_SMALLEST_DOT = 16


@triton.jit
def find_slots(table: tl.tensor, positions: tl.tensor, wanted: tl.tensor, BLOCK: tl.constexpr) -> tl.tensor:
    return tl.load(table + positions // BLOCK, wanted, 0).to(tl.int64) * BLOCK + positions % BLOCK


@triton.jit(do_not_specialize=BATCH_ARGUMENTS)
def latent_attention_kernel(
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
    q_latent: tl.tensor,
    q_rotary: tl.tensor,
    entries: tl.tensor,
    selected: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
    ROTARY: tl.constexpr,
    TOP_K: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    TILE_DIM: tl.constexpr,
    TILE_ROTARY: tl.constexpr,
    WIDE: tl.constexpr,
    PROGRAMS: tl.constexpr,
    FEWEST_KEYS: tl.constexpr,
) -> None:
    """DIM is the rank, and GROUP is all the heads. Scores are in base 2: `scale` includes log2(e)."""
    item, batch = tl.program_id(0), (query_starts, seq_lens, requests, short_rows)
    request, shift, work = find_work(item, slots, batch, GROUP, 0, 0, TOP_K, TILE_ROWS, WIDE, PROGRAMS, FEWEST_KEYS)
    note_work(parts, slots, work, 1)
    if not WIDE:
        zero_padding(out, tl.load(query_starts + requests), tokens, HEADS, DIM)
    first_row, count, _, _ = work
    if count == 0:
        return

    rows = tl.arange(0, TILE_ROWS)
    ranks, turns = tl.arange(0, TILE_DIM)[None, :], tl.arange(0, TILE_ROTARY)[None, :]
    own = tl.minimum(rows, count - 1)[:, None]
    latent_queries = tl.load(q_latent + first_row.to(tl.int64) * DIM + (own * DIM + ranks), ranks < DIM, 0.0)
    rotary_queries = tl.load(q_rotary + first_row.to(tl.int64) * ROTARY + (own * ROTARY + turns), turns < ROTARY, 0.0)
    table = tables + request * table_stride
    end = (first_row + count - 1) // HEADS + shift + 1
    if TOP_K > 0 and not WIDE:  # the keys are then places in the token's list
        end = tl.minimum(end, TOP_K)
        selected += (first_row // HEADS).to(tl.int64) * TOP_K
    begin, end = keys_of_split(0, end, work, TILE_KEYS)
    last_keys = tl.minimum((first_row + rows) // HEADS + shift, end - 1)

    state = empty_state(TILE_ROWS, TILE_DIM)
    for offset in range(0, end - begin, TILE_KEYS):
        keys = begin + offset + tl.arange(0, TILE_KEYS)
        present = keys < end
        positions = tl.load(selected + keys, present, 0) if TOP_K > 0 and not WIDE else keys
        cached = entries + find_slots(table, positions, present, BLOCK)[:, None] * (DIM + ROTARY)
        latents = tl.load(cached + ranks, present[:, None] & (ranks < DIM), 0.0)
        rotated = tl.load(cached + DIM + turns, present[:, None] & (turns < ROTARY), 0.0)
        scores = tl.dot(rotary_queries, tl.trans(rotated), input_precision="ieee")
        scores = tl.dot(latent_queries, tl.trans(latents), scores, input_precision="ieee")
        state = fold(state, tl.where(keys[None, :] <= last_keys[:, None], scores * scale, -float("inf")), latents)
    store_results((out, partials, log_totals), state, 1.0, work, HEADS, GROUP, DIM)


@memoise
def _tilings(heads: int, rank: int, element_size: int, architecture: int) -> tuple[Tiling, Tiling]:
    """For one token's heads, and for several tokens'. A row's sums take 2 KiB of registers, which limits the rows."""
    dim = max(power_of_two(rank), _SMALLEST_DOT)
    most_rows, keys, stages = (
        (16, 16, 2) if element_size == 4 else (64, 32, 5) if architecture == HOPPER else (32, 32, 2)
    )

    def tiling(rows: int, wide: bool) -> Tiling:
        return Tiling(rows, keys, dim, 8, stages, occupancy=2, fewest_keys=4 * rows, wide=wide)

    return tiling(min(max(power_of_two(heads), _SMALLEST_DOT), most_rows), False), tiling(most_rows, True)


@latent_attention.register("TRITON")
def _latent_attention(
    q_latent: Tensor, q_rotary: Tensor, cache: Tensor, metadata: LatentMetadata, scale: float, selected: Tensor | None
) -> Tensor:
    require(metadata, LatentMetadata)
    (_, heads, rank), rotary, out = q_latent.shape, q_rotary.shape[2], q_latent.new_empty(q_latent.shape)
    narrow, wide = _tilings(heads, rank, cache.element_size(), capability(cache.device))
    queries = q_latent.contiguous(), q_rotary.contiguous()
    arguments = *queries, cache.view(-1, rank + rotary), selected, scale * math.log2(math.e)
    constants = {"GROUP": heads, "ROTARY": rotary, "TILE_ROTARY": max(power_of_two(rotary), _SMALLEST_DOT)}
    constants |= {"BLOCK": cache.shape[-2], "TOP_K": 0 if selected is None else selected.shape[1]}
    short_rows = metadata.max_query_len * heads
    if metadata.max_query_len > 1 and heads < wide.rows:  # else one token's heads fill any tile
        short_rows = heads
        launch(latent_attention_kernel, wide, out, metadata, short_rows, arguments, constants)
    launch(latent_attention_kernel, narrow, out, metadata, short_rows, arguments, constants)
    return out
