import random
from itertools import compress

import numpy as np
import pytest

from clearance.plan import EngineDrafter, EngineLora
from clearance_runtime.devices.device import Device
from clearance_runtime.engine.scheduler import Scheduler
from clearance_runtime.engine.stats import Stats
from clearance_runtime.runner.block_tables import BlockTables
from clearance_runtime.sequence import Sequence
from clearance_runtime.step import PlacedImage, PromptImages
from tests.runtime.engine.plans import make_plan


def submit(scheduler, tokens, max_tokens=1, **keywords):
    sequence = Sequence(list(tokens), max_tokens, None, **keywords)
    scheduler.add(sequence)
    return sequence


def step(scheduler):
    """Each sequence with its number of tokens and of logits."""
    sequences, scheduled = scheduler.schedule()
    for sequence in compress(sequences, scheduled.num_logits):
        sequence.tokens.append(7)
        if sequence.num_output_tokens == sequence.max_tokens:
            scheduler.remove(sequence)
    return list(zip(sequences, scheduled.lengths, scheduled.num_logits, strict=True))


def drain(scheduler):
    while scheduler.running or scheduler.waiting:
        assert step(scheduler)


def test_a_long_prompt_is_chunked_and_does_not_hold_up_decoding():
    scheduler = Scheduler(make_plan(), Stats())
    submit(scheduler, range(3), max_tokens=9)
    step(scheduler)
    submit(scheduler, range(100, 150))
    steps = [[part[1:] for part in step(scheduler)] for _ in range(3)]
    assert steps == [[(1, 1), (23, 0)], [(1, 1), (23, 0)], [(1, 1), (4, 1)]]


@pytest.mark.parametrize(("length", "cached"), [(16, 0), (17, 16), (32, 16), (40, 32)])
def test_a_repeated_prompt_reuses_its_full_blocks_but_computes_its_last_token(length, cached):
    scheduler = Scheduler(make_plan(), Stats())
    submit(scheduler, range(length))
    drain(scheduler)
    again = submit(scheduler, range(length))
    drain(scheduler)
    assert again.num_cached_tokens == scheduler.stats.prefix_cache_hits == cached


def test_a_salt_an_adapter_or_another_image_keeps_prefixes_apart():
    def image(key):
        return PromptImages((PlacedImage(key, 20, 5),), {})

    one_slot = EngineLora(max_loras=1, max_cpu_loras=1, max_rank=1, dtype="float32")
    scheduler = Scheduler(make_plan(blocks=32, lora=one_slot), Stats())
    variants = [{"images": image("cat")}, {"images": image("cat")}, {"images": image("dog")}, {"cache_salt": "x"}]
    variants += [{"adapter": 1}, {"adapter": 2}, {"adapter": 1}]
    found = []
    for keywords in variants:
        sequence = submit(scheduler, range(50), **keywords)
        drain(scheduler)
        found.append(sequence.num_cached_tokens)
    assert found == [0, 48, 16, 0, 0, 0, 48]


def test_the_youngest_is_preempted_and_resumes_first():
    scheduler = Scheduler(make_plan(blocks=2, max_model_len=32, max_num_batched_tokens=32), Stats())
    old, young = submit(scheduler, range(16), 9), submit(scheduler, range(50, 66), 9)
    later = submit(scheduler, range(3))
    step(scheduler)
    assert [sequence for sequence, *_ in step(scheduler)] == [old]
    assert list(scheduler.waiting) == [young, later]
    assert scheduler.stats.preemptions == 1


def test_output_positions_go_on_from_the_prompts_multimodal_ones():
    images = PromptImages((), {}, np.array([[0, 0, 0], [1, 1, 1], [1, 1, 2], [3, 3, 3]], np.int32) + np.int32(5))
    assert images.positions(2, 6).tolist() == [[6, 6, 7], [8, 8, 8], [9, 9, 9], [10, 10, 10]]
    assert images.positions(5, 6).tolist() == [[10, 10, 10]]


@pytest.mark.parametrize("seed", range(30))
def test_every_span_finds_its_own_history_in_the_caches(seed):
    """Caches of prefixes stand in for keys and states, under random arrivals, aborts and rejected drafts."""
    rng = random.Random(seed)
    recurrent = seed % 3 == 0
    drafter = EngineDrafter(method=rng.choice(["ngram", "mtp"]), num_tokens=2) if seed % 2 else None
    plan = make_plan(6, 7 * recurrent, enable_prefix_caching=not recurrent, drafter=drafter)
    scheduler, tables, paged, states = Scheduler(plan, Stats()), BlockTables(plan, Device(plan)), {}, {}
    stems = [[rng.randrange(9) for _ in range(60)] for _ in range(2)]
    arrivals = 25
    while arrivals or scheduler.running or scheduler.waiting:
        if arrivals and rng.random() < 0.3:
            submit(scheduler, rng.choice(stems)[: rng.randint(1, 60)], rng.randint(1, 30))
            arrivals -= 1
        if scheduler.running and rng.random() < 0.02:
            scheduler.remove(rng.choice(scheduler.running))
        sequences, scheduled = scheduler.schedule()
        assert bool(sequences) == bool(scheduler.running or scheduler.waiting)
        assert len(scheduled.tokens) <= plan.max_num_batched_tokens
        tables.update(scheduled)
        offsets = scheduled.offsets()
        for place, (sequence, start) in enumerate(zip(sequences, scheduled.starts, strict=True)):
            text = sequence.tokens[:start] + scheduled.tokens[offsets[place] : offsets[place + 1]]
            blocks = tables.by_place[place].tolist()
            for at in range(start, len(text)):
                paged[blocks[at // 16], at % 16] = text[: at + 1]
            assert all(paged[blocks[at // 16], at % 16] == text[: at + 1] for at in range(len(text)))
            if recurrent:
                slots = scheduled.state_slots[place]
                assert start == 0 or states[slots[0]] == text[:start]
                for back, slot in enumerate(reversed(slots)):
                    states[slot] = text[: len(text) - back]
        for sequence in compress(sequences, scheduled.num_logits):
            accepted = rng.randint(0, len(sequence.draft))
            sequence.tokens += [*sequence.draft[:accepted], rng.randrange(9)]
            scheduler.settle_draft(sequence, accepted)
            room = sequence.max_length - len(sequence.tokens)
            sequence.draft = [rng.randrange(9) for _ in range(rng.randint(0, 2))][: room - 1] if drafter else []
            if room <= 0:
                scheduler.remove(sequence)
    assert sorted(scheduler.free_rows) == [0, 1, 2, 3]
    assert scheduler.pool.num_free == 6
    assert len(scheduler.free_slots) == 7 * recurrent
