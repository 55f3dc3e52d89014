import platform

import pytest
import torch

from clearance_kernels.op import use_backend
from clearance_kernels.ops.penalties import penalise
from clearance_runtime.sampling.draw import draw
from tests.kernels.cpu.conftest import EMULATED_ARM
from tests.kernels.ops import sampling
from tests.kernels.ops.released_draws import NEAR, SIZES, case, recorded


def test_a_seed_gives_the_tokens_that_it_always_gave(variant):
    sampling.check_released(range(0, len(SIZES), 5 if variant in EMULATED_ARM else 1))


def test_tokens_change_at_the_very_noise_at_which_they_always_did(variant):
    if variant in ("portable", "emulated-avx512") and platform.machine() == "x86_64":
        pytest.skip("without fused multiply-adds the weights differ by rounding")
    for number in range(0, len(SIZES), 5 if variant in EMULATED_ARM else 1):
        (logits, settings), (_, boundary, tokens) = case(number), recorded()[number]
        assert sampling.drawn(logits, [boundary - NEAR, boundary + NEAR], **settings) == tokens, (number, settings)


def test_edges(variant):
    for name in sampling.EDGES:
        sampling.check_edge(name)


def test_a_token_depends_on_neither_the_batch_nor_the_threads(variant, set_threads):
    logits, settings, noise = sampling.mixed_batch(12, 9001)
    before = logits.clone()
    with use_backend("TORCH"):
        expected = draw(logits, settings, noise)
    for threads, rows in (1, 12), (3, 12), (16, 12), (3, 1):
        set_threads(threads)
        assert torch.equal(draw(logits[-rows:], settings[-rows:], noise[-rows:]), expected[-rows:])
    assert torch.equal(logits, before)


@pytest.mark.parametrize("threads", [1, 3])
def test_penalties_match_their_reference_to_the_bit(variant, set_threads, threads):
    set_threads(threads)
    sampling.check_penalties()


@pytest.mark.parametrize(("column", "value"), [(0, 6), (0, -1), (1, 4), (1, -1), (3, 1100)])
def test_penalties_refuse_what_does_not_exist(column, value):
    logits, seen, counts, rows, penalties = sampling.penalty_call()
    rows[2, column] = value
    with use_backend("CPU"), pytest.raises(IndexError, match="does not exist"):
        penalise(logits, seen, counts, rows, penalties)
