"""Scheduling a step before the last one's tokens are read changes no token."""

import random
from contextlib import closing

import pytest
import torch

from clearance_runtime import LLM, SamplingParams, StructuredOutputsParams
from clearance_runtime.sampling import grammar
from clearance_runtime.sequence import Sequence
from tests.runtime.checkpoints import assert_matches, generate, greedy, open_engine, random_prompts, save_tiny
from tests.runtime.text.vocabularies import save_byte_tokenizer

LETTERS = list(range(64, 70))  # a to f; so few that stops come soon, and n-grams repeat
KINDS = [
    {"temperature": 0},
    {"top_k": 20, "top_p": 0.9, "logprobs": 2, "prompt_logprobs": 1},
    {"allowed_token_ids": LETTERS, "stop": ["abc", "ff"], "min_tokens": 3},
    {"allowed_token_ids": LETTERS, "stop_token_ids": [66], "n": 2},
    {"allowed_token_ids": LETTERS[:2]},
    {"repetition_penalty": 1.4, "frequency_penalty": 0.7},
    {"structured_outputs": StructuredOutputsParams(regex="(ab|cd|x{3}){4,12}")},
    {"max_tokens": 1},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = save_byte_tokenizer(tmp_path_factory.mktemp("bytes"))
    save_tiny(folder, vocab_size=264, max_position_embeddings=64)
    return folder


def speculation(method, folder):
    own = {"ngram": {"prompt_lookup_min": 1, "prompt_lookup_max": 2}, "draft_model": {"model": str(folder)}}
    return {"speculative_config": {"method": method, "num_speculative_tokens": 3, **own[method]}} if method else {}


def replies(folder, **keywords):
    """What a crowd of requests gets from a cache that is too small for it, and the engine's statistics."""
    rng = random.Random(0)
    prompts = ["abcab" * rng.choice([1, 3, 7, 7]) + str(rng.randrange(3)) for _ in range(3 * len(KINDS))]
    params = [SamplingParams(**{"seed": seed, "max_tokens": 40} | kind) for seed, kind in enumerate(3 * KINDS)]
    sizes = {"max_num_seqs": 5, "max_num_batched_tokens": 24, "num_gpu_blocks_override": 9}
    with LLM(folder, **sizes, **keywords) as llm:
        results = llm.generate(prompts, params, use_tqdm=False)
        assert llm.engine.kv_usage == 0
        return [(result.outputs, result.prompt_logprobs) for result in results], llm.engine.stats


@pytest.fixture(scope="module")
def plain(folder):
    found, _ = replies(folder, async_scheduling=False)
    assert {output.stop_reason for outputs, _ in found for output in outputs} >= {None, 66, "ff"}
    return found


@pytest.mark.parametrize("method", [None, "ngram", "draft_model"])
@pytest.mark.parametrize("slow_grammars", [False, True])
def test_stops_grammars_preemption_and_speculation_give_the_same_replies(
    folder, plain, method, slow_grammars, monkeypatch
):
    if slow_grammars:
        monkeypatch.setattr(grammar.Grammar, "is_slow", True)
    found, stats = replies(folder, async_scheduling=True, **speculation(method, folder))
    assert found == plain
    assert stats.preemptions and stats.prefix_cache_hits
    assert bool(stats.accepted_tokens) == bool(method)


@pytest.mark.parametrize("method", [None, "draft_model"])
@pytest.mark.parametrize("ahead", [False, True])
def test_a_step_is_queued_before_its_tokens_are_known_unless_that_is_switched_off(folder, method, ahead, monkeypatch):
    engine = open_engine(folder, "NONE", async_scheduling=ahead, **speculation(method, folder))
    worker, unknown = engine.ranks.worker, []

    def watched(step, execute=worker.execute):
        unknown.append(min(step.tokens) < 0)
        return execute(step)

    monkeypatch.setattr(worker, "execute", watched)
    generate(engine, [[1, 2, 3]], 9)
    assert len(unknown) == (3 if method else 9)  # none is wasted on a request that ends at its length
    assert unknown[1:] == [ahead] * (len(unknown) - 1)


def test_a_request_that_is_aborted_with_a_token_in_flight_harms_no_other(folder):
    engine = open_engine(folder, "NONE", async_scheduling=True, max_num_seqs=1)
    [(_, alone)] = generate(engine, [[4, 5]], 5)
    with greedy(engine) as sampler:
        engine.add(aborted := Sequence([1, 2, 3], 9, sampler))
        assert engine.step() == [] and aborted.in_flight
        engine.abort(aborted)
    [(_, after)] = generate(engine, [[4, 5]], 5)
    assert torch.equal(after, alone)
    assert (aborted.output, aborted.finish_reason) == ([], "abort")


@pytest.mark.parametrize(("ranks", "method"), [(2, None), (1, "mtp"), (1, "ngram")])
def test_recurrent_states_and_other_ranks_follow(tiny, ranks, method):
    folder, model = tiny("qwen3_5")
    own = {"prompt_lookup_min": 1, "prompt_lookup_max": 2} if method == "ngram" else {}
    drafting = {"speculative_config": {"method": method, "num_speculative_tokens": 2, **own}} if method else {}
    prompts = random_prompts(60, 3, 21)
    with closing(open_engine(folder, "NONE", async_scheduling=True, tensor_parallel_size=ranks, **drafting)) as engine:
        assert_matches(model, prompts, generate(engine, prompts, 12, stagger=2))
        assert bool(engine.stats.drafts) == bool(method)
