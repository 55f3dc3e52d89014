"""/v1/completions."""

from typing import Any

from clearance_runtime.errors import RequestError
from clearance_runtime.prepare import Preparer, Prompt
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.server.protocol import CompletionRequest
from clearance_runtime.server.reply import Json, Reply

DEFAULT_MAX_TOKENS = 16


class CompletionReply(Reply):
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    def __init__(self, request: CompletionRequest, preparer: Preparer, model_name: str) -> None:
        super().__init__(request, preparer, model_name)
        if request.echo and request.logprobs is not None:
            raise RequestError("echo with logprobs is not supported: a prompt's logprobs are not computed", "echo")
        given: Any = request.prompt
        sources = given if isinstance(given, list) and given and not isinstance(given[0], int) else [given]
        self._prompts = [preparer.prompt(source, add_special_tokens=request.add_special_tokens) for source in sources]
        self._start(self._prompts, max_tokens=DEFAULT_MAX_TOKENS, logprobs=request.logprobs)
        self._echoes = [self._echo(prompt) if request.echo else "" for prompt in self._prompts]
        self._with_logprobs = request.logprobs is not None
        self._offsets: dict[int, int] = {}  # of each begun choice's next token, in characters

    def _echo(self, prompt: Prompt) -> str:
        return prompt.text or self._preparer.need_tokenizer("echo").decode(prompt.token_ids)

    def _whole_choice(self, index: int, delta: Delta) -> Json:
        choice = self._choice(index, delta) | {"text": delta.text, "logprobs": None}
        if index not in self._offsets:
            self._offsets[index] = 0
            choice["text"] = self._echoes[index // self._n] + delta.text
            if self._request.return_token_ids:
                choice["prompt_token_ids"] = self._prompts[index // self._n].token_ids
        if self._with_logprobs:
            choice["logprobs"] = self._logprobs(index, delta)
        return choice

    def _chunk_choices(self, index: int, delta: Delta) -> list[Json]:
        return [self._whole_choice(index, delta)]

    def _logprobs(self, index: int, delta: Delta) -> Json:
        tokens = [self._token_text(each.token) for each in delta.logprobs]
        offsets = []
        for token in tokens:
            offsets.append(self._offsets[index])
            self._offsets[index] += len(token)
        return {
            "tokens": tokens,
            "token_logprobs": [each.logprob for each in delta.logprobs],
            "top_logprobs": [
                {self._token_text(token): logprob for token, logprob in [*each.top, (each.token, each.logprob)]}
                for each in delta.logprobs
            ],
            "text_offset": offsets,
        }
