"""The text side of one sequence. The engine knows only tokens, so it may run past a stop string; that is cut here."""

from clearance_runtime.outputs import TokenLogprobs
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sequence import FinishReason, Vector
from clearance_runtime.text.detokenizer import Detokenizer


class Transcript:
    def __init__(self, params: SamplingParams, num_prompt_tokens: int, detokenizer: Detokenizer | None) -> None:
        self.params = params
        self.num_prompt_tokens = num_prompt_tokens
        self.num_tokens = 0  # of output
        self.finish_reason: FinishReason | None = None
        # Known once there is any output.
        self.num_cached_tokens = 0
        self.prompt_logprobs: list[TokenLogprobs] = []
        self.vector: Vector | None = None  # all that a pooled model produces

        self._detokenizer = detokenizer
        self._token_ids: list[int] = []
        self._logprobs: list[TokenLogprobs] = []
        self._stop_reason: int | str | None = None
        self._error: Exception | None = None

    def append(self, token: int) -> None:
        """A token that did not end the sequence in the engine."""
        self._token_ids.append(token)
        self.num_tokens += 1
        if self._detokenizer and (stop := self._detokenizer.push(token, self.num_tokens > self.params.min_tokens)):
            self.finish_reason, self._stop_reason = "stop", stop

    def extend(self, delta: Delta) -> None:
        """What the engine has produced, as far as the first stop string."""
        self.vector = delta.vector
        before, stopped = self.num_tokens, delta.finish_reason == "stop"
        for token in delta.token_ids[:-1] if stopped else delta.token_ids:
            if self.finish_reason:
                break
            self.append(token)
        if not self.finish_reason:
            if stopped and delta.token_ids:
                self._append_stop_token(delta.token_ids[-1])
            self.finish_reason, self._stop_reason, self._error = delta.finish_reason, delta.stop_reason, delta.error
        self._logprobs += delta.logprobs[: self.num_tokens - before]

    def take(self) -> Delta:
        """What is new since the last call."""
        text = self._detokenizer.take(self.finish_reason is not None) if self._detokenizer else ""
        delta = Delta(text, self._token_ids, self._logprobs, self.finish_reason, self._stop_reason, self._error)
        self._token_ids, self._logprobs = [], []
        return delta

    def _append_stop_token(self, token: int) -> None:
        self._token_ids.append(token)
        self.num_tokens += 1
        if self._detokenizer and self.params.include_stop_str_in_output:
            self._detokenizer.push(token, may_stop=False)
