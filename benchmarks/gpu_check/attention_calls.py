"""The kernels that look across a request's tokens."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.gpu_check.calls import Comparison, Make, ints, paged, random
from benchmarks.gpu_check.workloads import Workload
from clearance.plan import BLOCK_SIZE
from clearance_kernels.metadata import AttentionMetadata, IndexerMetadata, LatentMetadata, StateMetadata
from clearance_kernels.ops.attention import paged_attention, rope_kv_write
from clearance_kernels.ops.indexer import select_tokens
from clearance_kernels.ops.latent import latent_attention
from clearance_kernels.ops.packed_attention import packed_attention
from clearance_kernels.ops.recurrent import causal_conv, delta_rule

Groups = list[tuple[int, int, int]]  # how many requests, the new tokens of each, and its context


def _batch(work: Workload, groups: Groups) -> tuple[Tensor, Tensor, AttentionMetadata]:
    shapes = [(length, context) for count, length, context in groups for _ in range(count)]
    (metadata, blocks), model = paged(work, AttentionMetadata, shapes), work.large
    q = random(work, len(metadata.positions), model.heads, model.head_dim)
    return q, random(work, blocks, model.kv_heads, 2, BLOCK_SIZE, model.head_dim), metadata


def _attention(work: Workload, groups: Groups) -> Comparison:
    """Torch has no paged attention, so it gets contiguous keys and values, and a call for each group."""
    model, fused = work.large, []
    for count, length, context in groups:
        q = random(work, count, length, model.heads, model.head_dim).transpose(1, 2)
        k, v = random(work, 2, count, model.kv_heads, context, model.head_dim)
        mask = causal_lower_right(length, context) if 1 < length < context else None
        fused.append(partial(scaled_dot_product_attention, q, k, v, mask, is_causal=length == context, enable_gqa=True))
    ours = partial(paged_attention, *_batch(work, groups), model.head_dim**-0.5)
    return Comparison(ours, lambda: [call() for call in fused])


def _fp8_cache(work: Workload, groups: Groups) -> Comparison:
    q, cache, metadata = _batch(work, groups)
    attend = partial(paged_attention, q, metadata=metadata, scale=work.large.head_dim**-0.5)
    return Comparison(partial(attend, cache.to(torch.float8_e4m3fn)), partial(attend, cache), "unquantised")


def _rope(work: Workload, tokens: int) -> Comparison:
    q, cache, metadata = _batch(work, [(1, tokens, tokens)])
    k, v = random(work, 2, tokens, work.large.kv_heads, work.large.head_dim)
    return Comparison(partial(rope_kv_write, q, k, v, random(work, tokens, q.shape[2]).float(), cache, metadata))


def _packed(work: Workload, items: int, tokens: int) -> Comparison:
    qkv = random(work, 3, items, tokens, work.tower.heads, work.tower.hidden // work.tower.heads)
    q, k, v = qkv.flatten(1, 2)
    ours = partial(packed_attention, q, k, v, ints(work, torch.arange(items + 1) * tokens), q.shape[2] ** -0.5)
    return Comparison(ours, partial(scaled_dot_product_attention, *qkv.transpose(2, 3)))


def _latent(work: Workload, length: int, context: int) -> Comparison:
    heads, rank, rotary = work.others.latent_heads, work.others.latent_rank, work.large.head_dim // 2
    metadata, blocks = paged(work, LatentMetadata, [(length, context)])
    queries = random(work, length, heads, rank), random(work, length, heads, rotary)
    cache = random(work, blocks, BLOCK_SIZE, rank + rotary)
    return Comparison(partial(latent_attention, *queries, cache, metadata, rank**-0.5, None))


def _indexer(work: Workload, context: int) -> Comparison:
    (metadata, blocks), width = paged(work, IndexerMetadata, [(1, context)]), work.large.head_dim
    heads = 4 * work.others.latent_heads
    inputs = random(work, 1, heads, width), random(work, 1, heads), random(work, blocks, BLOCK_SIZE, width)
    return Comparison(partial(select_tokens, *inputs, metadata, context // 8))


def _one_prompt(work: Workload, tokens: int) -> StateMetadata:
    return StateMetadata(ints(work, [0, tokens]), tokens, ints(work, [-1]), ints(work, [-1] * (tokens - 1) + [1]))


def _delta_rule(work: Workload, tokens: int) -> Comparison:
    heads, width = work.others.delta_heads, work.large.head_dim
    q, k = random(work, 2, tokens, heads // 2, width)
    inputs = q, k, random(work, tokens, heads, width), random(work, tokens, 2, heads)
    decay, states = torch.rand(2, heads, device=work.device), torch.zeros(2, heads, width, width, device=work.device)
    return Comparison(partial(delta_rule, *inputs, decay, states, _one_prompt(work, tokens)))


def _convolution(work: Workload, tokens: int) -> Comparison:
    channels = 2 * work.others.delta_heads * work.large.head_dim
    inputs = random(work, tokens, channels), random(work, 4, channels), random(work, 2, 3, channels)
    return Comparison(partial(causal_conv, *inputs, _one_prompt(work, tokens)))


def calls(work: Workload) -> dict[str, Make]:
    tokens, slow, far = work.kernel_tokens, work.others.slow_tokens, work.decode_shapes[0][1]
    even = {f"prefill attention, {tokens} tokens": [(1, tokens, tokens)]}
    even |= {
        f"decode attention, {count} x {context} tokens": [(count, 1, context)] for count, context in work.decode_shapes
    }
    uneven = {
        f"attention, a decode at {far} tokens beside a short prompt": [(1, 1, far), (1, 16, 16)],
        f"attention, 16 new tokens at {far}": [(1, 16, far)],
    }
    return {
        **{name: partial(_attention, work, groups) for name, groups in (even | uneven).items()},
        f"RoPE + KV write, {tokens} tokens": partial(_rope, work, tokens),
        f"delta rule, {slow} tokens": partial(_delta_rule, work, slow),
        f"causal convolution, {slow} tokens": partial(_convolution, work, slow),
        f"latent attention, {slow} tokens": partial(_latent, work, slow, slow),
        f"latent attention, a decode at {far} tokens": partial(_latent, work, 1, far),
        f"indexer, a decode at {far} tokens": partial(_indexer, work, far),
        f"encoder attention, 4 x {slow} tokens": partial(_packed, work, 4, slow),
        **{f"{name}, FP8 cache": partial(_fp8_cache, work, groups) for name, groups in even.items()},
    }
