import math
import random

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import (
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from clearance_runtime.sampling.decoding import take_delta
from clearance_runtime.sampling.draw import noise
from clearance_runtime.sampling.grammar import mask_of
from tests.runtime.sampling.driving import bigram_table, make_sampler, make_sequence, run

VOCAB = 50
TABLE = bigram_table(VOCAB)
SETTINGS = [
    {"temperature": 0},
    {"temperature": 0, "repetition_penalty": 1.7, "logprobs": 3},
    {"temperature": 0.7, "top_p": 0.8},
    {"top_k": 5, "min_p": 0.1, "logprobs": 0},
    {"frequency_penalty": 1.5, "presence_penalty": 1.0},
    {"logit_bias": {7: 4.0, 9: -100}, "stop_token_ids": [7], "min_tokens": 11},
]


@pytest.fixture(params=["host", "device"])
def sampler(request):
    return make_sampler(request.param)


def reference_distribution(logits, temperature=1.0, min_p=0.0, top_k=0, top_p=1.0):
    warpers = [TemperatureLogitsWarper(temperature), MinPLogitsWarper(min_p)]
    warpers += [TopKLogitsWarper(top_k or len(logits)), TopPLogitsWarper(top_p)]
    scores = logits[None].double()
    for warper in warpers:
        scores = warper(None, scores)
    return scores.softmax(dim=1)[0]


def chi_square_excess(counts, expected):
    """How many standard deviations the chi-square statistic lies above its mean, with rare cells pooled."""
    common = expected >= 5
    counts = torch.cat([counts[common], counts[~common].sum()[None]])
    expected = torch.cat([expected[common], expected[~common].sum().clamp(min=1e-9)[None]])
    freedom = len(counts) - 1
    return (((counts - expected) ** 2 / expected).sum().item() - freedom) / math.sqrt(2 * freedom)


def test_each_token_is_where_the_noise_falls_in_the_distribution_of_transformers(sampler):
    rng = random.Random(0)
    settings = [
        {
            "temperature": rng.choice([0.3, 1.0, 1.8]),
            "min_p": rng.choice([0.0, 0.0, 0.05]),
            "top_k": rng.choice([0, 0, 1, 7, 5000]),
            "top_p": rng.choice([1.0, 0.95, 0.5, 1e-6]),
        }
        for _ in range(300)
    ]
    logits = torch.randn(300, 1003, generator=torch.Generator().manual_seed(1)) * 3
    sequences = [make_sequence(seed=seed, **each) for seed, each in enumerate(settings)]
    for seed, [token] in enumerate(sampler.sample(logits.clone(), sequences)):
        distribution = reference_distribution(logits[seed], **settings[seed])
        [share] = noise(np.array([seed], np.uint64), np.array([0]))
        assert distribution[token] > 0
        assert distribution[:token].sum() - 1e-5 <= share <= distribution[: token + 1].sum() + 1e-5


def test_speculation_keeps_the_joint_distribution_of_two_tokens(sampler):
    table, size = bigram_table(8, scale=1.0), 6000
    sequences = [make_sequence(seed=seed, max_tokens=2, temperature=0.9, top_k=6) for seed in range(size)]
    run(sampler, table, sequences, drafter=lambda sequence: [int(table[sequence.tokens[-1]].argmax())])
    counts = torch.bincount(torch.tensor([8 * each.output[0] + each.output[1] for each in sequences]), minlength=64)

    def joint(**settings):
        rows = torch.stack([reference_distribution(row, **settings) for row in table])
        return (rows[1][:, None] * rows).flatten() * size

    assert chi_square_excess(counts, joint(temperature=0.9, top_k=6)) < 4
    assert chi_square_excess(counts, joint(temperature=1.1, top_k=6)) > 4


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_neither_the_batch_nor_drafts_change_a_seeded_sequence(sampler, settings):
    solo = make_sequence(seed=3, max_tokens=24, **settings)
    plain_steps = run(sampler, TABLE, [solo])
    rng = random.Random(0)

    def mostly_right(sequence):
        upcoming = solo.output[sequence.num_output_tokens :][:3]
        return [token if rng.random() < 0.8 else rng.randrange(VOCAB) for token in upcoming]

    again = make_sequence(seed=3, max_tokens=24, **settings)
    others = [make_sequence(seed=9, max_tokens=4, **each | {"min_tokens": 0}) for each in SETTINGS]
    assert run(sampler, TABLE, [*others[:3], again, *others[3:]], mostly_right) < plain_steps
    assert take_delta(again) == take_delta(solo)


def test_penalties_follow_transformers_and_openai(sampler):
    sequence = make_sequence([1, 2, 2], repetition_penalty=1.5, frequency_penalty=0.25, presence_penalty=0.5)
    for token in (2, 5, 5):
        sequence.tokens.append(token)
        sequence.decoding.accept(sequence)
    sequence.draft = [9]
    logits = TABLE[:2].clone()
    sampler.sample(logits, [sequence])

    for row, output in enumerate(([2, 5, 5], [2, 5, 5, 9])):
        expected = RepetitionPenaltyLogitsProcessor(1.5)(torch.tensor([[1, 2, 2, *output]]), TABLE[row, None].clone())
        counts = torch.bincount(torch.tensor(output), minlength=VOCAB)
        torch.testing.assert_close(logits[row], expected[0] - 0.25 * counts - 0.5 * (counts > 0))


def test_min_tokens_holds_off_the_end_and_ignore_eos_passes_it(sampler):
    options = {"decoding": {"eos_token_ids": frozenset({4})}, "logit_bias": {4: 100}, "max_tokens": 6}
    held, ignoring = make_sequence(min_tokens=3, **options), make_sequence(ignore_eos=True, **options)
    run(sampler, TABLE, [held, ignoring])
    assert (held.output.index(4), len(held.output), held.finish_reason) == (3, 4, "stop")
    assert (ignoring.output, ignoring.finish_reason) == ([4] * 6, "length")


def test_only_allowed_tokens_are_sampled(sampler):
    sequence = make_sequence(temperature=50, max_tokens=60, decoding={"allowed": mask_of([0, 13, 49], VOCAB)})
    run(sampler, TABLE, [sequence])
    assert set(sequence.output) == {0, 13, 49}


def test_logprobs_come_from_the_unadjusted_logits(sampler):
    sequence = make_sequence(max_tokens=1, temperature=0.5, logprobs=2, logit_bias={8: 100})
    run(sampler, TABLE, [make_sequence(max_tokens=1, logprobs=5), make_sequence(max_tokens=1), sequence])
    [report] = take_delta(sequence).logprobs
    expected = TABLE[1].log_softmax(dim=0)
    order = expected.argsort(descending=True).tolist()
    assert (report.token, report.rank) == (8, order.index(8) + 1)
    assert report.logprob == pytest.approx(expected[8].item())
    assert report.top == [(token, pytest.approx(expected[token].item())) for token in order[:2]]


@pytest.mark.parametrize("settings", SETTINGS[:4], ids=str)
@pytest.mark.parametrize("fault", [math.nan, math.inf])
def test_broken_logits_end_their_own_sequence_alone(sampler, settings, fault):
    table = TABLE.clone()
    table[:, 0] = -math.inf
    table[0, 5] = fault
    broken, healthy, solo = (make_sequence([first], **settings) for first in (0, 1, 1))
    run(sampler, table, [broken, healthy])
    run(sampler, table, [solo])
    delta = take_delta(broken)
    assert (delta.finish_reason, delta.token_ids) == ("error", [])
    assert "not finite" in str(delta.error)
    assert take_delta(healthy) == take_delta(solo)


def test_a_broken_row_after_a_rejected_draft_token_does_no_harm(sampler):
    table = TABLE.clone()
    table[:, 0] = -math.inf
    table[0] = math.nan
    sequence = make_sequence()
    run(sampler, table, [sequence], drafter=lambda _: [0])
    assert sequence.finish_reason == "length"


def test_the_device_path_reads_from_the_device_once(monkeypatch):
    reads = []

    class WatchReads(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags):
                reads.append(str(func))
            return func(*args, **(kwargs or {}))

    for name in ("tolist", "numpy", "cpu"):
        original = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda self, n=name, f=original: reads.append(n) or f(self))
    sequences = [make_sequence(decoding={"allowed": mask_of([1, 2], VOCAB)}, **settings) for settings in SETTINGS]
    with WatchReads():
        make_sampler("device").sample(TABLE[: len(sequences)].clone(), sequences)
    assert reads == ["tolist"]
