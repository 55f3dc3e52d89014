"""What the two processes tell each other. A job's sequences have consecutive ids, and the first names the job."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

from clearance.engines.native.options import Options
from clearance.plan import EnginePlan
from clearance_runtime.engine.job import Job
from clearance_runtime.engine.stats import Stats
from clearance_runtime.outputs import TokenLogprobs
from clearance_runtime.prompting import Prompting
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.sampling.grammar_compiler import SavedVocabulary

if TYPE_CHECKING:
    from clearance_runtime.engine.engine import Engine

# At start-up, the engine sends a ModelSource, hears Loaded or a StartupError, loads the weights, and sends Ready.


@dataclass(frozen=True)
class Loaded:
    eos_token_ids: frozenset[int]
    vocabulary: SavedVocabulary | None

    @classmethod
    def of(cls, prompting: Prompting) -> Self:
        tokenizer = prompting.tokenizer
        return cls(prompting.eos_token_ids, SavedVocabulary.of(tokenizer) if tokenizer else None)


@dataclass(frozen=True)
class Ready:
    options: Options
    plan: EnginePlan
    vocab_size: int
    startup_seconds: dict[str, float]
    verified: bool | None
    pid: int

    @classmethod
    def of(cls, engine: "Engine") -> Self:
        seconds = engine.startup_seconds
        return cls(engine.options, engine.plan, engine.vocab_size, seconds, engine.verified, os.getpid())


# To the engine.


class Add(NamedTuple):
    first_id: int
    job: Job


class Abort(NamedTuple):
    ids: list[int]


# From the engine.


class Accepted(NamedTuple):
    first_id: int
    unenforced: list[str]  # the keywords of its schema that the grammar leaves out


class Refused(NamedTuple):
    first_id: int
    error: Exception


class Begun(NamedTuple):
    """Comes before a sequence's first output."""

    id: int
    first_scheduled: float | None
    num_cached_tokens: int
    prompt_logprobs: list[TokenLogprobs]


class Output(NamedTuple):
    id: int
    delta: Delta


class Failed(NamedTuple):
    cause: str


Note = Accepted | Refused | Begun | Output | Failed


class Load(NamedTuple):
    stats: Stats
    fallbacks: dict[str, int]  # by operation
    running: int = 0
    waiting: int = 0
    taken: int = 0  # sequences that have been queued or turned away, in all
    kv_usage: float = 0.0


class Report(NamedTuple):
    """One for each step, and one for any commands between two."""

    time: float  # of the monotonic clock, which processes share
    notes: list[Note]
    # Most sequences gain one token and nothing else, which needs no note.
    ids: list[int]
    tokens: list[int]
    step_tokens: int
    load: Load | None  # left out of most steps that bring only tokens, where it would cost more than they do
