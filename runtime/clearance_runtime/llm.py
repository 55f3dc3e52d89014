"""The engine in the caller's own process, used like vLLM's class of the same name."""

import itertools
import os
from collections.abc import Callable, Mapping
from collections.abc import Sequence as Many
from dataclasses import replace
from typing import Any, Self

from tqdm import tqdm

from clearance_runtime.embedding import (
    Embedder,
    PoolingParams,
    Result,
    Tokenizing,
    Work,
    need_embedder,
    need_generation,
)
from clearance_runtime.engine.engine import Engine
from clearance_runtime.engine.intake import Intake
from clearance_runtime.engine.job import Job
from clearance_runtime.engine.startup import survey_keywords
from clearance_runtime.errors import RequestError
from clearance_runtime.lora_request import LoRARequest
from clearance_runtime.outputs import (
    CompletionOutput,
    EmbeddingOutput,
    Pooled,
    PoolingRequestOutput,
    RequestOutput,
    ScoringOutput,
)
from clearance_runtime.prepare import Preparer, Prompt
from clearance_runtime.prompting import ModelSource, Prompting
from clearance_runtime.sampling.decoding import decoding_of, take_delta
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sampling.transcript import Transcript
from clearance_runtime.sequence import Sequence
from clearance_runtime.text.tokenizer import Tokenizer

PromptInput = str | Mapping[str, Any] | list[int]
Conversation = Many[Mapping[str, Any]]
Params = SamplingParams | Many[SamplingParams] | None
Loras = LoRARequest | Many[LoRARequest | None] | None

_SOURCE_KEYS = ("prompt", "prompt_token_ids")
_PROMPT_KEYS = (*_SOURCE_KEYS, "multi_modal_data", "cache_salt")


