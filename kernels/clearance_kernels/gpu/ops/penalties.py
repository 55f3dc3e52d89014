# mypy: allow-untyped-decorators
"""The repetition, presence and frequency penalties. Only the logits of tokens that were seen are touched."""

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.sizing import ceil_div, power_of_two
from clearance_kernels.ops.penalties import penalise

_TILE_TOKENS = 1024


@triton.jit(do_not_specialize=["width"])
def penalise_kernel(
    logits: tl.tensor,
    seen: tl.tensor,
    counts: tl.tensor,
    rows: tl.tensor,
    penalties: tl.tensor,
    logits_stride: tl.tensor,
    width: tl.tensor,
    VOCAB: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    rows += tl.program_id(0) * width
    penalties += tl.program_id(0) * 3
    repetition, presence, frequency = tl.load(penalties), tl.load(penalties + 1), tl.load(penalties + 2)
    request = tl.load(rows + 1).to(tl.int64)
    ids = tl.program_id(1) * TILE + tl.arange(0, TILE)
    words = tl.load(seen + request * ((VOCAB + 31) // 32) + ids // 32, ids < VOCAB, 0)
    is_seen = (words >> ids % 32) & 1 != 0
    counted = tl.where((presence != 0) | (frequency != 0), VOCAB, 0)
    times = tl.load(counts + request * VOCAB + ids, is_seen & (ids < counted), 0)
    for column in range(2, width):
        times += (ids == tl.load(rows + column)).to(tl.int32)
    touched = (is_seen | (times > 0)) & (ids < VOCAB)
    logits += tl.load(rows).to(tl.int64) * logits_stride + ids
    x = tl.load(logits, touched, 0.0)
    x = tl.where(x > 0, tl.div_rn(x, repetition), x * repetition)
    tl.store(logits, tl.where(times > 0, x - (presence + frequency * times.to(tl.float32)), x), touched)


@penalise.register("TRITON")
def _penalise(logits: Tensor, seen: Tensor, counts: Tensor, rows: Tensor, penalties: Tensor) -> None:
    (count, width), vocab_size = rows.shape, logits.shape[1]
    tile = min(power_of_two(vocab_size), _TILE_TOKENS)
    # Each product is rounded, as in the reference.
    penalise_kernel[count, ceil_div(vocab_size, tile)](
        logits, seen, counts, rows, penalties, logits.stride(0), width, vocab_size, tile, enable_fp_fusion=False
    )
