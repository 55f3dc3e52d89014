"""Runs the checks. Each asks for the same task in a harder setting, so that a failure is a contrast."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

from clearance.verify.aim import Aim
from clearance.verify.client import INVALID, Client, RefusedError, RequestError, TooSlowError
from clearance.verify.image import examine_image
from clearance.verify.margins import (
    CONTRAST,
    LISTS_TO_JUDGE,
    MOST_LISTS,
    RIGHT,
    SURE,
    SURE_LISTS,
    has_enough,
    is_wrong_every_time,
    mean,
    percent,
    rounds_needed,
    wrong_scores,
)
from clearance.verify.pooling import PoolingChecks
from clearance.verify.results import Check, Kind, Outcome
from clearance.verify.words import ANSWER_WORDS, CUE_WORDS, FILLER_WORDS, LIST_WORDS, SHORT_LIST_WORDS, Task

NO_ROUTE = (404, 405, 501)
SMALL_BATCH = 8  # larger ones run only if they are quick
CACHED_TOKENS = 256  # whole blocks, for any block size up to this
LARGEST_UNKNOWN_CONTEXT = 32768
GROWTH = 8  # of a prompt from one try to the next
COST_EXPONENT = 1.4  # attention makes time grow faster than length

Trial = Callable[[list[Task]], list[float]]


@dataclass(frozen=True)
class Budget:
    """In seconds."""

    checks: float  # from the first answer until no further check is waited for
    longest: float  # for the long prompts, and half of it for a large batch
    limit: float  # for everything: the first answer and the confirmation of a failure may take until then


class Examiner:
    def __init__(self, client: Client, aim: Aim, budget: Budget, seed: int = 0) -> None:
        self.notes: dict[str, str] = {}  # by check: the server's own words for an error
        self._client, self._aim, self._budget = client, aim, budget
        self._random = Random(seed)
        self._limit = self._end = time.monotonic() + budget.limit
        self._list_words = LIST_WORDS
        self._scores: list[float] = []  # of the lists that were tried alone
        self._sure: list[Task] = []
        self._task_tokens = 0
        self._filler_rate = 0.0  # tokens a word
        self._prompt_tokens = 0  # of the latest request
        self._timed = (1, 0.0)  # the tokens and seconds of the longest prompt so far
        self._batch_seconds = 0.0  # of the latest batch
        self._current = Check(Kind.SINGLE, Outcome.SLOW)  # what an error is reported of
        self._pooling: PoolingChecks | None = None

    def run(self, on_start: Callable[[str], None] = lambda _: None) -> list[Check]:
        def attempt(kind: Kind, size: int, check: Callable[[Check], Check]) -> Check:
            begun = Check(kind, Outcome.SLOW, size)
            on_start(begun.name)
            return self._attempt(begun, check)

        single = attempt(Kind.SINGLE, 0, self._single)
        if single.outcome in (Outcome.NO_COMPLETIONS, Outcome.REFUSED):
            meaning = attempt(Kind.MEANING, 0, self._meaning)
            single = single if meaning.outcome is Outcome.UNUSED else meaning
        checks = [single]
        if single.outcome is Outcome.WRONG and self._aim.batches and not self._pooling:
            size = min(self._aim.batches, key=lambda size: abs(size - SMALL_BATCH))
            checks.append(attempt(Kind.BATCH, size, partial(self._batch_instead, single)))
        elif single.passed:
            for step in self._pooling.steps() if self._pooling else self._steps():
                checks.append(attempt(*step))
                if checks[-1].outcome is Outcome.ERROR:
                    break  # the engine may be dead, and the rest would say nothing new
        return checks

    def ping(self) -> None:
        """The least request that the server takes."""
        if self._pooling:
            self._pooling.ping()
        else:
            self._client.complete(["Hello"], 1)

    def _steps(self) -> Iterator[tuple[Kind, int, Callable[[Check], Check]]]:
        """The quick ones come first, in case the budget runs out."""
        aim = self._aim
        yield from ((Kind.BATCH, size, self._batch) for size in aim.batches if size <= SMALL_BATCH)
        yield Kind.PREFIX_CACHE, 0, self._prefix_cache
        yield Kind.LONG_CONTEXT, 0, self._long_context
        yield from ((Kind.BOUNDARY, size, self._boundary) for size in aim.boundaries)
        if aim.step_tokens:
            yield Kind.PREFILL_CHUNK, aim.step_tokens, self._prefill_chunk
        if aim.takes_images:
            yield Kind.IMAGE, 0, lambda check: replace(check, outcome=examine_image(self._client))
        yield from ((Kind.BATCH, size, self._batch) for size in aim.batches if size > SMALL_BATCH)

    def _attempt(self, begun: Check, check: Callable[[Check], Check]) -> Check:
        self._client.deadline = self._end
        self._current = begun
        try:
            return check(begun)
        except TooSlowError:
            return begun
        except RequestError as error:
            self.notes[begun.name] = str(error)
            if not isinstance(error, RefusedError):
                return replace(self._current, outcome=Outcome.ERROR, status=error.status)
            has_no_route = begun.kind is Kind.SINGLE and error.status in NO_ROUTE
            outcome = Outcome.NO_COMPLETIONS if has_no_route else Outcome.REFUSED
            return replace(begun, outcome=outcome, status=error.status)

    def _single(self, check: Check) -> Check:
        self._warm_up()
        self._start_clock()
        scores = self._scores
        while not has_enough(scores):
            self._try_alone()
        outcome = Outcome.RIGHT if mean(scores) >= RIGHT else Outcome.WRONG
        return replace(check, outcome=outcome, score=percent(scores))

    def _meaning(self, check: Check) -> Check:
        self._pooling = PoolingChecks.find(self._client, self._aim, self._random)
        if self._pooling is None:
            return replace(check, outcome=Outcome.UNUSED)
        self._start_clock()
        return self._pooling.meaning(check)

    def _start_clock(self) -> None:
        """At the first answer."""
        now = time.monotonic()
        self._end = now + min(self._budget.checks, (self._limit - now) / 2)

    def _warm_up(self) -> None:
        """Finds a request that the server takes, and how many tokens a word is."""
        extensions = self._client.extensions
        *forms, last = ((words, more) for words in (LIST_WORDS, SHORT_LIST_WORDS) for more in (extensions, {}))
        for form in forms:
            try:
                return self._try_form(*form)
            except RefusedError as error:
                if error.status not in INVALID:
                    raise
        return self._try_form(*last)

    def _try_form(self, list_words: int, extensions: dict[str, Any]) -> None:
        self._list_words, self._client.extensions = list_words, extensions
        prompts = [self._draw(1)[0].prompt(self._random)]
        self._task_tokens = self._client.complete(prompts, 1).prompt_tokens
        if self._aim.context is None or self._longest() < self._task_tokens:
            self._client.complete(prompts, self._room())  # the server refuses this if its context is too short

    def _batch(self, check: Check) -> Check:
        # On a GPU a larger batch costs little more than its prompts. On a CPU its answers cost as much again.
        tokens, taken = self._timed
        seconds = self._batch_seconds + 2 * check.size * self._task_tokens * taken / tokens
        if check.size > SMALL_BATCH and seconds > min(self._budget.longest / 2, self._seconds_left()):
            return check
        return self._contrast(check, self._ask_together, check.size)

    def _batch_instead(self, single: Check, check: Check) -> Check:
        """A fault may lie in the kernels for one row alone."""
        scores = self._ask_together(self._draw(check.size))
        is_better = mean(scores) >= max(SURE, (single.score or 0) / 100 + CONTRAST)
        return replace(check, outcome=Outcome.RIGHT if is_better else Outcome.UNCLEAR, score=percent(scores))

    def _prefix_cache(self, check: Check) -> Check:
        block = self._aim.block_size
        # The lists end with a block, so that only the cue is computed again.
        tokens = min(math.ceil(CACHED_TOKENS / block) * block + CUE_WORDS, self._longest())
        if not self._aim.caches_prefixes or tokens < block:
            return replace(check, outcome=Outcome.UNUSED)
        firsts: list[float] = []

        def repeat(tasks: list[Task]) -> list[float]:
            prompts = [tasks[0].prompt(self._random, self._filler_for(tokens))]
            firsts.extend(self._ask(tasks, prompts))
            return self._ask(tasks, prompts)

        found = self._contrast(check, repeat)
        is_the_cache = found.passed is not False or mean(firsts) >= SURE
        return found if is_the_cache else replace(check, outcome=Outcome.UNCLEAR)

    def _long_context(self, check: Check) -> Check:
        """Grows the prompt towards the context's end, as far as the time allows."""
        end = time.monotonic() + min(self._budget.longest, self._seconds_left())
        most, reached = self._longest(), self._task_tokens
        if most < 1.25 * reached:
            return replace(check, outcome=Outcome.UNUSED)
        while reached < most:
            tokens = min(most, GROWTH * self._timed[0], self._affordable(end - time.monotonic()))
            if tokens < min(1.25 * reached, most):
                break
            self._current, self._client.deadline = replace(check, size=tokens), self._end
            try:
                found = self._contrast(self._current, self._trial_at(tokens))
            except RefusedError as error:
                if error.status not in (*INVALID, 413):
                    raise
                most = int(0.95 * tokens)  # the context is shorter than was known, or than the estimate of tokens
                continue
            except TooSlowError:
                break
            check, reached = replace(found, size=self._prompt_tokens), tokens
            if not check.passed:
                break
        return check

    def _boundary(self, check: Check) -> Check:
        """The whole task lies past the boundary, where even a layer that sees only its own chunk has all of it."""
        return self._at_length(check, min(check.size + self._task_tokens + 16, self._longest()))

    def _prefill_chunk(self, check: Check) -> Check:
        """The lists lie in one step, and the cue in the next."""
        return self._at_length(check, max(check.size + CUE_WORDS + 4, self._task_tokens))

    def _at_length(self, check: Check, tokens: int) -> Check:
        if not check.size < tokens <= self._longest():
            return replace(check, outcome=Outcome.UNUSED)
        if tokens > self._affordable(self._seconds_left()):
            return check
        return self._contrast(check, self._trial_at(tokens))

    def _contrast(self, check: Check, trial: Trial, rows: int = 1) -> Check:
        """Wrong only if it is wrong round after round, with lists that the model has surely right alone."""
        rounds: list[list[float]] = []
        while len(rounds) < rounds_needed(self._scores):
            # A batch begins with lists that are all different, so that rows which are mixed up show.
            tasks = self._draw(rows) if rows > 1 and not rounds else self._deal(len(rounds), rows)
            if not tasks:
                return replace(check, outcome=Outcome.UNCLEAR)
            rounds.append(trial(tasks))
            if not is_wrong_every_time(rounds):
                return replace(check, outcome=Outcome.RIGHT, score=percent(rounds[-1]))
            self._client.deadline = self._limit
            while len(rounds) > 1 and len(self._scores) < LISTS_TO_JUDGE:
                self._try_alone()
        return replace(check, outcome=Outcome.WRONG, score=percent(wrong_scores(rounds)))

    def _deal(self, turn: int, rows: int) -> list[Task]:
        """A sure list for each row, and another at each turn. None if the model has too few."""
        spread = min(rows, SURE_LISTS)
        while len(self._sure) < turn + spread:
            if len(self._scores) >= MOST_LISTS:
                return []
            self._try_alone()
        return [self._sure[turn + row % spread] for row in range(rows)]

    def _try_alone(self) -> None:
        (task,) = self._draw(1)
        (score,) = self._ask([task])
        self._scores.append(score)
        if score >= SURE:
            self._sure.append(task)

    def _trial_at(self, tokens: int) -> Trial:
        """The rounds share their filler, so that a prefix cache, where there is one, makes all but the first quick."""
        seed, words = self._random.random(), self._filler_for(tokens)
        return lambda tasks: self._ask(tasks, [tasks[0].prompt(Random(seed), words)])

    def _ask_together(self, tasks: list[Task]) -> list[float]:
        """The answers are long enough for the first request to be still decoding when the last has begun to."""
        rows = len(tasks)
        step_tokens = self._aim.step_tokens or 256
        steps = math.ceil(rows * self._task_tokens / max(step_tokens - rows, step_tokens / 2)) + rows // 8
        spare_words = int((self._longest() - self._task_tokens) / self._word_rate())
        more_words = max(min(steps * self._aim.query_len, 4 * ANSWER_WORDS, spare_words), 0)
        started = time.monotonic()
        scores = self._ask(tasks, words=ANSWER_WORDS + more_words)
        self._batch_seconds = time.monotonic() - started
        return scores

    def _ask(self, tasks: list[Task], prompts: list[str] | None = None, words: int = ANSWER_WORDS) -> list[float]:
        prompts = prompts or [task.prompt(self._random) for task in tasks]
        started = time.monotonic()
        completion = self._client.complete(prompts, self._tokens_for(words))
        self._prompt_tokens = completion.prompt_tokens
        if len(prompts) == 1 and completion.prompt_tokens > 1.1 * self._timed[0]:
            self._timed = completion.prompt_tokens, time.monotonic() - started
        return [task.score(text, words) for task, text in zip(tasks, completion.texts)]

    def _draw(self, count: int) -> list[Task]:
        return [Task.draw(self._random, self._list_words) for _ in range(count)]

    def _filler_for(self, tokens: int) -> int:
        """The words of filler that make a prompt this long."""
        if not self._filler_rate:
            (task,) = self._draw(1)
            words = FILLER_WORDS if self._longest() > 3 * self._task_tokens else FILLER_WORDS // 8
            prompts = (task.prompt(Random(0), filler) for filler in (0, words))
            short, long = (self._client.complete([prompt], 1).prompt_tokens for prompt in prompts)
            self._filler_rate = max((long - short) / words, 1.0)
        return max(int((tokens - self._task_tokens) / self._filler_rate), 0)

    def _word_rate(self) -> float:
        """A little too high, since a prompt holds more than its words."""
        return max(self._task_tokens / Task(("",) * self._list_words).length, 1.0)

    def _tokens_for(self, words: int) -> int:
        return math.ceil(words * self._word_rate())

    def _longest(self) -> int:
        """The most tokens of a prompt."""
        return (self._aim.context or LARGEST_UNKNOWN_CONTEXT) - self._room()

    def _room(self) -> int:
        """For the answer, and for a list whose words are longer than the first one's."""
        return self._tokens_for(ANSWER_WORDS) + self._task_tokens // 4

    def _affordable(self, seconds: float) -> int:
        """The longest prompt that should be answered in this time."""
        tokens, taken = self._timed
        ratio = max(seconds, 0) / max(taken, 1e-3)
        return int(tokens * min(ratio, ratio ** (1 / COST_EXPONENT)))

    def _seconds_left(self) -> float:
        return self._end - time.monotonic()
