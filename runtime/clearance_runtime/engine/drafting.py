"""Gives each sequence of a step the draft that its next step will verify."""

from torch import Tensor

from clearance.plan import EngineDrafter, EnginePlan
from clearance_runtime.devices.readback import Readback
from clearance_runtime.engine.startup import Ranks
from clearance_runtime.engine.stats import Stats
from clearance_runtime.sequence import NO_ROW, Sequence
from clearance_runtime.speculation.ngram import propose_ngram
from clearance_runtime.step import Step, placeholder


def _room(sequence: Sequence) -> int:
    """How many drafts are of use. A step gives one token beyond them."""
    return sequence.max_length - len(sequence.tokens) - len(sequence.in_flight) - 1


def _wanted(sequences: list[Sequence], step: Step) -> list[int]:
    places = enumerate(zip(sequences, step.num_logits, strict=True))
    return [place for place, (each, sampled) in places if sampled and each.row != NO_ROW and _room(each) > 0]


def _without_gaps(places: list[int]) -> list[int]:
    """Ordered so that as many as can keep their places in a smaller batch, where their block tables already are."""
    staying, beyond = set(places), (place for place in places if place >= len(places))
    return [place if place in staying else next(beyond) for place in range(len(places))]


class NgramDrafting:
    def __init__(self, drafter: EngineDrafter) -> None:
        assert drafter.prompt_lookup_min and drafter.prompt_lookup_max
        self._window = drafter.prompt_lookup_min, drafter.prompt_lookup_max
        self._count = drafter.num_tokens
        self._texts: dict[int, bytearray] = {}  # by row

    def propose(self, sequences: list[Sequence], step: Step) -> None:
        self._texts.update((row, bytearray()) for row in step.begun)
        for place in _wanted(sequences, step):
            sequence = sequences[place]
            # A token that has not been read is taken to be the first guess.
            unread, count = len(sequence.in_flight), min(self._count, _room(sequence))
            guesses = propose_ngram(sequence.tokens, *self._window, unread + count, self._texts[sequence.row])
            sequence.draft = guesses[unread:]


class ModelDrafting:
    """Drafts are placeholders until `read`, so the next step can be scheduled and queued while the drafter runs."""

    def __init__(self, drafter: EngineDrafter, plan: EnginePlan, ranks: Ranks, stats: Stats) -> None:
        self._ranks, self._stats, self._count = ranks, stats, drafter.num_tokens
        self._last_start = plan.max_model_len - drafter.num_tokens  # later drafts would lie beyond the cache
        self._unread: tuple[list[Sequence], Readback] | None = None

    def propose(self, sequences: list[Sequence], step: Step) -> Tensor | None:
        """Returns the tokens that the placeholders stand for."""
        spans = zip(sequences, step.starts, step.lengths, strict=True)
        standing = [sequence.tokens[start : start + length + 1] for sequence, start, length in spans]
        wanted = [place for place in _wanted(sequences, step) if len(sequences[place].tokens) <= self._last_start]
        wanted = _without_gaps(wanted)
        proposed: tuple[Tensor | None, list[str]] = self._ranks.call("propose", standing, wanted)
        drafts, modes = proposed
        self._stats.drafter_steps.update(modes)
        if drafts is None:
            return None
        drafted = [sequences[place] for place in wanted]
        for index, sequence in enumerate(drafted):
            first = index * self._count
            sequence.draft = [placeholder(first + ahead) for ahead in range(min(self._count, _room(sequence)))]
        self._unread = drafted, Readback(drafts)
        return drafts.view(-1)

    def read(self) -> None:
        if self._unread:
            (drafted, readback), self._unread = self._unread, None
            for sequence, draft in zip(drafted, readback.read(), strict=True):
                sequence.draft = draft[: len(sequence.draft)]  # the scheduler may have cut it short
