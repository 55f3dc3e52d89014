"""What completions and chat completions share: sampling parameters in, and the envelope and usage out."""

import time
import uuid
from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Any, ClassVar

from pydantic_core import to_json

from clearance_runtime.engine.job import Job
from clearance_runtime.errors import RequestError
from clearance_runtime.prepare import Preparer, Prompt
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.sampling.params import SamplingParams, StructuredOutputsParams
from clearance_runtime.sampling.transcript import Transcript
from clearance_runtime.server.errors import chat_error, describe
from clearance_runtime.server.protocol import GenerationRequest, ResponseFormat, StreamOptions
from clearance_runtime.text.truncation import Truncation

# For one request, over all its prompts and choices, so that it cannot exhaust the server's memory.
MAX_SEQUENCES = 1024
MAX_PROMPT_TOKENS = 2**24
MAX_LOGPROBS = 2**22

Json = dict[str, Any]

_GAP = "\0"
_ANY_OBJECT = {"json_object": True}
_SAME_NAME = {field.name for field in fields(SamplingParams)} - {"logprobs", "structured_outputs"}

# What OpenAI or vLLM gives as null when it has nothing to say. Clients index these.
_NULL_IN_CHUNK = dict.fromkeys(("service_tier", "system_fingerprint"))
_NULL_IN_WHOLE = _NULL_IN_CHUNK | dict.fromkeys(("kv_transfer_params", "ec_transfer_params", "metrics"))
_NULL_IN_CHOICE = dict.fromkeys(("routed_experts", "weight_versions"))


