"""Real shapes of the kernels of Llama 4, DeepSeek V3.2 and Qwen3.5, as one of eight ranks or the only one has them."""

import torch

from clearance.plan import BLOCK_SIZE
from clearance_kernels.metadata import IndexerMetadata, LatentMetadata, StateMetadata
from clearance_kernels.ops.experts import Experts, grouped_linear, sum_pairs
from clearance_kernels.ops.gates import gated_rms_norm, scale_queries, sigmoid_gate
from clearance_kernels.ops.indexer import rope_index_write, select_tokens
from clearance_kernels.ops.latent import latent_attention, rope_latent_write
from clearance_kernels.ops.linear import Fp8Matrix, linear
from clearance_kernels.ops.recurrent import causal_conv, delta_rule
from clearance_kernels.ops.routing import Routing, group_pairs, route
from tests.kernels.gpu.harness import paged_batch
from tests.kernels.gpu.shapes.dense import LONGEST, empty

FP8 = torch.float8_e4m3fn


def floats(*shape):
    return empty(*shape, dtype=torch.float32)


def ints(*shape):
    return empty(*shape, dtype=torch.int32)


def fp8_experts(count, rows, columns, block):
    scales = floats(count, rows // block[0], columns // block[1])
    return Experts(empty(count, rows, columns, dtype=torch.uint8), count, rows, columns, FP8, scales, block)


def mixture(tokens, routing, experts):
    chosen, weights = route(floats(tokens, experts.count), routing)
    x = empty(tokens, 1, experts.in_features).expand(-1, routing.top_k, -1)
    pairs = grouped_linear(x, experts, *group_pairs(chosen, experts.count), weights)
    sum_pairs(pairs, empty(tokens, experts.out_features))


def llama4():
    scale_queries(empty(7, 56, 128)[:, :40], ints(7), 8192, 0.1)
    mixture(4096, Routing(1), Experts(empty(16, 2048, 5120), 16, 2048, 5120, torch.bfloat16))
    mixture(7, Routing(1), fp8_experts(128, 2048, 5120, (1, 5120)))


def deepseek_v32():
    routing = Routing(8, normalise=True, scale=2.5, bias=floats(256), groups=8, top_groups=4)
    mixture(2048, routing, fp8_experts(256, 512, 7168, (128, 128)))
    data = empty(7168, 2048, dtype=torch.uint8)
    linear(empty(512, 2048), Fp8Matrix(data, 7168, 2048, FP8, scales=floats(56, 16), block=(128, 128)))
    narrow = empty(128, 7168, dtype=torch.uint8)  # which a few rows take in splits
    linear(empty(3, 7168), Fp8Matrix(narrow, 128, 7168, FP8, scales=floats(1, 56), block=(128, 128)))

    indexer, _ = paged_batch([(3, 5000)], "meta", kind=IndexerMetadata)
    keys = empty(20_000, BLOCK_SIZE, 128)
    q = rope_index_write(empty(3, 64, 128), empty(3, 128), floats(3, 64), keys, indexer)
    selected = select_tokens(q, empty(3, 64), keys, indexer, 2048)
    for lengths, heads, sparse in (([(3, 5000)], 16, selected), ([(64, 64)], 128, None)):
        latent, _ = paged_batch(lengths, "meta", kind=LatentMetadata, longest=LONGEST)
        tokens, cache = len(latent.positions), empty(20_000, BLOCK_SIZE, 576)
        q = empty(tokens, heads, 192)[:, :, 128:]
        q = rope_latent_write(q, empty(tokens, 512), empty(tokens, 64), floats(tokens, 64), cache, latent)
        latent_attention(empty(tokens, heads, 512), q, cache, latent, 0.1, sparse)


def qwen3_5():
    metadata = StateMetadata(ints(4), 68, ints(3), ints(70))
    convolved = causal_conv(empty(70, 12288)[:, :8192], empty(4, 8192), empty(100, 3, 8192), metadata)
    q, k, v = convolved.view(70, 64, 128).split([16, 16, 32], dim=1)
    recalled = delta_rule(q, k, v, empty(70, 2, 32), floats(2, 32), floats(100, 32, 128, 128), metadata)
    gated_rms_norm(recalled, recalled, floats(128), 1e-6)
    sigmoid_gate(empty(7, 4096), empty(7, 4096))
    route(empty(7, 256), Routing(8, softmax=True, normalise=True))


CASES = [llama4, deepseek_v32, qwen3_5]
