"""More adapters than slots."""

import shutil

import pytest

from clearance_runtime.errors import RequestError
from clearance_runtime.sequence import Sequence
from tests.runtime.adapters.peft_files import generate_with, open_with
from tests.runtime.checkpoints import assert_matches, greedy


def test_requests_of_an_adapter_run_together_and_the_base_models_never_wait(family):
    engine = open_with(family.folder, family.paths, max_loras=1, max_num_seqs=8)
    with greedy(engine) as sampler:
        sequences = [Sequence([5, 6], 3, sampler, adapter=adapter) for adapter in (2, 3, 2, 3, 0, 2)]
        for sequence in sequences:
            engine.add(sequence)
        batches = []
        while engine.has_work():
            engine.step()
            batches.append(tuple(sorted(each.adapter for each in engine.scheduler.running)))
    assert [batch for batch in dict.fromkeys(batches) if batch] == [(0, 2, 2, 2), (3, 3)]


def test_a_stream_of_requests_for_the_adapters_in_the_slots_starves_no_other(family):
    engine = open_with(family.folder, family.paths, max_loras=2, max_num_seqs=16)
    with greedy(engine) as sampler:
        waiting = Sequence([5, 6], 1, sampler, adapter=3)
        for step in range(12):
            for adapter in (1, 2):
                engine.add(Sequence([5, 6], 4, sampler, adapter=adapter))
            if step == 1:
                engine.add(waiting)
            engine.step()
            assert len({each.adapter for each in engine.scheduler.running}) <= 2
    assert waiting.finish_reason == "length"


def test_an_adapter_that_is_held_needs_its_files_no_more(family, tmp_path):
    paths = [shutil.copytree(path, tmp_path / path.name) for path in family.paths]
    holding = open_with(family.folder, paths, max_loras=1)
    reading = open_with(family.folder, paths, max_loras=1, max_cpu_loras=2)
    assert_matches(family.models[3], [[5, 6]], generate_with(reading, [[5, 6]], [3]))
    shutil.rmtree(paths[1])
    assert_matches(family.models[2], [[5, 6]], generate_with(holding, [[5, 6]], [2]))
    with pytest.raises(RequestError, match="the files of the adapter adapter-2 have changed"):
        generate_with(reading, [[5, 6]], [2])
    with pytest.raises(RequestError, match="no adapter number 4"):
        generate_with(holding, [[5, 6]], [4])
