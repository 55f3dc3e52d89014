import mmap
from dataclasses import replace

import pytest
import torch
import triton.language as tl

from clearance.plan import BLOCK_SIZE
from clearance_kernels.op import use_backend
from clearance_kernels.ops.attention import paged_attention, rope_kv_write
from tests.kernels.gpu.harness import assert_matches_reference, on_every_target, on_fewer_targets, paged_batch


def check(target, lengths, heads=4, kv_heads=1, head_dim=16, padding=0, unused=0, **reach):
    metadata, blocks = paged_batch(lengths, target.device, padding, unused)
    q = target.randn(len(metadata.positions), heads + 2, head_dim)[:, 1:-1]
    cache = target.randn(blocks, 2, kv_heads, 2, BLOCK_SIZE, head_dim)[:, 1]
    assert_matches_reference(paged_attention, q, cache, metadata, 2 * head_dim**-0.5, **reach)


@on_every_target
@pytest.mark.parametrize(
    "lengths",
    [
        pytest.param([(1, 1), (1, 16), (1, 17), (1, 64), (1, 65)], id="decode"),
        pytest.param([(1, 450)], id="decode in many splits"),
        pytest.param([(3, 3), (5, 66), (16, 130)], id="drafts"),
        pytest.param([(17, 17), (33, 161), (32, 96)], id="prefill"),
        pytest.param([(1, 70), (35, 100), (2, 2), (17, 17)], id="mixed"),
    ],
)
def test_ragged_batches_with_padding(target, lengths):
    check(target, lengths, padding=3, unused=1)


@on_fewer_targets
def test_a_large_decode_batch_needs_no_splits(target):
    check(target, [(1, seq_len) for seq_len in (1, 15, 31, 32, 33, 70)], kv_heads=2, padding=15)


@on_fewer_targets
def test_a_prefill_is_found_behind_many_requests(target, monkeypatch):
    many = 257
    if target.device == "cpu":
        many = 3
        monkeypatch.setattr("clearance_kernels.gpu.schedule.REQUESTS_PER_LOAD", tl.constexpr(2))
    check(target, [(17, 17), *[(1, 2)] * many, (17, 20)])


@on_every_target
@pytest.mark.parametrize(("heads", "kv_heads", "head_dim"), [(2, 2, 8), (14, 2, 80), (3, 1, 256), (71, 1, 24)])
def test_head_shapes(target, heads, kv_heads, head_dim):
    prefill = 64 * kv_heads // heads + 2
    check(target, [(1, 40), (prefill, prefill + 3)], heads, kv_heads, head_dim, padding=1)


@on_fewer_targets
@pytest.mark.parametrize(("window", "chunk"), [(1, 0), (33, 0), (0, 5), (0, 48), (20, 48)])
def test_windows_and_chunks(target, window, chunk):
    check(target, [(1, 96), (4, 98), (20, 105)], window=window, chunk=chunk)


@on_fewer_targets
def test_a_bound_above_every_query_length_changes_nothing(target):
    metadata, blocks = paged_batch([(1, 40), (2, 9)], target.device, padding=29)
    q, cache = target.randn(32, 4, 16), target.randn(blocks, 1, 2, BLOCK_SIZE, 16)
    assert_matches_reference(paged_attention, q, cache, replace(metadata, max_query_len=32), 0.25)


@on_fewer_targets
def test_what_other_requests_left_in_the_cache_is_never_read(target):
    metadata, blocks = paged_batch([(1, 35), (20, 52)], target.device)
    q, cache = target.randn(21, 4, 16), target.randn(blocks, 1, 2, BLOCK_SIZE, 16)
    expected = paged_attention.reference(q, cache, metadata, 0.25)
    cache[0] = cache[metadata.block_tables[0, 2], :, :, 3:] = cache[metadata.block_tables[1, 3], :, :, 4:] = torch.nan
    with use_backend("TRITON"):
        torch.testing.assert_close(paged_attention(q, cache, metadata, 0.25), expected, atol=0.03, rtol=0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_blocks_more_than_two_billion_elements_into_the_cache(device):
    metadata, blocks = paged_batch([(1, 1), (20, 20)], device)
    near = torch.zeros(blocks, 1, 2, BLOCK_SIZE, 16, dtype=torch.float16, device=device)
    block_stride = 2**30 + 512
    elements = (blocks - 1) * block_stride + near.stride(0)
    if device == "cpu":  # only the pages that are touched take memory
        memory = torch.frombuffer(mmap.mmap(-1, 2 * elements), dtype=torch.float16)
    else:
        memory = near.new_empty(elements)
    far = memory.as_strided(near.shape, (block_stride, *near.stride()[1:]))
    q, k, v = torch.randn(21, 6, 16).to(near).split([4, 1, 1], dim=1)

    rope_kv_write.reference(q, k, v, None, near, metadata)
    with use_backend("TRITON"):
        found = paged_attention(rope_kv_write(q, k, v, None, far, metadata), far, metadata, 0.25)
    torch.testing.assert_close(found, paged_attention.reference(q, near, metadata, 0.25), atol=4e-3, rtol=4e-3)
