"""Launching paged attention. Within a block, the cache is [block_size, head_dim] and contiguous."""

import math
from functools import cache as memoise

from torch import Tensor

from clearance_kernels.gpu.attention import paged_attention_kernel
from clearance_kernels.gpu.attention_launch import Tiling, launch
from clearance_kernels.gpu.e4m3 import HAS_CONVERSION, as_kernels_see
from clearance_kernels.gpu.sizing import HOPPER, capability, power_of_two
from clearance_kernels.metadata import AttentionMetadata, require
from clearance_kernels.ops.attention import paged_attention

_MAX_DECODE_ROWS = 64  # of (token, head of the group), in one request
_SMALLEST_DOT = 16


@memoise
def _tilings(head_dim: int, element_size: int, architecture: int, is_fp8: bool) -> tuple[Tiling, Tiling]:
    """For decode and for prefill: the largest that spill no registers and fit in shared memory.

    Reading the block table takes pipeline stages of its own, so it takes five to load one tile while using another.
    """
    dim = max(power_of_two(head_dim), _SMALLEST_DOT)

    def decode(keys: int, stages: int) -> Tiling:
        return Tiling(16, keys, dim, 4, stages, occupancy=3, fewest_keys=64, wide=False)

    def prefill(rows: int, keys: int, stages: int) -> Tiling:
        """Storing and merging a split moves as many bytes as reading two keys for each row."""
        return Tiling(rows, keys, dim, 8, stages, occupancy=2, fewest_keys=4 * rows, wide=True)

    if element_size == 4:
        keys = 64 if dim <= 32 else 16
        return decode(keys, 2), prefill(32, keys, 2)
    if dim > 128:
        return decode(32, 3), prefill(64, 32, 3)
    if architecture == HOPPER:
        return decode(64, 5), prefill(128, 64, 5)
    if is_fp8 and architecture < HAS_CONVERSION:  # widening by shifts takes registers
        return decode(32, 5), prefill(128, 32, 5)
    return decode(64, 3), prefill(128, 32, 5)


@paged_attention.register("TRITON")
def _paged_attention(
    q: Tensor,
    cache: Tensor,
    metadata: AttentionMetadata,
    scale: float,
    window: int = 0,
    chunk: int = 0,
    scales: Tensor | None = None,
) -> Tensor:
    require(metadata, AttentionMetadata)
    group, out = q.shape[1] // cache.shape[1], q.new_empty(q.shape)
    element_size = max(q.element_size(), cache.element_size())
    architecture = capability(q.device)
    decode, prefill = _tilings(q.shape[2], element_size, architecture, cache.element_size() == 1)
    arguments = q, as_kernels_see(cache), scales, *q.stride()[:2], *cache.stride()[:3], scale * math.log2(math.e)
    constants = {"GROUP": group, "WINDOW": window, "CHUNK": chunk, "BLOCK": cache.shape[-2]}
    constants["CONVERTS"] = architecture >= HAS_CONVERSION
    short_rows = metadata.max_query_len * group
    if short_rows > _MAX_DECODE_ROWS:
        short_rows = decode.rows  # one tile a request, since programs that find nothing to do still take time
        launch(paged_attention_kernel, prefill, out, metadata, short_rows, arguments, constants)
    launch(paged_attention_kernel, decode, out, metadata, short_rows, arguments, constants)
    return out
