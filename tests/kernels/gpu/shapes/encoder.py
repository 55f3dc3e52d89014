"""The vision towers of SmolVLM, Qwen3-VL and Llama 4."""

import torch

from clearance_kernels.ops.packed_attention import packed_attention
from tests.kernels.gpu.shapes.dense import empty


def towers():
    for heads, head_dim in ((12, 64), (16, 72), (16, 88)):
        q, k, v = empty(4096, 3, heads, head_dim).unbind(1)
        packed_attention(q, k, v, empty(9, dtype=torch.int32), 0.1)


CASES = [towers]
