"""How attention's work is shared among programs. The interpreter poses as a GPU of 4 multiprocessors."""

import random
from dataclasses import fields, replace

import pytest
import torch

from clearance.plan import BLOCK_SIZE
from clearance_kernels.gpu.graph import CudaCapturer
from clearance_kernels.metadata import IndexerMetadata, LatentMetadata
from clearance_kernels.op import use_backend
from clearance_kernels.ops.attention import paged_attention
from clearance_kernels.ops.indexer import select_tokens
from clearance_kernels.ops.latent import latent_attention
from tests.kernels.gpu.harness import Target, assert_matches_reference, on_fewer_targets, paged_batch
from tests.kernels.gpu.stand_in import StandInDriver
from tests.kernels.gpu.test_attention import check
from tests.kernels.gpu.traffic import reads_of

HALF = Target("cpu", torch.float16)
ENTRY_BYTES = 64  # of a token, in either kind of cache


def keys_read(op, cache, *args):
    """By each program that has work, most first."""
    with reads_of(cache) as reads:
        assert_matches_reference(op, *args)
    return sorted((count // ENTRY_BYTES for count in reads.values()), reverse=True)


def paged_reads(lengths, **padding):
    metadata, blocks = paged_batch(lengths, **padding)
    q, cache = HALF.randn(len(metadata.positions), 4, 16), HALF.randn(blocks, 1, 2, BLOCK_SIZE, 16)
    return keys_read(paged_attention, cache, q, cache, metadata, 0.5)


def latent_call(target, lengths, heads, top_k, **padding):
    metadata, blocks = paged_batch(lengths, target.device, kind=LatentMetadata, **padding)
    tokens, selected = len(metadata.positions), None
    if top_k:
        q, keys = target.randn(tokens, 2, 4), target.randn(blocks, BLOCK_SIZE, 4)
        selected = select_tokens.reference(q, q[:, :, 0], keys, IndexerMetadata(**vars(metadata)), top_k)
    queries = target.randn(tokens, heads, 24), target.randn(tokens, heads, 8)
    return *queries, target.randn(blocks, BLOCK_SIZE, 32), metadata, 0.3, selected


def latent_reads(lengths, heads, top_k=0):
    call = latent_call(HALF, lengths, heads, top_k)
    return keys_read(latent_attention, call[2], *call)


def test_a_long_decode_splits_as_it_would_alone():
    """Beside a short prompt, a short decode and padding, as in a piecewise graph."""
    assert paged_reads([(1, 768), (20, 20)], padding=11, unused=14) == [64] * 12 + [20]


def test_each_request_splits_by_its_own_length():
    assert paged_reads([(1, 30), (1, 1024), (1, 256), (1, 100)]) == [128] * 10 + [100, 30]


def test_a_full_batch_does_not_split():
    assert paged_reads([(1, 100)] * 12) == [100] * 12


def test_a_short_prefill_splits_its_cached_prefix():
    assert paged_reads([(20, 2048)]) == [512] * 4


@pytest.mark.parametrize(
    ("lengths", "heads", "expected"),
    [
        pytest.param([(16, 16)], 16, [16, 12, 8, 4], id="four tokens of a prefill share a read"),
        pytest.param([(4, 200)], 16, [200], id="so do drafts"),
        pytest.param([(1, 200)], 64, [200], id="and 64 heads"),
        pytest.param([(3, 768), (1, 9)], 16, [256] * 3 + [9], id="a long context splits"),
    ],
)
def test_latent_attention_shares_its_reads(lengths, heads, expected):
    assert latent_reads(lengths, heads) == expected


def test_sparse_attention_shares_reads_until_tokens_choose_their_own_keys():
    assert latent_reads([(10, 42)], 16, top_k=40) == [40, 40, 40, 36]  # two tokens alone, and two tiles of four


def test_two_tokens_share_each_read_of_the_indexers_cache():
    metadata, blocks = paged_batch([(1, 30), (6, 50), (2, 9)], padding=1, kind=IndexerMetadata)
    q, cache = HALF.randn(10, 3, 32).round(), HALF.randn(blocks, BLOCK_SIZE, 32).round()
    assert keys_read(select_tokens, cache, q, q[:, :, 0].contiguous(), cache, metadata, 10) == [50, 48, 46, 30]


@on_fewer_targets
@pytest.mark.parametrize("reach", [{}, {"window": 700}, {"chunk": 600}], ids=str)
def test_a_prefill_in_splits_across_a_chunks_end(target, reach):
    check(target, [(20, 1205)], padding=1, **reach)


def test_a_graph_splits_by_the_lengths_of_each_replay():
    captured, _ = paged_batch([(1, 1), (1, 1)], longest=256)
    q, cache = torch.randn(2, 4, 16), torch.randn(20, 1, 2, BLOCK_SIZE, 16)
    with use_backend("TRITON"):
        graph = CudaCapturer(StandInDriver()).capture(
            lambda: (paged_attention(q, cache, captured, 0.5),), size=2, piecewise=False
        )
        for lengths in ([(1, 256), (1, 3)], [(1, 5), (1, 130)]):
            metadata, _ = paged_batch(lengths, longest=256)
            for field in fields(metadata):
                if field.name != "max_query_len":
                    getattr(captured, field.name).copy_(getattr(metadata, field.name))
            torch.testing.assert_close(graph.replay()[0], paged_attention.reference(q, cache, metadata, 0.5))


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(16))
def test_random_batches(seed):
    rng, target = random.Random(seed), Target("cpu", torch.float32)
    query_lens = rng.choices([1, 1, 2, 5, 19], k=rng.randint(1, 4))
    lengths = [(count, count + rng.choice([0, 30, 200, 500])) for count in query_lens]
    padding = {"padding": rng.randrange(4), "unused": rng.randrange(3)}
    if seed % 2:
        check(target, lengths, rng.choice([2, 6, 14]), 2, **padding, window=rng.choice([0, 150]))
    else:
        *tensors, metadata, scale, selected = latent_call(
            target, lengths, rng.choice([3, 20]), seed % 4 * 102, **padding
        )
        assert_matches_reference(latent_attention, *tensors, replace(metadata, max_query_len=19), scale, selected)
