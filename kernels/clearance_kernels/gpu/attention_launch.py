"""Launching a kernel that follows `schedule`: a grid that holds any batch within the bounds, and the merge."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from clearance_kernels.gpu.schedule import MAX_SPLITS
from clearance_kernels.gpu.sizing import ceil_div, multiprocessors
from clearance_kernels.gpu.softmax import merge_splits_kernel
from clearance_kernels.metadata import PagedMetadata

# What such a kernel takes after `out, partials, log_totals, parts`. All of it varies with the batch.
BATCH_ARGUMENTS = ["query_starts", "seq_lens", "tables", "table_stride", "requests", "short_rows", "slots", "tokens"]
_MERGED_AT_ONCE = 8192  # elements


class Tiling(NamedTuple):
    rows: int
    keys: int
    dim: int
    warps: int
    stages: int
    occupancy: int  # the programs to aim for on each multiprocessor
    fewest_keys: int  # that are worth a split
    wide: bool


def launch(
    kernel: Any,
    tiling: Tiling,
    out: Tensor,
    metadata: PagedMetadata,
    short_rows: int,
    arguments: tuple[Any, ...],
    constants: dict[str, Any],
) -> None:
    """`arguments` are the kernel's own. `constants` has GROUP and BLOCK, and TOP_K if attention can be sparse."""
    (tokens, heads, dim), tables, group = out.shape, metadata.block_tables, constants["GROUP"]
    requests, kv_heads = tables.shape[0], heads // group
    if tiling.wide:
        tiles = tokens * group // tiling.rows + min(requests, tokens * group // (short_rows + 1))
    elif constants.get("TOP_K"):
        tiles = tokens * ceil_div(group, tiling.rows)
    else:
        tiles = min(tokens * group // tiling.rows + requests, requests * ceil_div(short_rows, tiling.rows))
    programs = ceil_div(tiling.occupancy * multiprocessors(out.device), kv_heads)
    most_splits = min(ceil_div(tables.shape[1] * constants["BLOCK"], tiling.fewest_keys), MAX_SPLITS.value)
    slots = min(2 * programs, tiles * most_splits) if most_splits > 1 else 0

    log_totals = out.new_empty((slots * kv_heads or 1) * tiling.rows, dtype=torch.float32)
    results = out, log_totals.new_empty((log_totals.shape[0], dim)), log_totals, tables.new_empty((slots or 1, 4))
    batch = metadata.query_starts, metadata.seq_lens, tables, tables.stride(0), requests, short_rows, slots, tokens
    shape = {"HEADS": heads, "DIM": dim, "TILE_ROWS": tiling.rows, "TILE_DIM": tiling.dim}
    kernel[((slots + tiles) * kv_heads,)](
        *results,
        *batch,
        *arguments,
        **shape,
        **constants,
        TILE_KEYS=tiling.keys,
        WIDE=tiling.wide,
        PROGRAMS=programs,
        FEWEST_KEYS=tiling.fewest_keys,
        num_warps=tiling.warps,
        num_stages=tiling.stages,
    )
    if slots:
        rows = max(tiling.rows // 32, 1)  # neither many rows in two splits nor many splits then take long
        splits = min(max(_MERGED_AT_ONCE // (rows * tiling.dim), 1), MAX_SPLITS.value)
        # With no limit given, ptxas spills a few values of heads of 96 to get down to 80 registers.
        merge_splits_kernel[(slots * kv_heads,)](
            *results,
            **shape,
            GROUP=group,
            ROWS_AT_ONCE=rows,
            SPLITS_AT_ONCE=splits,
            num_warps=tiling.warps,
            maxnreg=128,
        )
