"""Structured output: llguidance says which tokens may come next."""

import functools
import json
import re
import threading
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import llguidance
import numpy as np
from llguidance import LLMatcher
from llguidance.gbnf_to_lark import any_to_lark
from numpy.typing import NDArray

from clearance_runtime.errors import RequestError
from clearance_runtime.sampling import grammar_trial
from clearance_runtime.sampling.params import StructuredOutputsParams
from clearance_runtime.text.tokenizer import Tokenizer

MAX_GRAMMAR_CHARACTERS = 256 * 1024
CACHED_GRAMMARS = 64

Mask = NDArray[np.uint8]  # one bit a token, least significant first

# With free whitespace, a model that dislikes a schema pads the output until max_tokens.
_JSON_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class Thought:
    """Reasoning that comes before the structured answer, free of the grammar."""

    opening: int | None  # the token with which the model may begin it; None once it has begun
    closing: int


class Grammar:
    """One sequence's place in its grammar."""

    def __init__(self, matcher: LLMatcher, thought: Thought | None, unfinished: Mask) -> None:
        self._matcher = matcher
        self._shared = True  # a matcher can take megabytes, so sequences in the queue have none of their own
        self._thought = thought
        self._unfinished = unfinished  # every token but those that end the reply

    def copy(self) -> "Grammar":
        return Grammar(self._matcher if self._shared else self._matcher.deep_copy(), self._thought, self._unfinished)

    @property
    def error(self) -> str | None:
        return _summary(self._matcher.get_error()) if self._matcher.is_error() else None

    def accept(self, token: int) -> None:
        thought = self._thought
        if thought is not None and thought.opening is None:
            self._thought = None if token == thought.closing else thought
        elif thought is not None and token == thought.opening:
            self._thought = Thought(None, thought.closing)
        else:
            self._thought = None
            self._own_matcher().consume_token(token)

    def masks(self, draft: list[int]) -> list[Mask]:
        """The tokens allowed now and after each draft token, for as far as the draft keeps to the grammar."""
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
        mask = np.frombuffer(bytearray(self._own_matcher().compute_bitmask()), dtype=np.uint8)
        if opening is not None:
            mask[opening // 8] |= 1 << (opening % 8)
        return mask


def mask_of(tokens: Collection[int], vocab_size: int) -> Mask:
    flags = np.zeros(vocab_size, dtype=bool)
    flags[list(tokens)] = True
    return np.packbits(flags, bitorder="little")


class GrammarCompiler:
    def __init__(self, tokenizer: Tokenizer, vocab_size: int, eos_token_ids: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self._vocab_size = max(vocab_size, tokenizer.size)
        self._eos_token_ids = sorted(eos_token_ids)
        self._vocabulary: llguidance.LLTokenizer | None = None
        self._lock = threading.Lock()
        self._unfinished = ~mask_of(eos_token_ids, self._vocab_size)
        self._cached_matcher = functools.lru_cache(CACHED_GRAMMARS)(self._matcher)

    def compile(self, params: StructuredOutputsParams, thought: Thought | None, param: str) -> Grammar:
        try:
            matcher = self._cached_matcher(_source(params))
        except (ValueError, TypeError, RecursionError) as error:
            raise RequestError(f"{param} cannot be used: {_summary(str(error))}", param) from None
        return Grammar(matcher, thought, self._unfinished)

    def _matcher(self, source: str) -> LLMatcher:
        if not grammar_trial.survives(source):
            raise ValueError(f"it is nested too deeply, or takes more than {grammar_trial.CPU_SECONDS} s to compile")
        matcher = LLMatcher(self._load_vocabulary(), source, log_level=0)
        matcher.compute_bitmask()  # some faults show only here
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def _load_vocabulary(self) -> llguidance.LLTokenizer:
        """Built on first use: it takes up to a second, and most servers never need it."""
        with self._lock:
            if self._vocabulary is None:
                self._vocabulary = llguidance.LLTokenizer(
                    self._tokenizer.to_json(), n_vocab=self._vocab_size, eos_token=self._eos_token_ids or None
                )
            return self._vocabulary


def _source(params: StructuredOutputsParams) -> str:
    if len(json.dumps(vars(params), ensure_ascii=False, allow_nan=False)) > MAX_GRAMMAR_CHARACTERS:
        raise ValueError(f"it is longer than {MAX_GRAMMAR_CHARACTERS} characters")
    if params.regex is not None:
        # Whoever writes \d wants 0 to 9, not the digits of every script.
        return LLMatcher.grammar_from_lark(f"start: /{llguidance.regex_to_lark(params.regex, 'd')}/")
    if params.choice is not None:
        if not params.choice:
            raise ValueError("choice is empty")
        options = " | ".join(json.dumps(option, ensure_ascii=False) for option in params.choice)
        return LLMatcher.grammar_from_lark(f"start: CHOICE\nCHOICE: {options}")
    if params.grammar is not None:
        try:
            return LLMatcher.grammar_from_lark(any_to_lark(params.grammar))
        except Exception as error:  # the GBNF converter raises plain Exception
            raise ValueError(error) from None
    schema = {"type": "object"} if params.json is None else params.json
    return LLMatcher.grammar_from_json_schema(schema, defaults=_JSON_LAYOUT)


def _summary(error: str) -> str:
    """llguidance appends its parser's state, and the whole grammar."""
    if error.startswith("NoExtension"):
        return "no text can satisfy it"
    return re.sub(r"\s+", " ", error.partition("<state>")[0]).strip()[:400]
