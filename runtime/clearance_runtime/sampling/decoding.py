"""The sampling side of one sequence: what the sampler needs to know of it, and what it has produced."""

import copy
from collections import deque
from dataclasses import dataclass

from clearance_runtime.errors import RequestError
from clearance_runtime.outputs import TokenLogprobs
from clearance_runtime.sampling.grammar import Grammar, Mask
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sequence import FinishReason, Sequence, Vector

MAX_LOGIT_BIAS = 100.0


@dataclass(slots=True)
class Delta:
    """What a sequence has produced since it was last asked."""

    text: str  # empty until it has passed through a Transcript
    token_ids: list[int]
    logprobs: list[TokenLogprobs]
    finish_reason: FinishReason | None = None
    stop_reason: int | str | None = None  # the stop token or string, unless it was the model's own end
    error: Exception | None = None  # a RequestError where the request is to blame
    vector: Vector | None = None  # from a pooled model


class Decoding:
    def __init__(
        self,
        params: SamplingParams,
        prompt: list[int],
        *,
        seed: int,
        eos_token_ids: frozenset[int] = frozenset(),
        grammar: Grammar | None = None,
        allowed: Mask | None = None,
    ) -> None:
        self.params = params
        self.allowed = allowed
        self._eos = frozenset() if params.ignore_eos else eos_token_ids
        self.stop_token_ids = self._eos | frozenset(params.stop_token_ids or ())
        self.logit_bias = {
            token: max(-MAX_LOGIT_BIAS, min(MAX_LOGIT_BIAS, bias)) for token, bias in (params.logit_bias or {}).items()
        }
        self.taken = len(prompt)  # how many of the sequence's tokens are not new
        self.adjusts_logits = bool(grammar or allowed is not None or self.logit_bias or params.min_tokens)
        self._plain = not self.adjusts_logits and params.logprobs is None
        self._begin(seed, grammar)

    def sibling(self, prompt: list[int], seed: int, grammar: Grammar | None) -> "Decoding":
        """Another of the request's sequences. It shares the tables of tokens, which may be large."""
        other = copy.copy(self)
        other.taken = len(prompt)
        other._begin(seed, grammar)
        return other

    def _begin(self, seed: int, grammar: Grammar | None) -> None:
        self.seed = seed
        self.grammar = grammar
        # For each token of the prompt but its first. They are complete once there is any output.
        self.prompt_logprobs: list[TokenLogprobs] = []
        # Left by the sampler for the tokens that it has just returned.
        self.sampled_logprobs: deque[TokenLogprobs] = deque()
        self.fault_position: int | None = None

        self._logprobs: list[TokenLogprobs] = []
        self._error: Exception | None = None

    def accept(self, sequence: Sequence) -> FinishReason | None:
        token = sequence.tokens[-1]
        if self._plain and self.fault_position is None:
            return "stop" if token in self.stop_token_ids else None
        position = sequence.num_output_tokens - 1
        if self.grammar is not None and position != self.fault_position:
            self.grammar.accept(token)
            sequence.is_ready = self.grammar.masks_are_ready if self.grammar.is_slow else None
        if self.grammar is not None and self.grammar.error:
            self._error = RequestError(f"structured output failed: {self.grammar.error}", "structured_outputs")
            return "error"
        if position == self.fault_position:
            self._error = ArithmeticError("no token can be sampled, because the model's logits are not finite")
            return "error"

        if self.sampled_logprobs:
            self._logprobs.append(self.sampled_logprobs.popleft())
        return "stop" if token in self.stop_token_ids else None

    def take(self, sequence: Sequence) -> Delta:
        finish_reason, last = sequence.finish_reason, sequence.tokens[-1]
        token_ids = sequence.tokens[self.taken : -1 if self._error else None]  # the one that failed does not count
        stop_reason = last if finish_reason == "stop" and last not in self._eos else None
        delta = Delta("", token_ids, self._logprobs, finish_reason, stop_reason, self._error, sequence.vector)
        self.taken, self._logprobs = len(sequence.tokens), []
        if finish_reason is not None:
            self.grammar = None  # it is large, and the request's other sequences may run for long
        return delta


def decoding_of(sequence: Sequence) -> Decoding:
    decoding = sequence.decoding
    assert isinstance(decoding, Decoding)
    return decoding


def take_delta(sequence: Sequence) -> Delta:
    return decoding_of(sequence).take(sequence)
