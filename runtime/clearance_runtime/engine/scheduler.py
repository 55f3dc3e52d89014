"""Continuous batching: each step spends one token budget on running sequences first, then on waiting ones."""

import itertools
import time
from collections import deque
from collections.abc import Collection

from clearance.plan import EnginePlan
from clearance.values import ceil_div
from clearance_runtime.adapters.table import SlotTable
from clearance_runtime.engine.blocks import BlockPool, extend_hashes
from clearance_runtime.engine.stats import Stats
from clearance_runtime.sequence import NO_ROW, Sequence
from clearance_runtime.step import Step

MOST_PASSED = 256  # waiting sequences that are looked at for one that can start


class Scheduler:
    """It may run one step ahead of the tokens: a sequence's last can be a placeholder, and so can its drafts."""

    def __init__(self, plan: EnginePlan, stats: Stats) -> None:
        self.plan, self.stats = plan, stats
        self.pool = BlockPool(plan.memory.kv_blocks or 0)
        self.free_rows = list(reversed(range(plan.max_num_seqs)))
        self.free_slots = list(range(plan.memory.state_slots or 0, 0, -1))
        self.slots_each = plan.query_len if plan.memory.state_slots else 0
        self.adapter_slots = SlotTable(plan.lora.max_loras if plan.lora else 0)
        drafter = plan.drafter
        # A drafter with a cache of its own writes beyond the step's tokens.
        self.lookahead = drafter.num_tokens if drafter and drafter.method != "ngram" else 0
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []  # by their places in the batch
        self._admissions = itertools.count()
        self._grown: dict[Sequence, int] = {}  # the first of its blocks that the ranks have not been told of

    def add(self, sequence: Sequence) -> None:
        sequence.max_length = min(sequence.num_prompt_tokens + sequence.max_tokens, self.plan.max_model_len)
        sequence.is_waiting = True
        self.waiting.append(sequence)

    def schedule(self) -> tuple[list[Sequence], Step]:
        """The next step, and the sequence at each of its places. Their tokens count as computed from now on."""
        # Admitting straight after a preemption would only run out of blocks again.
        may_admit = True
        while (shares := self._share_budget()) is None:
            self._preempt(max(self.running, key=lambda sequence: sequence.admission))
            may_admit = False
        sequences, lengths = shares
        step = Step()
        self._write(step, sequences, lengths)

        budget = self.plan.max_num_batched_tokens - len(step.tokens)
        while may_admit and self.waiting and budget and (sequence := self._next_waiting()) and self._admit(sequence):
            self.waiting.remove(sequence)
            sequence.is_waiting = False
            step.begun[sequence.row] = self.adapter_slots.place(sequence.adapter, self.running)
            self.running.append(sequence)
            sequences.append(sequence)
            length = min(len(sequence.tokens) - sequence.num_computed, budget)
            self._write(step, [sequence], [length])
            budget -= length
        step.new_blocks = {each.row: (first, each.blocks[first:]) for each, first in self._grown.items()}
        self._grown.clear()
        return sequences, step

    def settle_draft(self, sequence: Sequence, accepted: int) -> None:
        """Take back the drafts that do not stand, once the step's tokens have been added."""
        sequence.num_computed = len(sequence.tokens) - 1
        sequence.draft = []
        if slots := sequence.state_slots:
            slots[0], slots[accepted] = slots[accepted], slots[0]

    def remove(self, sequence: Sequence) -> None:
        """Its row and blocks can be given out at once, since the device runs the steps in order."""
        if sequence.is_waiting:
            sequence.is_waiting = False
            self.waiting.remove(sequence)
        if sequence.row == NO_ROW:
            return
        self._publish(sequence)
        self._give_up_place(sequence)
        self.pool.release(sequence.blocks)
        self.free_slots += sequence.state_slots
        self.free_rows.append(sequence.row)
        self._grown.pop(sequence, None)
        sequence.row, sequence.blocks, sequence.state_slots = NO_ROW, [], []
        sequence.num_computed = sequence.capacity = 0

    def _share_budget(self) -> tuple[list[Sequence], list[int]] | None:
        """The running sequences that take part, and how many tokens each gets. None if the blocks run out."""
        budget = self.plan.max_num_batched_tokens
        sequences, lengths = [], []
        for sequence in self.running:
            if sequence.is_ready and not _can_sample(sequence):
                continue
            length = len(sequence.tokens) - sequence.num_computed
            if sequence.in_flight or sequence.draft:
                length += len(sequence.in_flight) + len(sequence.draft)
            if length > budget:
                if not budget:
                    break
                del sequence.draft[max(budget - length + len(sequence.draft), 0) :]
                length = budget
            end = sequence.num_computed + length
            if end > sequence.capacity and not self._grow(sequence, end):
                return None
            sequences.append(sequence)
            lengths.append(length)
            budget -= length
        return sequences, lengths

    def _write(self, step: Step, sequences: list[Sequence], lengths: list[int]) -> None:
        tokens, num_logits, block_size = step.tokens, step.num_logits, self.plan.block_size
        starts = [sequence.num_computed for sequence in sequences]
        step.rows += [sequence.row for sequence in sequences]
        step.starts += starts
        step.lengths += lengths
        for sequence, start, length in zip(sequences, starts, lengths, strict=True):
            end = sequence.num_computed = start + length
            known = sequence.tokens
            if length == 1 and end == len(known):  # plain decoding, which is most of all that comes here
                tokens.append(known[start])
                num_logits.append(1)
            elif end < len(known):
                tokens += known[start:end]
                num_logits.append(0)
            else:
                tokens += (*known[start:], *sequence.in_flight, *sequence.draft)
                num_logits.append(1 + len(sequence.draft))
            if end // block_size > sequence.num_published:
                # A layer writes all of a step's keys before it attends, so this very step can share them: n choices
                # compute their prompt once.
                self._publish(sequence)
            if sequence.state_slots or sequence.images:
                _write_states_and_images(step, sequence, len(num_logits) - 1)

    def _give_up_place(self, sequence: Sequence) -> None:
        """One other sequence takes it, so that the rest keep theirs, and their block tables need no rewriting."""
        running, last = self.running, len(self.running) - 1
        place = running.index(sequence)
        if place < last and running[last].num_computed < len(running[last].tokens) - 1:
            last -= 1  # a prompt that is under way stays at the end, where it gets what the others leave
        running[place] = running[last]
        del running[last]

    def _publish(self, sequence: Sequence) -> None:
        """Offer the blocks whose tokens are all known and computed."""
        end = min(sequence.num_computed, len(sequence.tokens))
        completed = range(sequence.num_published, end // self.plan.block_size)
        sequence.num_published = completed.stop
        if completed and self.plan.enable_prefix_caching:
            extend_hashes(sequence, end, self.plan.block_size)
            for index in completed:
                self.pool.publish(sequence.blocks[index], sequence.block_hashes[index])

    def _preempt(self, sequence: Sequence) -> None:
        self.remove(sequence)
        sequence.draft, sequence.is_waiting = [], True
        self.waiting.appendleft(sequence)
        self.stats.preemptions += 1

    def _next_waiting(self) -> Sequence | None:
        """The first, unless its adapter must wait for a slot."""
        if self.adapter_slots.has_room(self.waiting[0].adapter, self.running):
            return self.waiting[0]
        return next(filter(self.adapter_slots.may_pass, itertools.islice(self.waiting, MOST_PASSED)), None)

    def _admit(self, sequence: Sequence) -> bool:
        if not self.free_rows or len(self.free_slots) < self.slots_each:
            return False
        cached = self._cached_prefix(sequence)
        # Blocks for the whole prompt, although it may take several steps: half a prompt is of no use to anyone.
        if not self._grow(sequence, len(sequence.tokens), cached):
            return False
        sequence.row, sequence.admission = self.free_rows.pop(), next(self._admissions)
        sequence.num_published = len(cached)
        sequence.num_computed = len(cached) * self.plan.block_size
        sequence.state_slots = [self.free_slots.pop() for _ in range(self.slots_each)]
        if sequence.first_scheduled is None:
            sequence.first_scheduled = time.monotonic()
            sequence.num_cached_tokens = sequence.num_computed
            if self.plan.enable_prefix_caching:
                self.stats.prefix_cache_queries += sequence.num_prompt_tokens
                self.stats.prefix_cache_hits += sequence.num_computed
        return True

    def _cached_prefix(self, sequence: Sequence) -> list[int]:
        if not self.plan.enable_prefix_caching:
            return []
        # A token whose logits are wanted must run.
        usable = sequence.unscored.start if sequence.unscored else len(sequence.tokens) - 1
        extend_hashes(sequence, usable, self.plan.block_size)
        cached = self.pool.lookup(sequence.block_hashes[: usable // self.plan.block_size])
        # A drafter's entry for a token depends on the token after it, which the last block's hash does not cover.
        return cached[:-1] if self.lookahead else cached

    def _grow(self, sequence: Sequence, end: int, cached: Collection[int] = ()) -> bool:
        """Give it the blocks for the tokens up to `end`, if there are enough."""
        plan, held = self.plan, len(sequence.blocks)
        needed = ceil_div(min(end + self.lookahead, plan.max_model_len), plan.block_size)
        if needed > held:
            if (taken := self.pool.take(needed - held - len(cached), cached)) is None:
                return False
            self._grown.setdefault(sequence, held)
            sequence.blocks += taken
            sequence.capacity = needed * plan.block_size - self.lookahead
        return True


def _write_states_and_images(step: Step, sequence: Sequence, place: int) -> None:
    start, end = step.starts[place], sequence.num_computed
    if sequence.state_slots:
        step.state_slots[place] = sequence.state_slots[: step.num_logits[place] or 1]
    if images := sequence.images:
        if start < sequence.num_prompt_tokens and (overlapping := images.overlapping(start, end)):
            step.images[place] = overlapping
        if (positions := images.positions(start, end)) is not None:
            step.rope_positions[place] = positions


def _can_sample(sequence: Sequence) -> bool:
    """A slow grammar can begin on its masks only once the tokens before them have been read."""
    assert sequence.is_ready is not None
    unread = sequence.in_flight or min(sequence.draft, default=0) < 0
    return not unread and sequence.is_ready(sequence.draft)
