import math
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from clearance.engines.native.sampler import table_bytes
from clearance_kernels.op import use_backend
from clearance_runtime.devices import limits
from clearance_runtime.devices.device import CPU_HEADROOM, Device
from clearance_runtime.sampling import penalties
from clearance_runtime.sampling.grammar import mask_of
from clearance_runtime.sampling.sampler import Sampler
from tests.runtime.sampling.driving import make_sequence

VOCAB = 70
CPU = torch.device("cpu")


def from_scratch(logits, sequence, drafted, allowed):
    """One row's changes in vLLM's order, rounded to float32 at each operation."""
    params, logits = sequence.decoding.params, logits.numpy().copy()
    for token, bias in (params.logit_bias or {}).items():
        logits[token] += np.float32(bias)
    for token in {*sequence.tokens, *drafted}:
        x, factor = logits[token], np.float32(params.repetition_penalty)
        logits[token] = x / factor if x > 0 else x * factor
    for token, times in Counter(sequence.output + drafted).items():
        logits[token] -= params.presence_penalty + params.frequency_penalty * np.float32(times)
    logits[[token not in allowed for token in range(VOCAB)]] = -math.inf
    return logits


@pytest.mark.parametrize(("backend", "steps"), [("CPU", 150), ("TORCH", 150), ("TRITON", 5)])
def test_the_tables_follow_requests_that_come_go_and_change_rows(backend, steps):
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    sampler, allowed = Sampler(3, VOCAB, CPU), {}

    def some(most):
        return [rng.choice([0, 31, 32, 69, rng.randrange(VOCAB)]) for _ in range(rng.randint(0, most))]

    def arrive():
        mask = rng.choice([None, None, [*range(0, VOCAB, 2)]])
        sequence = make_sequence(
            [1, *some(9)],
            temperature=0,
            decoding={"allowed": mask and mask_of(mask, VOCAB)},
            logit_bias=rng.choice([None, {31: 2.7, 1: -0.3}]),
            repetition_penalty=rng.choice([1, 1.1, 0.6]),
            presence_penalty=rng.choice([0, 0, 0.3]),
            frequency_penalty=rng.choice([0, 0, -0.7, 0.1]),
        )
        allowed[sequence] = mask or range(VOCAB)
        return sequence

    running, preempted = {}, []
    for _ in range(steps):
        for row in range(3):
            if row not in running or rng.random() < 0.15:
                newcomer = preempted.pop() if preempted and rng.random() < 0.5 else arrive()
                preempted += [running[row]] if row in running else []
                running[row], newcomer.row = newcomer, row
                sampler.begin(newcomer)
        batch = rng.sample(list(running.values()), rng.randint(1, 3))
        for sequence in batch:
            sequence.draft = some(3)
        rows = [(each, each.draft[:length]) for each in batch for length in range(1 + len(each.draft))]
        logits = torch.randn(len(rows), VOCAB, generator=generator)
        expected = [from_scratch(row, *each, allowed[each[0]]) for row, each in zip(logits, rows, strict=True)]
        with use_backend(backend):
            sampler.sample(logits, batch)
        np.testing.assert_array_equal(logits.numpy(), expected)
        for sequence in batch:
            sequence.tokens += some(3)


def test_a_step_uploads_as_much_after_a_long_context_as_after_a_short_one(monkeypatch):
    sizes, upload = [], penalties.upload
    monkeypatch.setattr(penalties, "upload", lambda values, *rest: sizes.append(len(values)) or upload(values, *rest))

    def uploaded(context):
        sampler = Sampler(1, 5000, CPU)
        sequence = make_sequence(range(context), repetition_penalty=1.1, frequency_penalty=0.1)
        sequence.row = 0
        sampler.begin(sequence)
        for new in range(context, 2 * context), [7]:
            sequence.tokens += new
            sizes.clear()
            sampler.sample(torch.zeros(1, 5000), [sequence])
        return sum(sizes)

    assert uploaded(2000) == uploaded(2) > 0


def test_the_memory_that_is_set_aside_is_what_the_tables_take():
    held = vars(penalties.Penalties(5, VOCAB, CPU)).values()
    assert sum(each.nbytes for each in held if torch.is_tensor(each)) == table_bytes(5, VOCAB)


@pytest.mark.parametrize(("reserved", "for_caches"), [(0, 1000), (300, 700), (950, 100)])
def test_on_a_cpu_the_tables_come_out_of_the_cache_but_leave_it_one_request(monkeypatch, reserved, for_caches):
    monkeypatch.setattr(limits, "memory_limit", lambda: CPU_HEADROOM + 1000)
    monkeypatch.setattr(limits, "memory_in_use", lambda: 0)
    plan = SimpleNamespace(gpu_memory_utilization=1, tensor_parallel_size=1)
    assert Device.cache_bytes(None, plan, 100, None, 1, reserved) == for_caches