class LLM:
    """Keywords are the flags of `clearance serve`, with underscores. Use one instance from one thread."""

    def __init__(self, model: str | os.PathLike[str], **kwargs: Any) -> None:
        survey = survey_keywords(os.fspath(model), **kwargs)
        prompting = Prompting(ModelSource.of(survey))
        self.engine = Engine(survey)
        self._preparer = Preparer(self.engine, prompting)
        self._intake = Intake(self.engine.vocab_size, prompting.eos_token_ids, prompting.tokenizer)
        pooling = self.engine.plan.pooling
        self._embedder = Embedder(self._preparer, pooling) if pooling else None
        self._request_ids = itertools.count()

    def generate(
        self,
        prompts: PromptInput | Many[PromptInput],
        sampling_params: Params = None,
        *,
        use_tqdm: bool = True,
        lora_request: Loras = None,
    ) -> list[RequestOutput]:
        """Complete each prompt: text, {"prompt": text} or {"prompt_token_ids": ids}. Results keep their order."""
        need_generation(self._embedder)
        listed = _listed(prompts)
        salts = [each.get("cache_salt") or "" if isinstance(each, Mapping) else "" for each in listed]
        return self._run([self._prompt(each) for each in listed], salts, sampling_params, lora_request, use_tqdm)

    def chat(
        self,
        messages: Conversation | Many[Conversation],
        sampling_params: Params = None,
        *,
        use_tqdm: bool = True,
        lora_request: Loras = None,
        tools: list[dict[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> list[RequestOutput]:
        """Reply to one conversation, or to each of a list of them."""
        need_generation(self._embedder)
        conversations: list[Any] = list(messages) if messages and isinstance(messages[0], list) else [messages]
        prompts = [
            self._preparer.chat_prompt(
                conversation,
                tools=tools,
                add_generation_prompt=add_generation_prompt,
                continue_final_message=continue_final_message,
                chat_template_kwargs=chat_template_kwargs,
            )
            for conversation in conversations
        ]
        return self._run(prompts, [""] * len(prompts), sampling_params, lora_request, use_tqdm)

    def embed(
        self,
        prompts: PromptInput | Many[PromptInput],
        *,
        use_tqdm: bool = True,
        pooling_params: PoolingParams | None = None,
        truncate_prompt_tokens: int | None = None,
        tokenization_kwargs: Mapping[str, Any] | None = None,
    ) -> list[PoolingRequestOutput[EmbeddingOutput]]:
        """A vector for each prompt: text, token ids, {"prompt": text} or {"prompt_token_ids": ids}."""
        embedder, how = need_embedder(self._embedder), Tokenizing.of(truncate_prompt_tokens, tokenization_kwargs)
        if not (sources := [_source(each, _SOURCE_KEYS) for each in _listed(prompts)]):
            return []
        work = embedder.embed(sources, pooling_params or PoolingParams(), how, "prompt")
        return self._pooled(work, lambda vector: EmbeddingOutput(vector.tolist()), use_tqdm)

    def score(
        self,
        queries: str | Many[str],
        documents: str | Many[str],
        /,
        *,
        use_tqdm: bool = True,
        pooling_params: PoolingParams | None = None,
        truncate_prompt_tokens: int | None = None,
        tokenization_kwargs: Mapping[str, Any] | None = None,
    ) -> list[PoolingRequestOutput[ScoringOutput]]:
        """Of one query with each document, or of each query with its own."""
        embedder, how = need_embedder(self._embedder), Tokenizing.of(truncate_prompt_tokens, tokenization_kwargs)
        params, names = pooling_params or PoolingParams(), ("queries", "documents")
        work = embedder.score(_listed(queries), _listed(documents), params, how, names)
        return self._pooled(work, ScoringOutput, use_tqdm)

    def get_tokenizer(self) -> Tokenizer:
        return self._preparer.need_tokenizer("get_tokenizer")

    def get_default_sampling_params(self) -> SamplingParams:
        return SamplingParams(**self._preparer.defaults.sampling)

    def reset_prefix_cache(self) -> None:
        self.engine.reset_prefix_cache()

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prompt(self, given: PromptInput) -> Prompt:
        if not isinstance(given, Mapping):
            return self._preparer.prompt(given)
        source = _source(given, _PROMPT_KEYS)
        media = given.get("multi_modal_data") or {}
        if unknown := [key for key in media if key != "image"]:
            raise RequestError(f"multi_modal_data takes image, but not {unknown[0]}", "multi_modal_data")
        images = media.get("image", [])
        return self._preparer.prompt(source, images=list(images) if isinstance(images, list | tuple) else [images])

    def _run(
        self, prompts: list[Prompt], salts: list[str], params: Params, loras: Loras, use_tqdm: bool
    ) -> list[RequestOutput]:
        if params is None:
            params = self.get_default_sampling_params()
        if isinstance(params, SamplingParams):
            params = [params] * len(prompts)
        if len(params) != len(prompts):
            raise RequestError(
                f"{len(params)} sampling_params were given for {len(prompts)} prompts", "sampling_params"
            )
        jobs = [self._preparer.job([one], each, salt) for one, each, salt in zip(prompts, params, salts, strict=True)]
        jobs = [replace(job, adapter=own) for job, own in zip(jobs, self._adapters(loras, len(jobs)), strict=True)]
        groups = [self._preparer.transcripts(job) for job in jobs]
        sequences = [sequence for job in jobs for sequence in self._sequences(job)]
        self._finish(dict(zip(sequences, itertools.chain(*groups), strict=True)), use_tqdm)
        return [
            RequestOutput(
                request_id=str(next(self._request_ids)),
                prompt=prompt.text,
                prompt_token_ids=prompt.token_ids,
                outputs=[self._completion(index, transcript) for index, transcript in enumerate(group)],
                num_cached_tokens=group[0].num_cached_tokens,
                prompt_logprobs=self._preparer.prompt_logprobs(group[0]),
            )
            for prompt, group in zip(prompts, groups, strict=True)
        ]

    def _adapters(self, given: Loras, count: int) -> list[int]:
        """The number of each prompt's adapter."""
        loras = given if isinstance(given, Many) else [given] * count
        if len(loras) != count or not all(isinstance(lora, LoRARequest | None) for lora in loras):
            raise RequestError("lora_request takes one LoRARequest, or one or None for each prompt", "lora_request")
        numbers = {lora: self.engine.adapters.number_of(lora) if lora else 0 for lora in dict.fromkeys(loras)}
        return [numbers[lora] for lora in loras]

    def _sequences(self, job: Job) -> list[Sequence]:
        pending = self._intake.start_grammar(job)
        return self._intake.sequences(job, pending.result() if pending else None)

    def _pooled(
        self, work: Work[Result], output: Callable[[Result], Pooled], use_tqdm: bool
    ) -> list[PoolingRequestOutput[Pooled]]:
        transcripts = work.transcripts()
        self._finish(dict(zip(self._intake.sequences(work.job(), None), transcripts, strict=True)), use_tqdm)
        results = zip(work.results(transcripts), work.prompts, strict=True)
        return [PoolingRequestOutput(str(next(self._request_ids)), output(one), tokens) for one, tokens in results]

    def _finish(self, transcripts: dict[Sequence, Transcript], use_tqdm: bool) -> None:
        added = []
        try:
            for sequence in sorted(transcripts, key=lambda each: each.adapter):  # so that each needs its slot once
                self.engine.add(sequence)
                added.append(sequence)
            with tqdm(total=len(added), desc="Prompts", disable=None if use_tqdm else True, leave=False) as bar:
                while self.engine.has_work():
                    # Until a sequence ends, its text matters only if it could hold a stop string.
                    for sequence in self.engine.step():
                        if sequence.finish_reason or transcripts[sequence].params.stop:
                            bar.update(self._transcribe(sequence, transcripts[sequence]))
        except BaseException:
            # After a refusal or Ctrl-C, the next call must not inherit this one's work, nor a half-written prefix.
            for sequence in added:
                if sequence.finish_reason is None:
                    self.engine.abort(sequence)
            self.engine.reset_prefix_cache()
            raise

    def _transcribe(self, sequence: Sequence, transcript: Transcript) -> bool:
        """Returns whether it has ended."""
        transcript.extend(take_delta(sequence))
        transcript.num_cached_tokens = sequence.num_cached_tokens
        transcript.prompt_logprobs = decoding_of(sequence).prompt_logprobs
        if transcript.finish_reason and not sequence.finish_reason:
            self.engine.abort(sequence)
        return transcript.finish_reason is not None

    def _completion(self, index: int, transcript: Transcript) -> CompletionOutput:
        delta, wanted = transcript.take(), transcript.params.logprobs is not None
        return CompletionOutput(
            index=index,
            text=delta.text,
            token_ids=delta.token_ids,
            cumulative_logprob=sum(each.logprob for each in delta.logprobs) if wanted else None,
            logprobs=[self._preparer.logprobs_by_token(each) for each in delta.logprobs] if wanted else None,
            finish_reason=delta.finish_reason,
            stop_reason=str(delta.error) if delta.error else delta.stop_reason,
        )


def _listed(prompts: PromptInput | Many[PromptInput]) -> list[Any]:
    is_one = isinstance(prompts, str | Mapping) or (len(prompts) > 0 and isinstance(prompts[0], int))
    return [prompts] if is_one else list(prompts)


def _source(given: PromptInput, keys: tuple[str, ...]) -> Any:
    """A prompt's text or token ids."""
    if not isinstance(given, Mapping):
        return given
    if unknown := [key for key in given if key not in keys]:
        raise RequestError(f"a prompt takes {', '.join(keys)}, but not {unknown[0]}", "prompt")
    if (source := given.get("prompt_token_ids", given.get("prompt"))) is None:
        raise RequestError("a prompt needs either prompt or prompt_token_ids", "prompt")
    return source
