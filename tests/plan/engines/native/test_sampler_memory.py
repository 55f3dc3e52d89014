import pytest

from clearance.values import GIB, MIB
from tests.plan import shapes
from tests.plan.resolving import ours

NGRAM = '{"method": "ngram", "num_speculative_tokens": %d, "prompt_lookup_max": 3}'


@pytest.mark.parametrize("drafts", [0, 1, 4])
def test_the_estimate_for_a_gpu_holds_the_penalties_tables_beside_a_full_steps_logits(drafts):
    args = ["--max-num-seqs", "512", *(["--speculative-config", NGRAM % drafts] if drafts else [])]
    full, bare = (ours(shapes.DENSE | own, args=args).plan.memory.overhead_bytes for own in ({}, {"vocab_size": 1}))
    needed = 306 * MIB + 512 * (1 + drafts) * shapes.DENSE["vocab_size"] * (2 + 4)
    assert needed - MIB < full - bare < needed + GIB // 4
