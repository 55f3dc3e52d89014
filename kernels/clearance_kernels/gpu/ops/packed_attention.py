# mypy: allow-untyped-decorators
"""An encoder's attention. A tile of rows may span several items, so the grid depends on the captured size alone."""

import math

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.sizing import HOPPER, capability, ceil_div, power_of_two
from clearance_kernels.ops.packed_attention import packed_attention


@triton.jit(do_not_specialize=["starts", "items", "num_rows"])
def packed_attention_kernel(
    out: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    starts: tl.tensor,
    items: tl.tensor,
    num_rows: tl.tensor,
    scale: tl.tensor,
    Q_ROW_STRIDE: tl.constexpr,
    Q_HEAD_STRIDE: tl.constexpr,
    K_ROW_STRIDE: tl.constexpr,
    K_HEAD_STRIDE: tl.constexpr,
    V_ROW_STRIDE: tl.constexpr,
    V_HEAD_STRIDE: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    TILE_DIM: tl.constexpr,
) -> None:
    """The grid is (tiles of rows, heads). Scores are in base 2: `scale` includes log2(e).

    Strides are constants: of other integers Triton notices only multiples of 16, and would not vectorise heads of 72.
    """
    head = tl.program_id(1).to(tl.int64)
    rows = tl.program_id(0) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    dims = tl.arange(0, TILE_DIM)[None, :]
    # Each row's own item. A padded row is left with an empty range.
    first = tl.full((TILE_ROWS,), 0, tl.int32) + num_rows
    last = tl.full((TILE_ROWS,), 0, tl.int32)
    for item in range(items):
        start, stop = tl.load(starts + item), tl.load(starts + item + 1)
        own = (rows >= start) & (rows < stop)
        first, last = tl.where(own, start, first), tl.where(own, stop, last)
    end = tl.max(last, 0)

    wide_rows = rows.to(tl.int64)[:, None]
    inside = (rows < num_rows)[:, None] & (dims < HEAD_DIM)
    queries = tl.load(q + wide_rows * Q_ROW_STRIDE + head * Q_HEAD_STRIDE + dims, inside, 0.0)
    weighted = tl.full((TILE_ROWS, TILE_DIM), 0.0, tl.float32)
    peak = tl.full((TILE_ROWS,), -1e30, tl.float32)  # finite, so that no infinity is subtracted from another
    total = tl.full((TILE_ROWS,), 0.0, tl.float32)
    # Counted from 0: when a loop starts at the result of a reduction, Triton 3.9 stops vectorising its loads.
    begin = tl.min(first, 0)
    for offset in range(0, end - begin, TILE_KEYS):
        key_rows = begin + offset + tl.arange(0, TILE_KEYS)
        present = (key_rows < end)[:, None] & (dims < HEAD_DIM)
        wide_keys = key_rows.to(tl.int64)[:, None]
        keys = tl.load(k + wide_keys * K_ROW_STRIDE + head * K_HEAD_STRIDE + dims, present, 0.0)
        values = tl.load(v + wide_keys * V_ROW_STRIDE + head * V_HEAD_STRIDE + dims, present, 0.0)
        scores = tl.dot(queries, tl.trans(keys), input_precision="ieee") * scale
        visible = (key_rows[None, :] >= first[:, None]) & (key_rows[None, :] < last[:, None])
        scores = tl.where(visible, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        weighted = tl.dot(shares.to(values.dtype), values, weighted * decay[:, None], input_precision="ieee")
        total = total * decay + tl.sum(shares, 1)
        peak = new_peak
    attended = weighted * (1.0 / tl.where(total > 0, total, 1.0))[:, None]
    tl.store(out + (wide_rows * tl.num_programs(1) + head) * HEAD_DIM + dims, attended.to(out.dtype.element_ty), inside)


@packed_attention.register("TRITON")
def _packed_attention(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, scale: float) -> Tensor:
    rows, heads, head_dim = q.shape
    out = q.new_empty(q.shape)
    tile_dim = max(power_of_two(head_dim), 16)
    if q.element_size() == 4 or tile_dim > 128:
        tile_rows, tile_keys = 32, 16
    else:
        tile_rows, tile_keys = 128, 64 if tile_dim <= 64 or capability(q.device) == HOPPER else 32
    packed_attention_kernel[ceil_div(rows, tile_rows), heads](
        *(out, q, k, v, starts, len(starts) - 1, rows, scale * math.log2(math.e)),
        *(stride for x in (q, k, v) for stride in x.stride()[:2]),
        HEAD_DIM=head_dim,
        TILE_ROWS=tile_rows,
        TILE_KEYS=tile_keys,
        TILE_DIM=tile_dim,
        num_warps=8,
        num_stages=3,
    )
    return out
