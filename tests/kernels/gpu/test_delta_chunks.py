from itertools import accumulate

import pytest
import torch
import triton.language as tl

from clearance_kernels.gpu import delta_chunks
from clearance_kernels.gpu.graph import CudaCapturer
from clearance_kernels.gpu.ops import recurrent as launcher
from clearance_kernels.metadata import StateMetadata
from clearance_kernels.op import use_backend
from clearance_kernels.ops.recurrent import delta_rule
from tests.kernels.gpu.harness import Target, assert_matches_reference, on_every_target, on_fewer_targets
from tests.kernels.gpu.stand_in import StandInDriver
from tests.kernels.gpu.traffic import reads_of
from tests.kernels.ops.calls import ints


def call(target, requests, padding=0, heads=2, key_heads=1, key_dim=11, value_dim=9):
    """A request is its length, the slot that it reads, and those that its last tokens write."""
    lengths, reads, _ = zip(*requests, strict=True)
    writes = [slot for length, _, slots in requests for slot in [-1] * (length - len(slots)) + slots] + [-1] * padding
    q, k = target.randn(len(writes), 2 * key_heads, key_dim + 2)[:, :, :key_dim].chunk(2, dim=1)
    v, gates = target.randn(len(writes), heads, value_dim + 1)[:, :, 1:], target.randn(len(writes), 2, heads)
    rates = torch.logspace(-2, 0.5, heads).to(target.device)  # a head that remembers many chunks, and one that forgets
    decay = torch.stack((rates, target.randn(heads).float()))
    metadata = StateMetadata(ints([0, *accumulate(lengths)], v), max(lengths), ints(reads, v), ints(writes, v))
    return q, k, v, gates, decay, target.randn(9, heads, key_dim, value_dim).float(), metadata


def check(target, arguments):
    """The states are float32 in any model, but here they come from products in its type."""
    tolerance = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}[target.dtype]
    assert_matches_reference(delta_rule, *arguments, tolerance=tolerance)


@on_every_target
def test_a_mixed_batch(target):
    """A decode, a new prompt, a prompt that goes on in its own slot and ends in drafts, and an unused request."""
    check(target, call(target, [(1, 1, [1]), (65, -1, [2]), (19, 3, [3, 4, 5]), (0, -1, [])], padding=2))


@on_fewer_targets
def test_any_token_may_keep_its_state_or_none(target):
    check(target, call(target, [(17, 1, [2, *[-1] * 15, 1]), (17, 3, [])], heads=1))


@on_fewer_targets
def test_more_long_requests_than_turns(target, monkeypatch):
    monkeypatch.setattr(launcher, "multiprocessors", lambda device: 1)
    monkeypatch.setattr(launcher, "_SCANS_PER_MULTIPROCESSOR", 4)
    if target.device == "cpu":
        monkeypatch.setattr(delta_chunks, "REQUESTS_PER_LOAD", tl.constexpr(2))
    requests = [(17, 1, [1]), (1, 2, [2]), (18, 3, [3]), (17, -1, [4])]
    check(target, call(target, requests, heads=1, value_dim=33))


@on_every_target
def test_keys_that_repeat_and_never_fade(target):
    """As in a prompt of one token many times. The powers of such a chunk's matrix reach 10^17."""
    q, k, v, gates, decay, *rest = call(target, [(64, 1, [1])], heads=1)
    k[1:], gates[:, 0], decay[0] = k[0], 9, 0
    check(target, (q, k, v / 4, gates, decay, *rest))


@pytest.mark.exhaustive
@on_every_target
@pytest.mark.parametrize("capability", [80, 90])
def test_the_heads_of_qwen3_5(target, capability, monkeypatch):
    if target.device == "cpu":
        monkeypatch.setattr(launcher, "capability", lambda device: capability)
    check(target, call(target, [(200, 1, [1, 2]), (3, 3, [3, 4, 5])], 1, 4, 2, 128, 128))


def test_a_prompt_takes_a_step_for_each_chunk():
    """Each of the scan's steps reads its chunk's values at once. Only the two drafts are read one by one."""
    target = Target("cpu", torch.float16)
    arguments = call(target, [(130, -1, [1, 2, 3])], heads=1)
    with reads_of(arguments[2]) as reads:
        check(target, arguments)
    assert [count // (9 * 2) for count in reads.values()] == [128, 2]


def test_a_graph_follows_the_lengths_of_each_replay():
    target = Target("cpu", torch.float32)
    *tensors, states, captured = call(target, [(21, -1, [1]), (0, -1, [])], heads=1)
    with use_backend("TRITON"):
        step = lambda: (delta_rule(*tensors, states, captured),)  # noqa: E731
        graph = CudaCapturer(StandInDriver()).capture(step, size=21, piecewise=False)
        metadata = call(target, [(1, 1, [1]), (18, 2, [2, 3])], padding=2)[-1]
        for name in ("query_starts", "read_slots", "write_slots"):
            getattr(captured, name).copy_(getattr(metadata, name))
        after = states.clone()
        expected = delta_rule.reference(*tensors, after, metadata)
        torch.testing.assert_close((*graph.replay(), states), (expected, after))
