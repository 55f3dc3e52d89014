"""Speculation changes how fast tokens come, and nothing else."""

import itertools
import json
from collections import Counter

import pytest
import torch

from clearance_runtime import LLM, SamplingParams
from clearance_runtime.sampling.params import StructuredOutputsParams
from tests.runtime.checkpoints import save_tiny
from tests.runtime.text.vocabularies import save_byte_tokenizer

WORDS, LENGTH, SAMPLES, TEMPERATURE = 3, 4, 2500, 2.0
PROMPT = [0, 1, 2, 0, 0, 2, 1, 1, 0, 2, 2, 0, 1]


def config(method, draft):
    own = {"prompt_lookup_min": 1, "prompt_lookup_max": 3} if method == "ngram" else {"model": str(draft)}
    return {"method": method, "num_speculative_tokens": 2, **own}


def chi_square_tail(counts, probabilities):
    """The chance of a fit this bad or worse. Rare outcomes share one cell."""
    total = sum(counts.values())
    common = [outcome for outcome, p in probabilities.items() if p * total >= 5]
    cells = [(counts[outcome], probabilities[outcome] * total) for outcome in common]
    rest = total - sum(seen for seen, _ in cells), total - sum(expected for _, expected in cells)
    cells += [rest] if len(common) < len(probabilities) else []
    statistic = sum((seen - expected) ** 2 / expected for seen, expected in cells)
    return float(torch.special.gammaincc(torch.tensor((len(cells) - 1) / 2), torch.tensor(statistic / 2)))


@torch.no_grad()
def exact_distribution(model, temperature):
    outcomes = list(itertools.product(range(WORDS), repeat=LENGTH))
    texts = torch.tensor([PROMPT + list(outcome) for outcome in outcomes])
    logprobs = (model(texts).logits[:, len(PROMPT) - 1 : -1] / temperature).log_softmax(-1)
    return dict(zip(outcomes, logprobs.gather(2, texts[:, -LENGTH:, None]).sum((1, 2)).exp().tolist(), strict=True))


@pytest.mark.parametrize("method", ["ngram", "draft_model"])
def test_sampling_keeps_the_targets_distribution(tmp_path, method):
    target = save_tiny(tmp_path / "target", vocab_size=WORDS)
    save_tiny(tmp_path / "draft", vocab_size=WORDS, num_hidden_layers=1, seed=5)
    llm = LLM(tmp_path / "target", skip_tokenizer_init=True, speculative_config=config(method, tmp_path / "draft"))
    params = [SamplingParams(temperature=TEMPERATURE, max_tokens=LENGTH, seed=seed) for seed in range(SAMPLES)]
    results = llm.generate([{"prompt_token_ids": PROMPT}] * SAMPLES, params, use_tqdm=False)
    counts = Counter(tuple(result.outputs[0].token_ids) for result in results)
    stats = llm.engine.stats
    assert 0.1 < stats.accepted_tokens / stats.draft_tokens < 0.9
    assert chi_square_tail(counts, exact_distribution(target, TEMPERATURE)) > 0.01
    assert chi_square_tail(counts, exact_distribution(target, 0.75 * TEMPERATURE)) < 1e-4  # so the test has power


@pytest.mark.parametrize("method", ["ngram", "draft_model"])
def test_stop_strings_penalties_and_schemas_give_the_same_text(tmp_path, method):
    save_tiny(tmp_path, vocab_size=264)
    save_byte_tokenizer(tmp_path)
    schema = {"type": "array", "items": {"enum": ["red", "green"]}, "minItems": 5, "maxItems": 6}
    letters = dict.fromkeys(LLM(tmp_path, enforce_eager=True).get_tokenizer().encode("ab"), 30.0)
    params = [
        SamplingParams(temperature=0, max_tokens=60, repetition_penalty=1.1, frequency_penalty=0.05, logprobs=2),
        SamplingParams(temperature=3, max_tokens=200, seed=1, logit_bias=letters, stop=["abba"], min_tokens=9),
        SamplingParams(temperature=1, max_tokens=150, seed=2, structured_outputs=StructuredOutputsParams(json=schema)),
    ]
    speculating = LLM(tmp_path, speculative_config=config(method, tmp_path))
    plain, fast = (llm.generate(["ababab"] * 3, params, use_tqdm=False) for llm in (LLM(tmp_path), speculating))
    assert [result.outputs for result in fast] == [result.outputs for result in plain]
    assert fast[1].outputs[0].stop_reason == "abba"
    assert set(json.loads(fast[2].outputs[0].text)) <= {"red", "green"}
    assert speculating.engine.stats.accepted_tokens > 5
