"""The sampler, at Qwen3's vocabulary."""

import numpy as np
import torch

from clearance_kernels.ops.draw import COLUMNS, Draws, draw_tokens
from clearance_kernels.ops.penalties import penalise
from tests.kernels.gpu.shapes.dense import empty


def sampling():
    vocab_size = 151_936
    seen, counts = (empty(512, width, dtype=torch.int32) for width in (-(-vocab_size // 32), vocab_size))
    for rows, width in (1, 2), (512, 16):
        logits = empty(rows, vocab_size, dtype=torch.float32)
        penalise(logits, seen, counts, empty(rows, width, dtype=torch.int32), empty(rows, 3, dtype=torch.float32))
        draw_tokens(logits, Draws(empty(rows, COLUMNS, dtype=torch.float64), np.ones((rows, COLUMNS))))


CASES = [sampling]
