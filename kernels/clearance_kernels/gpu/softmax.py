# mypy: allow-untyped-decorators
"""Attention's running softmax, and the merging of those that were split. Scores are in base 2.

Rows are numbered as in `schedule`. A split leaves its result in `partials`, [slots, KV heads, TILE_ROWS, DIM], its
weight in `log_totals`, and which rows and which split it had in `parts`, [slots, 4].
"""

import triton
import triton.language as tl

# Finite, so that a row which has seen no key yet subtracts no infinity from another.
_NO_SCORE = tl.constexpr(-1e30)
_PIECE = tl.constexpr(4096)


@triton.jit
def empty_state(TILE_ROWS: tl.constexpr, TILE_DIM: tl.constexpr) -> tl.tuple:
    weighted = tl.full((TILE_ROWS, TILE_DIM), 0.0, tl.float32)
    return weighted, tl.full((TILE_ROWS,), _NO_SCORE, tl.float32), tl.full((TILE_ROWS,), 0.0, tl.float32)


@triton.jit
def fold(state: tl.tuple, scores: tl.tensor, values: tl.tensor) -> tl.tuple:
    weighted, peak, total = state
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    shares = tl.exp2(scores - new_peak[:, None])
    decay = tl.exp2(peak - new_peak)
    weighted = tl.dot(shares.to(values.dtype), values, weighted * decay[:, None], input_precision="ieee")
    return weighted, new_peak, total * decay + tl.sum(shares, 1)


@triton.jit
def _output_rows(rows: tl.tensor, HEADS: tl.constexpr, GROUP: tl.constexpr) -> tl.tensor:
    kv_head = tl.program_id(0) % (HEADS // GROUP)
    return (rows // GROUP).to(tl.int64) * HEADS + kv_head * GROUP + rows % GROUP


@triton.jit
def note_work(parts: tl.tensor, slots: tl.tensor, work: tl.tuple, KV_HEADS: tl.constexpr) -> None:
    """For the merge. Idle slots say so too, since nothing clears `parts`."""
    slot = tl.program_id(0) // KV_HEADS
    if (slot < slots) & (tl.program_id(0) % KV_HEADS == 0):
        for field in tl.static_range(4):
            tl.store(parts + slot * 4 + field, work[field])


@triton.jit
def store_results(
    results: tl.tuple,
    state: tl.tuple,
    value_scale: tl.tensor,
    work: tl.tuple,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
) -> None:
    out, partials, log_totals = results
    weighted, peak, total = state
    first_row, count, _, splits = work
    rows, dims = tl.arange(0, weighted.shape[0]), tl.arange(0, weighted.shape[1])[None, :]
    inside = (rows < count)[:, None] & (dims < DIM)
    total = tl.where(total == 0, 1.0, total)
    attended = weighted * (value_scale / total)[:, None]
    if splits == 1:
        places = _output_rows(first_row + rows, HEADS, GROUP)[:, None] * DIM + dims
        tl.store(out + places, attended.to(out.dtype.element_ty), inside)
    else:
        own = tl.program_id(0) * weighted.shape[0] + rows
        tl.store(partials + own[:, None] * DIM + dims, attended, inside)
        tl.store(log_totals + own, peak + tl.log2(total), rows < count)


@triton.jit
def zero_padding(
    out: tl.tensor, first_token: tl.tensor, tokens: tl.tensor, HEADS: tl.constexpr, DIM: tl.constexpr
) -> None:
    """The programs take pieces of the padded tokens in turn, which saves clearing `out` in a launch of its own."""
    pieces = (HEADS * DIM + _PIECE - 1) // _PIECE
    for piece in range(first_token * pieces + tl.program_id(0), tokens * pieces, tl.num_programs(0)):
        columns = piece % pieces * _PIECE + tl.arange(0, _PIECE)
        tl.store(out + tl.cast(piece // pieces, tl.int64) * HEADS * DIM + columns, 0.0, columns < HEADS * DIM)


@triton.jit
def merge_splits_kernel(
    out: tl.tensor,
    partials: tl.tensor,
    log_totals: tl.tensor,
    parts: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_DIM: tl.constexpr,
    ROWS_AT_ONCE: tl.constexpr,
    SPLITS_AT_ONCE: tl.constexpr,
) -> None:
    """The grid is slots x KV heads. The programs of a tile's splits take its rows in turn."""
    kv_heads = HEADS // GROUP
    part = parts + tl.program_id(0) // kv_heads * 4
    first_row, count, split, splits = tl.load(part), tl.load(part + 1), tl.load(part + 2), tl.load(part + 3)
    dims = tl.arange(0, TILE_DIM)
    for first in range(split * ROWS_AT_ONCE, count, splits * ROWS_AT_ONCE):
        rows = first + tl.arange(0, ROWS_AT_ONCE)
        weighted, peak, total = empty_state(ROWS_AT_ONCE, TILE_DIM)
        for first_split in range(0, splits, SPLITS_AT_ONCE):
            others = first_split + tl.arange(0, SPLITS_AT_ONCE)[:, None]
            places = (tl.program_id(0) + (others - split) * kv_heads) * TILE_ROWS + rows[None, :]
            written = (others < splits) & (rows < count)[None, :]
            logs = tl.load(log_totals + places, written, _NO_SCORE)
            inside = written[:, :, None] & (dims < DIM)[None, None, :]
            attended = tl.load(partials + places[:, :, None] * DIM + dims[None, None, :], inside, 0.0)
            new_peak = tl.maximum(peak, tl.max(logs, 0))
            shares, decay = tl.exp2(logs - new_peak[None, :]), tl.exp2(peak - new_peak)
            weighted = weighted * decay[:, None] + tl.sum(attended * shares[:, :, None], 0)
            peak, total = new_peak, total * decay + tl.sum(shares, 0)
        merged = (weighted / total[:, None]).to(out.dtype.element_ty)
        targets = _output_rows(first_row + rows, HEADS, GROUP)[:, None] * DIM + dims[None, :]
        tl.store(out + targets, merged, (rows < count)[:, None] & (dims < DIM)[None, :])
