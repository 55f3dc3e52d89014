"""Structured output: llguidance says which tokens may come next."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # an engine that is given no grammar runs without it, as in `make gpu-check`
    from llguidance import LLExecutor, LLMatcher

# CPU time for a request's masks. An ordinary one takes a small part of its share.
MASK_SECONDS = 0.001
SAVED_SECONDS = 0.02
OVERRUN_SECONDS = 60

Mask = NDArray[np.uint8]  # one bit a token, least significant first

_SLOW_THREADS = 2
_slow_masks = ThreadPoolExecutor(_SLOW_THREADS, "mask")


@dataclass(frozen=True)
class Thought:
    """Reasoning that comes before the structured answer, free of the grammar."""

    opening: int | None  # the token with which the model may begin it; None once it has begun
    closing: int


@dataclass
class _Allowance:
    """What a request's masks have left of their shares. Its choices draw on the same one."""

    seconds: float = SAVED_SECONDS

    def charge(self, spent: float) -> None:
        self.seconds = min(self.seconds + MASK_SECONDS - spent, SAVED_SECONDS)


class Grammar:
    """One sequence's place in its grammar."""

    def __init__(self, matcher: LLMatcher, thought: Thought | None, unfinished: Mask) -> None:
        self._matcher = matcher
        self._shared = True  # a matcher can take megabytes, so sequences in the queue have none of their own
        self._thought = thought
        self._unfinished = unfinished  # every token but those that end the reply
        self._allowance = _Allowance()
        self._unread: list[int] = []  # accepted while slow: reading a token takes as long as its mask
        self._ahead: Future[list[Mask]] | None = None

    def copy(self) -> Grammar:
        copy = Grammar(self._matcher if self._shared else self._matcher.deep_copy(), self._thought, self._unfinished)
        copy._allowance, copy._unread = self._allowance, list(self._unread)
        return copy

    @property
    def error(self) -> str | None:
        if self._allowance.seconds < -OVERRUN_SECONDS:
            return f"the grammar is too slow: its masks have overrun their CPU time by {OVERRUN_SECONDS} s"
        return summary(self._matcher.get_error()) if self._matcher.is_error() else None

    @property
    def is_slow(self) -> bool:
        """A slow grammar's masks are computed beside the engine's steps, which go on without its sequence."""
        return self._allowance.seconds < 0 or bool(self._unread)

    def masks_are_ready(self, draft: list[int]) -> bool:
        """The first call for a token sets a thread to work on them."""
        if self._ahead is None:
            self._ahead = _slow_masks.submit(self._masks, list(draft))
        return self._ahead.done()

    def accept(self, token: int) -> None:
        thought = self._thought
        if thought is not None and thought.opening is None:
            self._thought = None if token == thought.closing else thought
        elif thought is not None and token == thought.opening:
            self._thought = Thought(None, thought.closing)
        elif self.is_slow:
            self._thought = None
            self._unread.append(token)
        else:
            self._thought = None
            self._own_matcher().consume_token(token)

    def masks(self, draft: list[int]) -> list[Mask]:
        """The tokens allowed now and after each draft token, for as far as the draft keeps to the grammar."""
        ahead, self._ahead = self._ahead, None
        return self._masks(draft) if ahead is None else ahead.result()[: 1 + len(draft)]  # a draft may be cut short

    def _masks(self, draft: list[int]) -> list[Mask]:
        masks = [self._mask()]
        # Drafts advance a copy, so that no fault in one that is then rejected can harm the sequence.
        ahead = self.copy() if draft else self
        for token in draft:
            if not masks[-1][token // 8] >> (token % 8) & 1:
                break
            ahead.accept(token)
            masks.append(ahead._mask())
        return masks

    def _own_matcher(self) -> LLMatcher:
        if self._shared:
            self._matcher, self._shared = self._matcher.deep_copy(), False
        return self._matcher

    def _mask(self) -> Mask:
        opening = self._thought.opening if self._thought else None
        if self._thought and opening is None:
            return self._unfinished
        matcher = self._own_matcher()
        while self._unread:
            _consume_without_gil(matcher, self._unread.pop(0))
        started = time.thread_time()
        mask = np.frombuffer(bytearray(matcher.compute_bitmask()), dtype=np.uint8)
        self._allowance.charge(time.thread_time() - started)
        if opening is not None:
            mask[opening // 8] |= 1 << (opening % 8)
        return mask


def _consume_without_gil(matcher: LLMatcher, token: int) -> None:
    """llguidance lets go of the GIL only for a batch, so an idle matcher goes along."""
    executor, idle = _batching()
    executor.consume_token_par([(matcher, token), (idle.deep_copy(), 0)])


@functools.cache
def _batching() -> tuple[LLExecutor, LLMatcher]:
    from llguidance import LLExecutor, LLMatcher, LLTokenizer

    return LLExecutor(_SLOW_THREADS), LLMatcher(LLTokenizer("byte"), "start: /(?s:.*)/", log_level=0)


def mask_of(tokens: Collection[int], vocab_size: int) -> Mask:
    flags = np.zeros(vocab_size, dtype=bool)
    flags[list(tokens)] = True
    return np.packbits(flags, bitorder="little")


def summary(error: str) -> str:
    """llguidance appends its parser's state, and the whole grammar."""
    if error.startswith("NoExtension"):
        return "no text can satisfy it"
    return re.sub(r"\s+", " ", error[:4096].partition("<state>")[0]).strip()[:400]
