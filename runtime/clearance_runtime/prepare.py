"""From a request to the engine's job: template, tokens and checks.

The server and the LLM class share this. It can be slow, so the server calls it from worker threads.
"""

import copy
import operator
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from clearance.engines.native.options import Options
from clearance.plan import EnginePlan
from clearance_runtime.engine.job import Job, JobPrompt
from clearance_runtime.errors import RequestError
from clearance_runtime.outputs import Logprob, TokenLogprobs
from clearance_runtime.prompting import Prompting
from clearance_runtime.sampling.grammar import Thought
from clearance_runtime.sampling.grammar_compiler import AskedGrammar
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sampling.transcript import Transcript
from clearance_runtime.step import PromptImages
from clearance_runtime.text import reasoning
from clearance_runtime.text.chat_template import ChatTemplate
from clearance_runtime.text.detokenizer import Detokenizer
from clearance_runtime.text.messages import normalize
from clearance_runtime.text.tokenizer import Tokenizer
from clearance_runtime.text.truncation import Truncation

if TYPE_CHECKING:
    from clearance_runtime.vision.prompt import ImageSizes

# No ordinary text comes near either, and tokenizing takes a hundred bytes for each character.
MAX_CHARACTERS_PER_TOKEN = 32  # of the context
ALWAYS_TOKENIZED = 2**16


@dataclass(frozen=True)
class Prompt:
    token_ids: list[int]
    text: str | None = None
    images: PromptImages | None = None
    thinking: reasoning.Thinking = "no"
    param: str = "prompt"  # the field that it came from


class EngineFacts(Protocol):
    """An engine, or what one in another process has told of itself."""

    @property
    def options(self) -> Options: ...

    @property
    def plan(self) -> EnginePlan: ...

    @property
    def vocab_size(self) -> int: ...