class Reply(ABC):
    """A checked request with its job, and the JSON that the output becomes."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]
    text_field: ClassVar[str | None]  # of a chunk's choice, if an ordinary chunk differs from the last only there
    stream_end: ClassVar[bytes] = b"data: [DONE]\n\n"

    job: Job

    def __init__(self, request: GenerationRequest, preparer: Preparer, model_name: str) -> None:
        if request.stream_options is not None and not request.stream:
            raise RequestError("stream_options needs stream set to true", "stream_options")
        if request.prompt_logprobs is not None and request.stream:
            raise RequestError("prompt_logprobs cannot be streamed", "prompt_logprobs")
        self.streaming = request.stream
        self.sequences: list[Transcript] = []
        self.unenforced: list[str] = []  # set once the engine has accepted the job
        self._request = request
        self._preparer = preparer
        self._n = request.n or 1
        self._envelope = {
            "id": f"{self.id_prefix}-{request.request_id or uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model_name,
        }
        options, forced = request.stream_options or StreamOptions(), preparer.options.enable_force_include_usage
        self._final_usage = options.include_usage or forced
        self._usage_in_every_chunk = (options.include_usage and options.continuous_usage_stats) or forced
        self._completion_tokens = 0
        self._has_chunks = False
        self._only_text_varies = not (self._usage_in_every_chunk or request.return_token_ids)
        self._streamed: set[int] = set()
        self._frames: dict[int, tuple[bytes, bytes]] = {}  # what surrounds each choice's text in an event

    @abstractmethod
    def _whole_choice(self, index: int, delta: Delta) -> Json: ...

    @abstractmethod
    def _chunk_choice(self, index: int, delta: Delta) -> Json: ...

    @abstractmethod
    def _chunk_text(self, index: int, delta: Delta) -> object:
        """The `text_field` of `_chunk_choice`."""

    def _opening_choices(self, index: int) -> list[Json]:
        """What a stream says of a choice before its first token."""
        return []

    def whole(self, deltas: list[Delta]) -> Json:
        self._completion_tokens = sum(len(delta.token_ids) for delta in deltas)
        choices = [self._whole_choice(index, delta) | _NULL_IN_CHOICE for index, delta in enumerate(deltas)]
        reply = {**self._envelope, "object": self.whole_object, "choices": choices, "usage": self._usage()}
        return reply | _NULL_IN_WHOLE | self._said_once()

    def events(self, index: int, delta: Delta) -> bytes:
        """The delta's chunks, encoded. Once a choice has had an ordinary one, only the text of the next is encoded."""
        if delta.finish_reason is None and (frame := self._frames.get(index)):
            self._completion_tokens += len(delta.token_ids)
            return to_json(self._chunk_text(index, delta)).join(frame)
        chunks = self.chunks(index, delta)
        events = b"".join(map(self.encode, chunks))
        if self.text_field and self._only_text_varies and self._params.logprobs is None and index in self._streamed:
            chunks[-1]["choices"][0][self.text_field] = _GAP
            before, _, after = self.encode(chunks[-1]).rpartition(to_json(_GAP))  # the request's own id comes earlier
            self._frames[index] = before, after
        self._streamed.add(index)
        return events

    def chunks(self, index: int, delta: Delta) -> list[Json]:
        chunks = [self._chunk([choice], self._usage_in_every_chunk) for choice in self._opening_choices(index)]
        self._completion_tokens += len(delta.token_ids)
        chunks.append(self._chunk([self._chunk_choice(index, delta)], self._usage_in_every_chunk))
        if not self._has_chunks:
            self._has_chunks = True
            chunks[0] |= self._said_once()
        return chunks

    def _said_once(self) -> Json:
        """The fields of a whole reply that a stream has in its first chunk."""
        return {"unenforced_keywords": self.unenforced} if self.unenforced else {}

    def closing_chunks(self) -> list[Json]:
        return [self._chunk([], with_usage=True)] if self._final_usage else []

    def failure_chunks(self, error: Exception) -> list[Json]:
        return [chat_error(describe(error))]

    def encode(self, chunk: Json) -> bytes:
        return b"data: " + to_json(chunk) + b"\n\n"

    def _truncation(self, default_max_tokens: int) -> Truncation | None:
        """-1 keeps as much as leaves room for the reply."""
        request, context = self._request, self._preparer.max_model_len
        keep = request.truncate_prompt_tokens
        if keep is None:
            return None
        if keep == -1:
            reply_tokens = request.max_completion_tokens or request.max_tokens or default_max_tokens
            keep = max(context - reply_tokens, 1)
        if not 1 <= keep <= context:
            message = f"truncate_prompt_tokens must be -1, or from 1 to the context's {context} tokens, not {keep}"
            raise RequestError(message, "truncate_prompt_tokens")
        return Truncation(keep, request.truncation_side)

    def _start(
        self,
        prompts: list[Prompt],
        forced_format: StructuredOutputsParams | None = None,
        **chosen: int | None,
    ) -> None:
        """Settle the parameters. The request's own values come first, then `chosen`, then the model's defaults."""
        request, preparer = self._request, self._preparer
        given = {name: value for name in _SAME_NAME if (value := getattr(request, name, None)) is not None}
        max_tokens_param = "max_completion_tokens" if request.max_completion_tokens else "max_tokens"
        if (asked := getattr(request, max_tokens_param)) is not None:
            asked = max(asked, 1)  # an echo with no reply still runs one step
            given["max_tokens"] = asked
            for prompt in prompts:
                preparer.check_room(prompt, asked, max_tokens_param)
        format_param, output_format = _output_format(request)
        if forced_format:
            # As at OpenAI, response_format is about the content, and a forced call has none.
            if output_format and format_param != "response_format":
                raise RequestError(f"{format_param} cannot be used with a tool_choice that forces a call", format_param)
            format_param, output_format = "tools", forced_format
        settings: Json = chosen | preparer.defaults.sampling | given
        params = SamplingParams(**settings, structured_outputs=output_format)
        check_size(len(prompts), sum(len(prompt.token_ids) for prompt in prompts), params.n)
        params.max_tokens = _within_logprobs(prompts, params, preparer.max_model_len)
        self._prompts, self._params = prompts, params
        self.job = preparer.job(prompts, params, request.cache_salt, format_param)
        self.sequences = preparer.transcripts(self.job)

    def _chunk(self, choices: list[Json], with_usage: bool) -> Json:
        chunk = {**self._envelope, "object": self.chunk_object, "choices": choices}
        return chunk | {"usage": self._usage() if with_usage else None} | _NULL_IN_CHUNK

    def _usage(self) -> Json:
        one_for_each_prompt = self.sequences[:: self._n]
        prompt_tokens = sum(sequence.num_prompt_tokens for sequence in one_for_each_prompt)
        usage: Json = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": self._completion_tokens,
            "total_tokens": prompt_tokens + self._completion_tokens,
            "prompt_tokens_details": None,
            "completion_tokens_details": None,
        }
        if self._preparer.options.enable_prompt_tokens_details:
            cached = sum(sequence.num_cached_tokens for sequence in one_for_each_prompt)
            usage["prompt_tokens_details"] = {"cached_tokens": cached}
        return usage

    def _choice(self, index: int, delta: Delta) -> Json:
        return {
            "index": index,
            "finish_reason": delta.finish_reason,
            "stop_reason": delta.stop_reason,
            "token_ids": delta.token_ids if self._request.return_token_ids else None,
        }

    def _token_text(self, token: int) -> str:
        tokenizer = self._preparer.tokenizer
        if tokenizer is None or self._request.return_tokens_as_token_ids:
            return f"token_id:{token}"
        return tokenizer.token_text(token)


