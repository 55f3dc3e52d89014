"""The step of a model that is pooled: a text is computed once, and ends with a vector in place of tokens."""

import time
from itertools import compress

import numpy as np

from clearance_runtime.engine.scheduler import Scheduler
from clearance_runtime.engine.startup import Ranks
from clearance_runtime.engine.stats import Stats
from clearance_runtime.sequence import Sequence
from clearance_runtime.step import Step


class WholeTexts(Scheduler):
    """For an encoder, whose tokens all see each other: a text is never cut, and holds nothing between steps."""

    def schedule(self) -> tuple[list[Sequence], Step]:
        sequences: list[Sequence] = []
        step, now = Step(), time.monotonic()
        while self.waiting and self.free_rows:
            if len(step.tokens) + len(self.waiting[0].tokens) > self.plan.max_num_batched_tokens:
                break
            sequence = self.waiting.popleft()
            sequence.row, sequence.first_scheduled = self.free_rows.pop(), now
            sequence.is_waiting = False
            if sequence.second_text:
                step.second_texts[len(sequences)] = sequence.second_text
            sequences.append(sequence)
            self._write(step, [sequence], [len(sequence.tokens)])
        self.running += sequences
        return sequences, step


def pooling_step(scheduler: Scheduler, ranks: Ranks, stats: Stats) -> list[Sequence]:
    """Returns the sequences that ended."""
    sequences, step = scheduler.schedule()
    stats.last_step_tokens = len(step.tokens)
    if not sequences:
        return []
    vectors, mode = ranks.call("pool", step)
    stats.steps[mode] += 1
    ended = list(compress(sequences, step.num_logits))
    for sequence, vector in zip(ended, vectors.cpu().numpy() if ended else (), strict=True):
        sequence.vector, sequence.finish_reason = vector, "stop" if np.isfinite(vector).all() else "error"
        scheduler.remove(sequence)
    return ended