class Preparer:
    def __init__(self, engine: EngineFacts, prompting: Prompting, engine_images: "ImageSizes | None" = None) -> None:
        """A server gives `engine_images`, and then the pixels that wait in both its processes have a limit."""
        self.options = engine.options
        self.vocab_size, self.max_model_len = engine.vocab_size, engine.plan.max_model_len
        self.defaults, self.tokenizer = prompting.defaults, prompting.tokenizer
        self._prompting = prompting
        self._seeds = random.Random(self.options.seed)
        self._images = None
        if processor := prompting.image_processor:
            from clearance_runtime.vision.prompt import ImagePrompts  # only images need Pillow and httpx

            self._images = ImagePrompts(engine.plan, engine.options, processor, engine_images)

    def need_tokenizer(self, param: str) -> Tokenizer:
        if self.tokenizer is None:
            raise RequestError(f"{param} needs the tokenizer, which skip_tokenizer_init left out", param)
        return self.tokenizer

    def chat_template(self, with_tools: bool) -> ChatTemplate:
        self.need_tokenizer("messages")
        templates = self._prompting.templates
        template = templates.get("tool_use" if with_tools else "default") or templates.get("default")
        if template is None:
            raise RequestError("the model has no chat template; give it one with --chat-template", "messages")
        return template

    def chat_prompt(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        tools: list[dict[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        add_special_tokens: bool = False,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        truncation: Truncation | None = None,
    ) -> Prompt:
        normalized, images = normalize(messages)
        self._check_images(images, "messages")
        text = self.chat_template(bool(tools)).render(
            normalized,
            tools=tools,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            variables=chat_template_kwargs,
        )
        prompt = self.prompt(
            text, images=images, add_special_tokens=add_special_tokens, param="messages", truncation=truncation
        )
        if prompt.text is None:  # the cut may have taken the opening of a thought
            text = self.need_tokenizer("messages").decode_many(prompt.token_ids)
        return replace(prompt, thinking=reasoning.thinking_after(text, self.options.reasoning_parser))

    def prompt(
        self,
        source: str | Iterable[int],
        *,
        images: list[Any] | None = None,
        add_special_tokens: bool = True,
        param: str = "prompt",
        truncation: Truncation | None = None,
    ) -> Prompt:
        """Every prompt passes through here, as text or as token ids."""
        self._check_images(images or [], param)
        if truncation and not images:
            return self._truncated(source, truncation, add_special_tokens, param)
        if isinstance(source, str):
            prompt = Prompt(self._encode(source, add_special_tokens, param), source, param=param)
        else:
            prompt = Prompt(self.checked_tokens(source, param), param=param)
        if not images or self._images is None:
            return prompt
        token_ids, placed = self._images.expand(prompt.token_ids, images, param)
        if truncation and len(token_ids) > truncation.keep:
            message = f"{param} has {len(token_ids)} tokens, and truncate_prompt_tokens cannot cut a prompt with images"
            raise RequestError(message, "truncate_prompt_tokens")
        return replace(prompt, token_ids=token_ids, images=placed)

    def _truncated(
        self, source: str | Iterable[int], truncation: Truncation, add_special_tokens: bool, param: str
    ) -> Prompt:
        if not isinstance(source, str):
            return Prompt(truncation.cut(self.checked_tokens(source, param)), param=param)
        tokenizer = self.need_tokenizer(param)
        _check_unicode(source, param)
        part = truncation.enough_of(source, tokenizer, self._most_characters)
        self._check_characters(part, param)
        tokens = tokenizer.encode(part, add_special_tokens)
        kept = truncation.cut(tokens, tokenizer.num_leading_tokens if add_special_tokens else 0)
        return Prompt(self._embeddable(kept, param), source if len(kept) == len(tokens) else None, param=param)

    def checked_tokens(self, tokens: Iterable[int], param: str) -> list[int]:
        try:
            checked = list(map(operator.index, tokens))
        except TypeError:
            raise RequestError(f"{param} must hold token ids, which are integers", param) from None
        for token in (min(checked, default=0), max(checked, default=0)):
            if not 0 <= token < self.vocab_size:
                message = f"{param} has the token id {token}, outside the vocabulary (0 to {self.vocab_size - 1})"
                raise RequestError(message, param)
        return checked

    def job(
        self,
        prompts: list[Prompt],
        params: SamplingParams,
        cache_salt: str = "",
        format_param: str = "structured_outputs",
    ) -> Job:
        """`params.n` sequences for each prompt. Any grammar came from the field `format_param`."""
        self._check_params(params)
        limits = []
        for prompt in prompts:
            self.checked_tokens(prompt.token_ids, prompt.param)
            limits.append(self._max_tokens(prompt, params))
        grammar = None
        if params.structured_outputs is not None:
            self.need_tokenizer(format_param)
            grammar = AskedGrammar.of(params.structured_outputs, format_param)
            params = copy.copy(params)
            params.structured_outputs = None
        parts = [
            JobPrompt(prompt.token_ids, limit, self._draw_seeds(params), prompt.images, self._thought(prompt.thinking))
            for prompt, limit in zip(prompts, limits, strict=True)
        ]
        return Job(parts, params, grammar, cache_salt)

    def transcripts(self, job: Job) -> list[Transcript]:
        """One for each of its sequences."""
        lengths = [len(prompt.token_ids) for prompt in job.prompts for _ in prompt.seeds]
        return [Transcript(job.params, length, self._detokenizer(job.params)) for length in lengths]

    def _draw_seeds(self, params: SamplingParams) -> list[int]:
        given = params.seed
        return [self._seeds.getrandbits(64) if given is None else int(given) + index for index in range(params.n)]

    def _check_images(self, images: list[Any], param: str) -> None:
        if self._images:
            self._images.check_count(len(images), param)
        elif images:
            raise RequestError(f"{param} has an image, but this model is served for text only", param)

    def _encode(self, text: str, add_special_tokens: bool, param: str) -> list[int]:
        tokenizer = self.need_tokenizer(param)
        _check_unicode(text, param)
        self._check_characters(text, param)
        if tokenizer.surely_exceeds(text, self.max_model_len):
            message = f"{self._context}, and the {len(text)} characters of {param} make far more. Please shorten it."
            raise RequestError(message, param)
        return self._embeddable(tokenizer.encode(text, add_special_tokens), param)

    def _embeddable(self, tokens: list[int], param: str) -> list[int]:
        """A tokenizer may know more than its model: Gemma 3 1B has no row for its family's image token."""
        has_more = self._images is None and self.need_tokenizer(param).size > self.vocab_size
        return self.checked_tokens(tokens, param) if has_more else tokens

    def _check_characters(self, text: str, param: str) -> None:
        if len(text) > (most := self._most_characters):
            message = f"{self._context}, and {param} has {len(text)} characters, over the limit of {most}."
            raise RequestError(f"{message} Please shorten it.", param)

    @property
    def _most_characters(self) -> int:
        return max(ALWAYS_TOKENIZED, MAX_CHARACTERS_PER_TOKEN * self.max_model_len)

    @property
    def _context(self) -> str:
        # Clients match these words to tell that they should shorten a conversation.
        return f"This model's maximum context length is {self.max_model_len} tokens"

    def check_length(self, prompt: Prompt) -> None:
        length = len(prompt.token_ids)
        if length == 0:
            raise RequestError(f"{prompt.param} must not be empty", prompt.param)
        if length >= self.max_model_len:
            message = f"{self._context}, and {prompt.param} has {length}, which leaves none for the reply."
            raise RequestError(message, prompt.param)

    def _max_tokens(self, prompt: Prompt, params: SamplingParams) -> int:
        self.check_length(prompt)
        room = self.max_model_len - len(prompt.token_ids)
        max_tokens = min(params.max_tokens or room, self.defaults.max_tokens_limit or room, room)
        if params.min_tokens > max_tokens:
            message = f"min_tokens is {params.min_tokens}, but the reply has room for only {max_tokens}"
            raise RequestError(message, "min_tokens")
        return max_tokens

    def check_room(self, prompt: Prompt, max_tokens: int, param: str) -> None:
        """The API refuses a max_tokens that cannot be reached, where the LLM class stops at the context's end."""
        length = len(prompt.token_ids)
        if length < self.max_model_len < length + max_tokens:
            message = f"{self._context}, but {length} in {prompt.param} and {max_tokens} in {param} make more."
            raise RequestError(message, param)

    def _check_params(self, params: SamplingParams) -> None:
        params.check()
        for name in ("logit_bias", "stop_token_ids", "allowed_token_ids"):
            self.checked_tokens(getattr(params, name) or (), name)
        ending = self._prompting.eos_token_ids | set(params.stop_token_ids or ())
        if params.min_tokens and ending.issuperset(params.allowed_token_ids or range(self.vocab_size)):
            raise RequestError("min_tokens cannot be met, since every allowed token ends the reply", "min_tokens")
        if params.stop_strings:
            self.need_tokenizer("stop")
        self.check_logprobs(params.logprobs, "logprobs")
        self.check_logprobs(params.prompt_logprobs, "prompt_logprobs")

    def check_logprobs(self, count: int | None, param: str) -> None:
        limit = self.options.max_logprobs
        if count is not None and 0 <= limit < count:
            raise RequestError(f"{param} is {count}, above the limit of {limit} (--max-logprobs)", param)

    def logprobs_by_token(self, report: TokenLogprobs) -> dict[int, Logprob]:
        return {
            token: Logprob(logprob, rank, self.tokenizer.token_text(token) if self.tokenizer else None)
            for token, logprob, rank in report.ranked()
        }

    def prompt_logprobs(self, transcript: Transcript) -> list[dict[int, Logprob] | None] | None:
        if transcript.params.prompt_logprobs is None:
            return None
        return [None, *map(self.logprobs_by_token, transcript.prompt_logprobs)]

    def _thought(self, thinking: reasoning.Thinking) -> Thought | None:
        thought = None if thinking == "no" else self._prompting.thought
        return replace(thought, opening=None) if thought and thinking == "begun" else thought

    def _detokenizer(self, params: SamplingParams) -> Detokenizer | None:
        if self.tokenizer is None or not params.detokenize:
            return None
        skipped = self._prompting.skipped_tokens if params.skip_special_tokens else frozenset()
        keep_stop = params.include_stop_str_in_output
        return Detokenizer(self.tokenizer, params.stop_strings, keep_stop=keep_stop, skipped=skipped)


def _check_unicode(text: str, param: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise RequestError(f"{param} is not valid Unicode at character {error.start}", param) from None