def check_size(num_prompts: int, num_tokens: int, n: int) -> None:
    if num_prompts * n > MAX_SEQUENCES:
        raise RequestError(f"the number of prompts times n must be at most {MAX_SEQUENCES}", "n")
    if num_tokens * n > MAX_PROMPT_TOKENS:
        raise RequestError(f"the prompts' tokens times n must be at most {MAX_PROMPT_TOKENS}", "n")


def _within_logprobs(prompts: list[Prompt], params: SamplingParams, max_model_len: int) -> int | None:
    """The request's max_tokens. One that it left unset is the most that the limit on logprobs allows."""
    left = MAX_LOGPROBS
    if params.prompt_logprobs is not None:
        left -= params.n * sum(len(prompt.token_ids) for prompt in prompts) * (1 + params.prompt_logprobs)
    most = left if params.logprobs is None else left // (len(prompts) * params.n * (1 + params.logprobs))
    if left >= 0 and (params.logprobs is None or min(params.max_tokens or max_model_len, max_model_len) <= most):
        return params.max_tokens
    if params.max_tokens is None and most >= max(params.min_tokens, 1):
        return most
    message = f"the reply could hold more than {MAX_LOGPROBS} logprobs; lower logprobs, n or max_tokens"
    raise RequestError(message, "logprobs")


def _output_format(request: GenerationRequest) -> tuple[str, StructuredOutputsParams | None]:
    """What the output must match, and the field that says so."""
    given: dict[str, Json] = {
        f"guided_{kind}": {kind: value}
        for kind in ("json", "regex", "choice", "grammar")
        if (value := getattr(request, f"guided_{kind}")) is not None
    }
    if request.structured_outputs is not None:
        given["structured_outputs"] = request.structured_outputs.model_dump(by_alias=True, exclude_none=True)
    if request.response_format and (asked := _response_format(request.response_format)):
        given["response_format"] = asked
    # llama.cpp's clients send "" for no grammar, and {} for any object.
    if request.json_schema not in (None, ""):
        given["json_schema"] = {"json": request.json_schema} if request.json_schema else _ANY_OBJECT
    if request.grammar:
        given["grammar"] = {"grammar": request.grammar}
    if given.get("response_format") == _ANY_OBJECT and "json_schema" in given:
        del given["response_format"]
    if not given:
        return "structured_outputs", None
    param = next(iter(given))
    # A client that serves several kinds of server may say the same thing in each one's words.
    if others := [name for name in given if given[name] != given[param]]:
        raise RequestError(f"{param} and {others[0]} cannot be used together", param)
    return param, StructuredOutputsParams(**given[param])


def _response_format(response_format: ResponseFormat) -> Json | None:
    if response_format.type == "text":
        if response_format.definition is not None:
            raise RequestError('response_format.schema cannot be used with the type "text"', "response_format.schema")
        return None
    if response_format.type == "json_schema" and response_format.json_schema:
        return {"json": response_format.json_schema.definition}
    if response_format.definition:
        return {"json": response_format.definition}
    if response_format.type == "json_schema":
        raise RequestError("response_format.json_schema is required for this type", "response_format.json_schema")
    return _ANY_OBJECT
