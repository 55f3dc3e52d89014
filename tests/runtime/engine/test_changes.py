"""A decode step sends the ranks and the device only what has changed."""

import pickle
from itertools import compress

import pytest

from clearance_runtime.devices.device import Device
from clearance_runtime.engine.scheduler import Scheduler
from clearance_runtime.engine.stats import Stats
from clearance_runtime.runner.block_tables import BlockTables
from clearance_runtime.sequence import Sequence
from tests.runtime.engine.plans import make_plan

REQUESTS = 8


class Decoding:
    """Requests that have all passed a prompt of this length."""

    def __init__(self, context, monkeypatch):
        plan = make_plan(4096, max_model_len=8192, max_num_seqs=REQUESTS, max_num_batched_tokens=2**16)
        device, self.written = Device(plan), []
        self.scheduler, self.tables = Scheduler(plan, Stats()), BlockTables(plan, device)
        self.sequences = [Sequence([index] * context, 99, None) for index in range(REQUESTS)]
        for sequence in self.sequences:
            self.scheduler.add(sequence)
        self.step()
        monkeypatch.setattr(device, "scatter", lambda target, indices, values: self.written.extend(indices))

    def step(self):
        sequences, step = self.scheduler.schedule()
        self.tables.update(step)
        for sequence in compress(sequences, step.num_logits):
            sequence.tokens.append(7)
        return step


@pytest.mark.parametrize("context", [32, 4000])
def test_sixteen_steps_write_one_block_for_each_request(context, monkeypatch):
    decoding = Decoding(context, monkeypatch)
    sizes = [len(pickle.dumps(decoding.step())) for _ in range(16)]
    assert len(decoding.written) == REQUESTS
    assert max(sizes) < 300 + 25 * REQUESTS


def test_a_request_that_leaves_moves_one_other(monkeypatch):
    decoding = Decoding(1601, monkeypatch)
    decoding.scheduler.remove(decoding.sequences[1])
    assert decoding.step().rows == [0, 7, 2, 3, 4, 5, 6]
    assert len(decoding.written) == 101
