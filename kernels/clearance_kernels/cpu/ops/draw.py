import torch
from torch import Tensor

from clearance_kernels.cpu import library
from clearance_kernels.cpu.launch import Raw, expect_shape, launch, new, strided
from clearance_kernels.ops.draw import COLUMNS, Draws, draw_tokens

_SLACK = 128  # as in csrc/draw.c


@draw_tokens.register("CPU")
def _draw_tokens(logits: Tensor, draws: Draws) -> Tensor:
    rows, vocab_size = logits.shape
    expect_shape("the draws", draws.table, rows, COLUMNS)
    if draws.table.dtype is not torch.float64 or not draws.table.is_contiguous():
        raise TypeError("the draws must be contiguous, and float64")
    threads, room = min(library.threads(), rows), (vocab_size // _SLACK + 2) * _SLACK
    tokens, scratch = new(rows, dtype=torch.int32), new(threads, 4, room)
    launch("draw_tokens", rows, *strided(logits), vocab_size, Raw(draws.table), scratch, threads, room, tokens)
    return tokens
