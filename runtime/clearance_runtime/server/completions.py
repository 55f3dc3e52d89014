"""/v1/completions."""

from typing import Any

from clearance_runtime.errors import RequestError
from clearance_runtime.outputs import TokenLogprobs
from clearance_runtime.prepare import Preparer, Prompt
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.server.protocol import CompletionRequest
from clearance_runtime.server.reply import Json, Reply, check_size

DEFAULT_MAX_TOKENS = 16

_NOTHING = Delta("", [], [], "length")
_NULL_IN_CHOICE = dict.fromkeys(("logprobs", "prompt_logprobs", "prompt_token_ids"))


class CompletionReply(Reply):
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"
    text_field = "text"

    def __init__(self, request: CompletionRequest, preparer: Preparer, model_name: str) -> None:
        super().__init__(request, preparer, model_name)
        self._echo_only = request.max_tokens == 0 and not request.max_completion_tokens
        if self._echo_only and not request.echo:
            raise RequestError("max_tokens must be at least 1, unless echo is set", "max_tokens")
        self._echoes_logprobs = request.echo and request.logprobs is not None
        given: Any = request.prompt
        sources = given if isinstance(given, list) and given and not isinstance(given[0], int) else [given]
        self._start(
            self._read_prompts(sources, request.add_special_tokens),
            max_tokens=DEFAULT_MAX_TOKENS,
            logprobs=request.logprobs,
            prompt_logprobs=request.logprobs if request.echo else None,
        )
        self._echoes = [self._echo(prompt) if request.echo else "" for prompt in self._prompts]
        self._with_logprobs = request.logprobs is not None
        self._offsets: dict[int, int] = {}  # of each begun choice's next token, in characters

    def _read_prompts(self, sources: list[Any], add_special_tokens: bool) -> list[Prompt]:
        """The first that is too much ends the work."""
        prompts = []
        num_tokens = 0
        truncation = self._truncation(DEFAULT_MAX_TOKENS)
        for source in sources:
            prompts.append(self._preparer.prompt(source, add_special_tokens=add_special_tokens, truncation=truncation))
            self._preparer.check_length(prompts[-1])
            num_tokens += len(prompts[-1].token_ids)
            check_size(len(sources), num_tokens, self._n)
        return prompts

    def whole(self, deltas: list[Delta]) -> Json:
        return super().whole([_NOTHING] * len(deltas) if self._echo_only else deltas)

    def chunks(self, index: int, delta: Delta) -> list[Json]:
        return super().chunks(index, _NOTHING if self._echo_only else delta)

    def _echo(self, prompt: Prompt) -> str:
        return prompt.text or self._preparer.need_tokenizer("echo").decode_many(prompt.token_ids)

    def _whole_choice(self, index: int, delta: Delta) -> Json:
        choice = self._choice(index, delta) | {"text": delta.text} | _NULL_IN_CHOICE
        sequence, prompt = self.sequences[index], self._prompts[index // self._n]
        scored: list[tuple[int, TokenLogprobs | None]] = []
        if index not in self._offsets:
            self._offsets[index] = 0
            choice["text"] = self._echoes[index // self._n] + delta.text
            if self._request.return_token_ids:
                choice["prompt_token_ids"] = prompt.token_ids
            if self._request.prompt_logprobs is not None:
                choice["prompt_logprobs"] = self._preparer.prompt_logprobs(sequence)
            if self._echoes_logprobs:
                scored += zip(prompt.token_ids, [None, *sequence.prompt_logprobs], strict=True)
        if self._with_logprobs:
            choice["logprobs"] = self._logprobs(index, [*scored, *((each.token, each) for each in delta.logprobs)])
        return choice

    def _chunk_choice(self, index: int, delta: Delta) -> Json:
        return self._whole_choice(index, delta)

    def _chunk_text(self, index: int, delta: Delta) -> str:
        return delta.text

    def _logprobs(self, index: int, scored: list[tuple[int, TokenLogprobs | None]]) -> Json:
        """A prompt's first token has no logprob."""
        tokens = [self._token_text(token) for token, _ in scored]
        offsets = []
        for token in tokens:
            offsets.append(self._offsets[index])
            self._offsets[index] += len(token)
        return {
            "tokens": tokens,
            "token_logprobs": [report and report.logprob for _, report in scored],
            "top_logprobs": [report and self._likeliest(report) for _, report in scored],
            "text_offset": offsets,
        }

    def _likeliest(self, report: TokenLogprobs) -> dict[str, float]:
        """Parts of characters share one spelling, which keeps the likeliest: graders compare with the maximum."""
        likeliest: dict[str, float] = {}
        for token, logprob in [*report.top, (report.token, report.logprob)]:
            likeliest.setdefault(self._token_text(token), logprob)
        return likeliest
