"""The checks of a model that embeds or reranks. A text's result must not depend on its company, or on a cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from clearance.verify.aim import Aim
from clearance.verify.client import Client, RefusedError
from clearance.verify.margins import RIGHT, ROUNDS, is_wrong_every_time, mean, percent, wrong_scores
from clearance.verify.meanings import PAIRS, Vector, agreement, first_wins, likeness, repeated
from clearance.verify.results import Check, Kind, Outcome

RIVALS = 5  # wrong answers that a reranker sees for each question; each costs it a request
LONG_RIVALS = 2
TEXTS = 8  # different ones in a batch
LARGEST_BATCH = 64
LONGEST_TOKENS = 2048
UNKNOWN_CONTEXT = 256
TOKENS_A_WORD = 2  # more than any tokenizer needs for these words
QUESTION_TOKENS = 24
CACHED_WORDS = 96
_QUESTIONS, _ANSWERS = zip(*PAIRS)


class PoolingChecks:
    def __init__(self, client: Client, aim: Aim, random: Random, reranks: bool) -> None:
        self._client, self._aim, self._random, self._reranks = client, aim, random, reranks
        self._room = max(min(aim.context or UNKNOWN_CONTEXT, LONGEST_TOKENS) - QUESTION_TOKENS, 0)
        self._alone: dict[tuple[int, str], Vector] = {}
        self._sure: list[int] = []  # the questions whose answers it found

    @staticmethod
    def find(client: Client, aim: Aim, random: Random) -> PoolingChecks | None:
        """None if the server does neither. Embedding comes first, since such a model may rerank by cosine too."""
        for reranks in (False, True):
            checks = PoolingChecks(client, aim, random, reranks)
            try:
                checks.ping()
            except RefusedError:
                continue
            return checks
        return None

    def ping(self) -> None:
        self._ask(0, [_ANSWERS[0]])

    def meaning(self, check: Check) -> Check:
        rivals = RIVALS if self._reranks else len(PAIRS) - 1
        found = [self._finds_answer(question, rivals) for question in range(len(PAIRS))]
        self._sure = [question for question, is_right in enumerate(found) if is_right]
        self._random.shuffle(self._sure)
        return replace(check, outcome=Outcome.RIGHT if mean(found) >= RIGHT else Outcome.WRONG, score=percent(found))

    def steps(self) -> Iterator[tuple[Kind, int, Callable[[Check], Check]]]:
        yield from ((Kind.BATCH, size, self._batch) for size in self._aim.batches if size <= LARGEST_BATCH)
        yield Kind.PREFIX_CACHE, 0, self._prefix_cache
        yield Kind.LONG_CONTEXT, 0, self._long_context

    def _batch(self, check: Check) -> Check:
        """Texts of unlike lengths, so that padding or a neighbour that leaks in shows."""

        def trial(question: int) -> list[float]:
            lengths = [min(10 + 10 * index, self._room // TOKENS_A_WORD) for index in range(TEXTS)]
            texts = [repeated(self._answer_or_rival(question, index), words) for index, words in enumerate(lengths)]
            # The batch goes first, so that a prefix cache holds as little of it as can be.
            together = self._ask(question, [texts[row % TEXTS] for row in range(check.size)])
            return agreement([self._ask_alone(question, text) for text in texts], together)

        return self._contrast(check, trial)

    def _prefix_cache(self, check: Check) -> Check:
        if not self._aim.caches_prefixes or self._room < CACHED_WORDS * TOKENS_A_WORD:
            return replace(check, outcome=Outcome.UNUSED)

        def trial(question: int) -> list[float]:
            answers = (repeated(self._answer_or_rival(question, index), CACHED_WORDS) for index in range(2))
            texts = [f"{self._random.randrange(10**5, 10**6)}. {answer}" for answer in answers]
            first, again = ([self._ask(question, [text])[0] for text in texts] for _ in range(2))
            return agreement(first, again)

        return self._contrast(check, trial)

    def _long_context(self, check: Check) -> Check:
        """An answer that is repeated until it nearly fills the context is still the answer."""
        if self._room < CACHED_WORDS * TOKENS_A_WORD:
            return replace(check, outcome=Outcome.UNUSED)
        reached = 0

        def trial(question: int) -> list[float]:
            nonlocal reached
            rate = max(self._tokens_a_word(question, index) for index in range(1 + LONG_RIVALS))
            words = int(self._room / rate)
            is_right = self._finds_answer(question, LONG_RIVALS, words)
            reached = self._client.prompt_tokens or words
            return [float(is_right)]

        found = self._contrast(replace(check, size=self._room), trial)
        return replace(found, size=reached)

    def _tokens_a_word(self, question: int, index: int) -> float:
        """Of the answer that comes `index` after this question's. A little too high, as a request holds more."""
        text = repeated(_ANSWERS[(question + index) % len(PAIRS)], CACHED_WORDS)
        self._ask(question, [text])
        return self._client.prompt_tokens / len(text.split()) or TOKENS_A_WORD

    def _contrast(self, check: Check, trial: Callable[[int], list[float]]) -> Check:
        rounds: list[list[float]] = []
        for question in self._sure[:ROUNDS]:
            rounds.append(trial(question))
            if not is_wrong_every_time(rounds):
                return replace(check, outcome=Outcome.RIGHT, score=percent(rounds[-1]))
        return replace(check, outcome=Outcome.WRONG, score=percent(wrong_scores(rounds)))

    def _finds_answer(self, question: int, rivals: int, words: int = 0) -> bool:
        """Whether it prefers its own answer to each of the next ones."""
        answers = [repeated(_ANSWERS[(question + index) % len(PAIRS)], words) for index in range(1 + rivals)]
        if self._reranks:
            return first_wins([self._ask_alone(question, answer)[0] for answer in answers])
        asked = self._ask_alone(question, _QUESTIONS[question])
        return first_wins([likeness(asked, self._ask_alone(question, answer)) for answer in answers])

    def _answer_or_rival(self, question: int, index: int) -> str:
        """A reranker scores all rivals alike, so every other text is the answer."""
        return str(_ANSWERS[question if self._reranks and index % 2 == 0 else (question + index) % len(PAIRS)])

    def _ask_alone(self, question: int, text: str) -> Vector:
        key = question if self._reranks else 0, text
        if key not in self._alone:
            (self._alone[key],) = self._ask(question, [text])
        return self._alone[key]

    def _ask(self, question: int, texts: list[str]) -> list[list[float]]:
        if self._reranks:
            return [[score] for score in self._client.rerank(_QUESTIONS[question], texts)]
        return self._client.embed(texts)
