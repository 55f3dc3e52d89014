import pytest
import torch

from clearance_runtime import LLM, SamplingParams
from clearance_runtime.server import reply
from tests.runtime.checkpoints import random_prompts

PROMPTS = random_prompts(150, 1, 40, seed=3)  # the first takes three steps


@torch.no_grad()
def expected_logprobs(model, tokens):
    """For each token but the first: its logprob, and the likeliest one's."""
    rows = model(input_ids=torch.tensor([tokens])).logits[0, :-1].log_softmax(-1)
    own = rows.gather(1, torch.tensor(tokens[1:], dtype=torch.int64)[:, None])[:, 0]
    return pytest.approx(own.tolist(), abs=1e-3), pytest.approx(rows.amax(1).tolist(), abs=1e-3)


@pytest.mark.parametrize("max_tokens", [0, 2])
def test_echoed_logprobs_match_transformers_although_the_prompt_is_cached(live, random_model, max_tokens):
    live.complete(PROMPTS, max_tokens=1)
    extra = {"return_token_ids": True, "ignore_eos": True}
    served = live.complete(PROMPTS, extra, echo=True, logprobs=1, max_tokens=max_tokens, n=2)
    assert served.usage.completion_tokens == 6 * max_tokens
    for choice in served.choices:
        own, best = expected_logprobs(random_model[1], PROMPTS[choice.index // 2] + choice.token_ids)
        found = choice.logprobs
        assert (found.token_logprobs[0], found.top_logprobs[0]) == (None, None)
        assert found.token_logprobs[1:] == own
        assert [max(top.values()) for top in found.top_logprobs[1:]] == best


def test_a_stream_echoes_them_once(live):
    arguments = {"echo": True, "logprobs": 0, "max_tokens": 3, "seed": 0, "extra": {"ignore_eos": True}}
    whole = live.complete("abc", **arguments).choices[0].logprobs
    chunks = [chunk.choices[0].logprobs for chunk in live.complete("abc", stream=True, **arguments)]
    assert [value for chunk in chunks for value in chunk.token_logprobs] == whole.token_logprobs
    assert (whole.tokens[:3], whole.text_offset[:4]) == (["a", "b", "c"], [0, 1, 2, 3])


def test_prompt_logprobs_have_vllms_shape(live, random_model):
    extra = {"prompt_logprobs": 2, "return_token_ids": True}
    for holder in (live.chat(extra=extra, max_tokens=1), live.complete(extra=extra, max_tokens=1).choices[0]):
        (first, *rest), tokens = holder.prompt_logprobs, holder.prompt_token_ids
        assert first is None
        own = [position[str(token)] for position, token in zip(rest, tokens[1:], strict=True)]
        assert [each["logprob"] for each in own] == expected_logprobs(random_model[1], tokens)[0]
        assert own[-1].keys() == {"logprob", "rank", "decoded_token"}
        assert all({1, 2} <= {each["rank"] for each in position.values()} for position in rest)


def test_they_survive_preemption_and_speculation(folder, random_model):
    prompts = random_prompts(15, 15, 60)
    draft = {"model": str(folder), "num_speculative_tokens": 2}
    sizes = {"max_model_len": 96, "num_gpu_blocks_override": 8, "max_num_batched_tokens": 12, "max_num_seqs": 3}
    with LLM(folder, speculative_config=draft, enforce_eager=True, **sizes) as llm:
        results = llm.generate(prompts, SamplingParams(temperature=0, prompt_logprobs=0, max_tokens=30))
        assert llm.engine.stats.preemptions
    for prompt, result in zip(prompts, results, strict=True):
        found = [each[token].logprob for each, token in zip(result.prompt_logprobs[1:], prompt[1:], strict=True)]
        assert found == expected_logprobs(random_model[1], prompt)[0]


def test_a_chat_that_sets_no_length_gets_the_one_that_its_logprobs_allow(live, monkeypatch):
    monkeypatch.setattr(reply, "MAX_LOGPROBS", 21)
    assert live.chat(extra={"ignore_eos": True}, logprobs=True, top_logprobs=2).usage.completion_tokens == 7
