"""Real shapes of the dense models' kernels."""

import torch

from clearance.plan import BLOCK_SIZE
from clearance_kernels.ops.activation import gated_silu
from clearance_kernels.ops.attention import paged_attention, rope_kv_write
from clearance_kernels.ops.norm import add_rms_norm, rms_norm
from clearance_kernels.ops.rope import rotate
from tests.kernels.gpu.harness import paged_batch

# Sizes of 1, of multiples of 16 and of neither, which Triton would tell apart if it were allowed to.
BATCHES = [[(1, 1)], [(1, 256)] * 16, [(3, 40)] * 7, [(512, 512)], [(1, 33), (100, 300)]]
LONGEST = 32768


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def attention(lengths, heads, kv_heads, head_dim, dtype=torch.bfloat16, **reach):
    metadata, _ = paged_batch(lengths, "meta", longest=LONGEST)
    q = empty(len(metadata.positions), heads, head_dim, dtype=dtype)
    paged_attention(q, empty(20_000, kv_heads, 2, BLOCK_SIZE, head_dim, dtype=dtype), metadata, 0.1, **reach)


def qwen3_8b():
    for lengths in BATCHES:
        metadata, _ = paged_batch(lengths, "meta")
        tokens = len(metadata.positions)
        hidden, angles = empty(tokens, 4096), empty(tokens, 128, dtype=torch.float32)
        add_rms_norm(hidden, hidden, empty(4096), 1e-6)
        q, k, v = empty(tokens, 48, 128).split([32, 8, 8], dim=1)
        rope_kv_write(rms_norm(q, empty(128), 1e-6), k, v, angles, empty(20_000, 8, 2, BLOCK_SIZE, 128), metadata)
        rotate(q, angles)
        attention(lengths, 32, 8, 128)
        gated_silu(empty(tokens, 2 * 12288))


def widest_heads_in_chunks():
    attention(BATCHES[-1], 14, 2, 256, chunk=8192)


CASES = [qwen3_8b, widest_heads_in_chunks]
