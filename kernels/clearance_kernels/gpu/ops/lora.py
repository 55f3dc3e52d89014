# mypy: allow-untyped-decorators
"""Low-rank updates in two launches, whose grids are large enough for any mix of slots.

A is narrow, so its product is split along the input features. The splits depend only on the layer, and are added in
order, so a row's result does not depend on the batch.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.ops.experts import find_tile, most_tiles, pairs_of
from clearance_kernels.gpu.sizing import ceil_div, power_of_two
from clearance_kernels.ops.lora import BLOCK, Lora, add_lora, add_lora_embedding

_TILE_ROWS, _TILE_RANK, _TILE_IN = 16, 16, 128
_SPLIT_FEATURES, _MAX_SPLITS = 1024, 8


@triton.jit
def _add_product(left: tl.tensor, right: tl.tensor, total: tl.tensor) -> tl.tensor:
    """Operands of two types meet in float32, so that neither is rounded."""
    if left.dtype != right.dtype:
        left, right = left.to(tl.float32), right.to(tl.float32)
    return tl.dot(left, right, total, input_precision="ieee")


@triton.jit
def lora_shrink_kernel(
    narrow: tl.tensor,
    x: tl.tensor,
    down: tl.tensor,
    ranks: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    x_stride: tl.tensor,
    SLOTS: tl.constexpr,
    TILE_SLOTS: tl.constexpr,
    PARTS: tl.constexpr,
    RANK: tl.constexpr,
    SPLITS: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_RANK: tl.constexpr,
    IN: tl.constexpr,
    DEPTH: tl.constexpr,
    SPAN: tl.constexpr,
    TILE_IN: tl.constexpr,
) -> None:
    """The grid is (parts times tiles of the rank, tiles of rows, splits). `narrow` is [rows, splits, parts, rank]."""
    slot, tile = find_tile(starts + 1, SLOTS, TILE_SLOTS, TILE_ROWS)
    if slot >= SLOTS:
        return
    part, first, split = tl.program_id(0) % PARTS, tl.program_id(0) // PARTS * TILE_RANK, tl.program_id(2)
    rank = tl.load(ranks + slot * PARTS + part)
    if first >= rank:
        return

    rows, present = pairs_of(order, starts + 1, slot, tile, TILE_ROWS)
    own = first + tl.arange(0, TILE_RANK)
    down += ((slot * PARTS + part) * RANK + own[None, :]) * DEPTH
    total = tl.zeros((TILE_ROWS, TILE_RANK), tl.float32)
    for offset in range(0, SPAN, TILE_IN):
        features = split * SPAN + offset + tl.arange(0, TILE_IN)
        inside = features < IN
        inputs = tl.load(x + rows[:, None] * x_stride + features[None, :], present[:, None] & inside[None, :], 0.0)
        weights = tl.load(down + features[:, None], inside[:, None] & (own < rank)[None, :], 0.0)
        total = _add_product(inputs, weights, total)
    narrow += ((rows[:, None] * SPLITS + split) * PARTS + part) * RANK
    tl.store(narrow + own[None, :], total, present[:, None] & (own < rank)[None, :])


@triton.jit
def lora_expand_kernel(
    y: tl.tensor,
    narrow: tl.tensor,
    up: tl.tensor,
    ranks: tl.tensor,
    scales: tl.tensor,
    blocks: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    y_stride: tl.tensor,
    SLOTS: tl.constexpr,
    TILE_SLOTS: tl.constexpr,
    PARTS: tl.constexpr,
    RANK: tl.constexpr,
    SPLITS: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_RANK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The grid is (blocks, tiles of rows)."""
    slot, tile = find_tile(starts + 1, SLOTS, TILE_SLOTS, TILE_ROWS)
    if slot >= SLOTS:
        return
    block = tl.program_id(0)
    part = tl.load(blocks + 3 * block)
    rank = tl.load(ranks + slot * PARTS + part)
    if rank == 0:
        return

    rows, present = pairs_of(order, starts + 1, slot, tile, TILE_ROWS)
    columns = tl.arange(0, BLOCK)
    up += (slot * tl.num_programs(0) + block) * RANK * BLOCK + columns[None, :]
    narrow += (rows[:, None] * SPLITS * PARTS + part) * RANK
    total = tl.zeros((TILE_ROWS, BLOCK), tl.float32)
    for first in range(0, rank, TILE_RANK):
        own = first + tl.arange(0, TILE_RANK)
        inputs = tl.zeros((TILE_ROWS, TILE_RANK), tl.float32)
        for split in tl.static_range(SPLITS):
            inputs += tl.load(narrow + split * PARTS * RANK + own[None, :], present[:, None] & (own < rank), 0.0)
        weights = tl.load(up + own[:, None] * BLOCK, (own < rank)[:, None], 0.0)
        total = _add_product(inputs.to(y.dtype.element_ty), weights, total)
    y += rows[:, None] * y_stride + tl.load(blocks + 3 * block + 1) + columns[None, :]
    inside = present[:, None] & (columns < tl.load(blocks + 3 * block + 2))[None, :]
    total = tl.load(y, inside, 0.0).to(tl.float32) + total * tl.load(scales + slot * PARTS + part)
    tl.store(y, total.to(y.dtype.element_ty), inside)


def _sizes(lora: Lora, splits: int) -> dict[str, int]:
    slots, parts, rank, _ = lora.down.shape
    shape = {"SLOTS": slots, "PARTS": parts, "RANK": rank, "SPLITS": splits}
    return shape | {"TILE_SLOTS": power_of_two(slots), "TILE_ROWS": _TILE_ROWS, "TILE_RANK": _TILE_RANK}


def _expand(y: Tensor, narrow: Tensor, lora: Lora, order: Tensor, starts: Tensor) -> Tensor:
    grid = len(lora.blocks), most_tiles(len(y), len(lora.down), _TILE_ROWS)
    tables = lora.up, lora.ranks, lora.scales, lora.blocks, order, starts
    lora_expand_kernel[grid](y, narrow, *tables, y.stride(0), BLOCK=BLOCK, **_sizes(lora, narrow.shape[1]))
    return y


@add_lora.register("TRITON")
def _add_lora(y: Tensor, x: Tensor, lora: Lora, slots: Tensor, order: Tensor, starts: Tensor) -> Tensor:
    count, parts, rank, depth = lora.down.shape
    splits = min(ceil_div(depth, _SPLIT_FEATURES), _MAX_SPLITS)
    narrow = x.new_empty((len(x), splits, parts, rank), dtype=torch.float32)
    grid = parts * ceil_div(rank, _TILE_RANK), most_tiles(len(x), count, _TILE_ROWS), splits
    lora_shrink_kernel[grid](
        narrow,
        x,
        lora.down,
        lora.ranks,
        order,
        starts,
        x.stride(0),
        IN=lora.in_features,
        DEPTH=depth,
        SPAN=ceil_div(depth, splits * _TILE_IN) * _TILE_IN,
        TILE_IN=_TILE_IN,
        **_sizes(lora, splits),
    )
    return _expand(y, narrow, lora, order, starts)


@add_lora_embedding.register("TRITON")
def _add_lora_embedding(
    y: Tensor, ids: Tensor, first_id: int, lora: Lora, slots: Tensor, order: Tensor, starts: Tensor
) -> Tensor:
    columns = ids - first_id
    held = (columns >= 0) & (columns < lora.in_features)
    found = lora.down[(slots - 1).clamp(min=0), 0, :, columns.clamp(0, lora.in_features - 1)]
    return _expand(y, torch.where(held[:, None], found.float(), 0.0).contiguous()[:, None, None], lora, order, starts)
