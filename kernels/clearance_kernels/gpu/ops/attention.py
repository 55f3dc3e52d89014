"""Launching paged attention. Within a block, the cache is [BLOCK_SIZE, head_dim] and contiguous."""

import math
from functools import cache as memoise

import torch
from torch import Tensor

from clearance_kernels.gpu.attention import decode_kernel, merge_splits_kernel, prefill_kernel
from clearance_kernels.gpu.sizing import ceil_div, multiprocessors, power_of_two
from clearance_kernels.metadata import BLOCK_SIZE, AttentionMetadata, require
from clearance_kernels.ops.attention import paged_attention

_SHORT_ROWS = 64  # a request with more (token, head of the group) rows than this is a prefill
_MAX_SPLITS = 64
_PROGRAMS_PER_MULTIPROCESSOR = 3
_SMALLEST_DOT = 16


@memoise
def _tilings(head_dim: int, element_size: int) -> tuple[dict[str, int], dict[str, int]]:
    """For decode and for prefill. Each fits the 99 KiB of shared memory that the smallest supported GPUs have."""
    tile_dim = max(power_of_two(head_dim), _SMALLEST_DOT)
    if element_size == 4:
        keys, prefill_rows, prefill_warps = (32, 32, 4) if tile_dim <= 128 else (16, 16, 4)
    elif tile_dim <= 64 or tile_dim <= 128:
        keys, prefill_rows, prefill_warps = 64, 128, 8
    else:
        keys, prefill_rows, prefill_warps = 32, 64, 4
    both = {"TILE_KEYS": keys, "TILE_DIM": tile_dim, "num_stages": 3}
    decode = {**both, "TILE_ROWS": _SMALLEST_DOT, "num_warps": 4}
    return decode, {**both, "TILE_ROWS": prefill_rows, "num_warps": prefill_warps}


def _count_splits(programs: int, key_tiles: int, device: torch.device) -> int:
    """As many as keep every multiprocessor reading the cache."""
    wanted = ceil_div(_PROGRAMS_PER_MULTIPROCESSOR * multiprocessors(device), programs)
    return min(wanted, key_tiles, _MAX_SPLITS)


@paged_attention.register("TRITON")
def _paged_attention(
    q: Tensor, cache: Tensor, metadata: AttentionMetadata, scale: float, window: int = 0, chunk: int = 0
) -> Tensor:
    require(metadata, AttentionMetadata)
    tokens, heads, head_dim = q.shape
    requests, kv_heads = metadata.seq_lens.shape[0], cache.shape[1]
    group = heads // kv_heads
    out = q.new_empty(q.shape)
    decode, prefill = _tilings(head_dim, max(q.element_size(), cache.element_size()))
    tables = metadata.block_tables
    tensors = (out, q, cache, metadata.query_starts, metadata.seq_lens, tables)
    strides = (*q.stride()[:2], *cache.stride()[:3], tables.stride(0))
    arguments = (*tensors, *strides, scale * math.log2(math.e), requests)
    shape = {"HEADS": heads, "GROUP": group, "HEAD_DIM": head_dim, "SHORT": _SHORT_ROWS}
    reach = {"WINDOW": window, "CHUNK": chunk, "BLOCK": BLOCK_SIZE}

    most_rows = metadata.max_query_len * group
    if most_rows > _SHORT_ROWS:
        tiles = tokens * group // prefill["TILE_ROWS"] + requests
        prefill_kernel[tiles, kv_heads](*arguments, **shape, **reach, **prefill)

    short_rows = min(most_rows, _SHORT_ROWS)
    tiles = requests * ceil_div(short_rows, decode["TILE_ROWS"])
    key_tiles = ceil_div(tables.shape[1] * BLOCK_SIZE, decode["TILE_KEYS"])
    splits = _count_splits(requests * kv_heads, key_tiles, q.device)
    parts = requests * kv_heads * short_rows * splits if splits > 1 else 1
    partials = q.new_empty((parts, head_dim), dtype=torch.float32)
    log_totals = q.new_empty(parts, dtype=torch.float32)
    decode_kernel[tiles, kv_heads, splits](
        *arguments, tokens, short_rows, partials, log_totals, **shape, **reach, **decode
    )
    if splits > 1:
        merge_splits_kernel[requests, kv_heads, short_rows](
            out,
            partials,
            log_totals,
            metadata.query_starts,
            splits,
            **shape,
            MAX_SPLITS=_MAX_SPLITS,
            TILE_DIM=decode["TILE_DIM"],
            num_warps=max(decode["TILE_DIM"] // 32, 1),
        )
    return out
