"""Compiling grammars on threads of their own, so that a slow one holds up no request but those that wait for it."""

from __future__ import annotations

import json
import logging
import os
import subprocess
import threading
import time
from collections import OrderedDict
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self

from clearance_runtime.errors import Overloaded, RequestError
from clearance_runtime.sampling import grammar_trial
from clearance_runtime.sampling.grammar import Grammar, Mask, Thought, mask_of, summary
from clearance_runtime.sampling.params import CallParams, StructuredOutputsParams

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

logger = logging.getLogger(__name__)

MAX_GRAMMAR_CHARACTERS = 256 * 1024
CACHED_GRAMMARS = 64
QUICK_CPU_SECONDS = 0.25  # a grammar that needs more starts again in a queue of its like
CPU_SECONDS = 2
DEADLINE_SECONDS = 30  # for the queues and the compiling together
MAX_NAMED = 32  # of the keywords that are not enforced
_NAME_LENGTH = 256
_THREADS = 64  # nearly all of them wait for a turn


class Vocabulary(Protocol):
    """What a grammar needs of a tokenizer."""

    size: int

    def to_json(self) -> str: ...


@dataclass
class SavedVocabulary:
    """For a process that has no tokenizer."""

    size: int
    encoded: bytes  # a str would take up to four times the room

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        return cls(vocabulary.size, vocabulary.to_json().encode())

    def to_json(self) -> str:
        return self.encoded.decode()


@dataclass(frozen=True)
class AskedGrammar:
    fields: str  # of a StructuredOutputsParams, as JSON
    param: str  # the request's field that it came from

    @classmethod
    def of(cls, params: StructuredOutputsParams, param: str) -> Self:
        try:
            fields = json.dumps(
                vars(params) | {"closed": isinstance(params, CallParams)}, allow_nan=False, ensure_ascii=False
            )
        except (ValueError, TypeError, RecursionError) as error:
            raise _unusable(error, param) from None
        if len(fields) > MAX_GRAMMAR_CHARACTERS:
            raise _unusable(f"it is longer than {MAX_GRAMMAR_CHARACTERS} characters", param)
        return cls(fields, param)


@dataclass(frozen=True)
class CompiledGrammar:
    matcher: LLMatcher
    unfinished: Mask
    unenforced: list[str]

    def grammar(self, thought: Thought | None) -> Grammar:
        return Grammar(self.matcher, thought, self.unfinished)


@dataclass(frozen=True)
class PendingGrammar:
    """One request's view of a job that others may share."""

    job: Future[CompiledGrammar]
    param: str

    def result(self) -> CompiledGrammar:
        try:
            return self.job.result()
        except TimeoutError:
            message = f"{self.param} was not compiled within {DEADLINE_SECONDS} s, as other grammars were waiting"
            raise Overloaded(f"{message}; try again shortly", self.param) from None
        except ValueError as error:
            raise _unusable(error.with_traceback(None), self.param) from None  # or the cache would keep the request


class GrammarCompiler:
    def __init__(self, tokenizer: Vocabulary, vocab_size: int, eos_token_ids: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self._vocab_size = max(vocab_size, tokenizer.size)
        self._eos_token_ids = sorted(eos_token_ids)
        self._vocabulary: LLTokenizer | None = None
        self._vocabulary_lock = threading.Lock()
        self._unfinished = ~mask_of(eos_token_ids, self._vocab_size)
        self._jobs: OrderedDict[str, Future[CompiledGrammar]] = OrderedDict()  # the last used is last
        self._jobs_lock = threading.Lock()
        self._threads = ThreadPoolExecutor(_THREADS, "grammar")
        self._quick_turns = threading.Semaphore(min(max(2, (os.cpu_count() or 1) // 2), 8))
        self._slow_turns = threading.Semaphore(1)

    def start(self, grammar: AskedGrammar) -> PendingGrammar:
        asked = grammar.fields
        with self._jobs_lock:
            job = self._jobs.pop(asked, None)
            # The grammar's own faults are kept too, but not the server's.
            if job is None or (job.done() and not isinstance(job.exception(), ValueError | None)):
                job = self._threads.submit(self._compile, asked, time.monotonic() + DEADLINE_SECONDS)
            self._jobs[asked] = job
            if len(self._jobs) > CACHED_GRAMMARS:
                self._jobs.popitem(last=False)
        return PendingGrammar(job, grammar.param)

    def compile(self, params: StructuredOutputsParams, thought: Thought | None, param: str) -> Grammar:
        return self.start(AskedGrammar.of(params, param)).result().grammar(thought)

    def _compile(self, asked: str, deadline: float) -> CompiledGrammar:
        for turns, cpu_seconds in ((self._quick_turns, QUICK_CPU_SECONDS), (self._slow_turns, CPU_SECONDS)):
            if time.monotonic() >= deadline or not turns.acquire(timeout=max(deadline - time.monotonic(), 0)):
                raise TimeoutError
            try:
                if trial := grammar_trial.run(asked, cpu_seconds, timeout=deadline - time.monotonic()):
                    return self._build(trial)
            except subprocess.TimeoutExpired:
                raise TimeoutError from None
            finally:
                turns.release()
        raise ValueError(f"it takes more than {CPU_SECONDS} s to compile")

    def _build(self, trial: grammar_trial.Trial) -> CompiledGrammar:
        from llguidance import LLMatcher

        if trial.error is not None:
            raise ValueError(trial.error)
        matcher = LLMatcher(self._load_vocabulary(), trial.source, log_level=0)
        matcher.compute_bitmask()  # some faults show only here
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        names = [*trial.unenforced, *map(_keyword, matcher.get_grammar_warnings())]
        unenforced = [name[:_NAME_LENGTH] for name in names[:MAX_NAMED]]
        if unenforced:
            logger.warning("a schema has keywords that are not enforced: %r", unenforced)
        return CompiledGrammar(matcher, self._unfinished, unenforced)

    def _load_vocabulary(self) -> LLTokenizer:
        """Built on first use: it takes up to a second, and most servers never need it."""
        from llguidance import LLTokenizer

        with self._vocabulary_lock:
            if self._vocabulary is None:
                self._vocabulary = LLTokenizer(
                    self._tokenizer.to_json(), n_vocab=self._vocab_size, eos_token=self._eos_token_ids or None
                )
            return self._vocabulary


def _keyword(warning: str) -> str:
    """llguidance does not say where in the schema it is."""
    return warning.partition(" ")[0] if warning.startswith(("oneOf", "min/maxProperties")) else warning


def _unusable(cause: object, param: str) -> RequestError:
    return RequestError(f"{param} cannot be used: {summary(str(cause))}", param)
