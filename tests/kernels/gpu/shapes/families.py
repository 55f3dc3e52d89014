"""What Gemma 3 and Phi-3 ask of the kernels beyond the other dense models."""

import torch

from clearance.plan import BLOCK_SIZE
from clearance_kernels.ops.activation import gated_gelu
from clearance_kernels.ops.attention import rope_kv_write
from tests.kernels.gpu.harness import paged_batch
from tests.kernels.gpu.shapes.dense import BATCHES, attention, empty


def gemma3_1b():
    gated_gelu(empty(7, 2 * 6912))
    attention(BATCHES[-1], 4, 1, 256, window=512)


def phi3_mini():
    metadata, _ = paged_batch(BATCHES[-1], "meta")
    tokens = len(metadata.positions)
    q, k, v = empty(tokens, 96, 96).chunk(3, dim=1)
    rope_kv_write(q, k, v, empty(tokens, 96, dtype=torch.float32), empty(20_000, 32, 2, BLOCK_SIZE, 96), metadata)
    attention(BATCHES[-1], 32, 32, 96, window=2047)


CASES = [gemma3_1b, phi3_mini]
