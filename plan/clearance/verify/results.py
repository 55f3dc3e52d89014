"""What a check found. It holds only fixed words and numbers, so that a pod's result can go into a status. No I/O."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Kind(Enum):
    SINGLE = "single"
    MEANING = "meaning"  # the easiest check of a model that embeds or reranks
    BATCH = "batch"
    PREFIX_CACHE = "prefix-cache"
    PREFILL_CHUNK = "prefill-chunk"
    BOUNDARY = "boundary"
    LONG_CONTEXT = "long-context"
    IMAGE = "image"


class Outcome(Enum):
    RIGHT = "right"
    WRONG = "wrong"
    ERROR = "error"
    # With the rest, the check does not apply.
    UNCLEAR = "unclear"
    SLOW = "slow"
    REFUSED = "refused"
    UNUSED = "unused"
    NO_COMPLETIONS = "no-completions"
    DUMMY_WEIGHTS = "dummy-weights"
    NO_TOKENIZER = "no-tokenizer"
    FAULT = "fault"


@dataclass(frozen=True)
class Check:
    kind: Kind
    outcome: Outcome
    size: int = 0  # requests of a batch; otherwise tokens
    score: int | None = None  # in percent
    status: int = 0  # of an HTTP error; 0 if nothing readable came back

    @property
    def name(self) -> str:
        is_one_of_several = self.kind in (Kind.BATCH, Kind.BOUNDARY) and self.size
        return f"{self.kind.value}-{self.size}" if is_one_of_several else str(self.kind.value)

    @property
    def passed(self) -> bool | None:
        return {Outcome.RIGHT: True, Outcome.WRONG: False, Outcome.ERROR: False}.get(self.outcome)
