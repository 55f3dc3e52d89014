"""From a request to the engine's sequences: template, tokens, checks and grammar.

The server and the LLM class share this. It can be slow, so the server calls it from worker threads.
"""

import operator
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clearance_runtime.engine.sequence import Sequence
from clearance_runtime.engine.step import PromptImages
from clearance_runtime.errors import RequestError, StartupError
from clearance_runtime.sampling.decoding import Decoding
from clearance_runtime.sampling.defaults import load_defaults
from clearance_runtime.sampling.grammar import Grammar, GrammarCompiler, Thought, mask_of
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.text import reasoning, tools
from clearance_runtime.text.chat_template import ChatTemplate, load_chat_templates
from clearance_runtime.text.detokenizer import Detokenizer
from clearance_runtime.text.messages import normalize
from clearance_runtime.text.tokenizer import Tokenizer
from clearance_runtime.vision.prompt import ImagePrompts

if TYPE_CHECKING:
    from clearance_runtime.engine.engine import Engine

_TOKENIZER_FILES = ["*token*.json", "tokenizer.model", "vocab.*", "merges.txt", "*chat_template*"]


@dataclass(frozen=True)
class Prompt:
    token_ids: list[int]
    text: str | None = None
    images: PromptImages | None = None
    thinking: reasoning.Thinking = "no"
    param: str = "prompt"  # the field that it came from


class Preparer:
    def __init__(self, engine: "Engine", serving: bool = False) -> None:
        self.options = options = engine.options
        self.vocab_size: int = engine.vocab_size
        self.max_model_len: int = engine.plan.max_model_len
        self.defaults = load_defaults(
            engine.model_dir, engine.config, options.generation_config, options.override_generation_config
        )
        self._seeds = random.Random(options.seed)
        eos_token_ids = set(self.defaults.eos_token_ids)

        self.tokenizer: Tokenizer | None = None
        self._templates: dict[str, ChatTemplate] = {}
        if not options.skip_tokenizer_init:
            folder = _tokenizer_folder(engine)
            self.tokenizer = Tokenizer(folder)
            self._templates = load_chat_templates(
                folder, self.tokenizer, options.chat_template, options.default_chat_template_kwargs
            )
            if self.tokenizer.eos_token_id is not None:
                eos_token_ids.add(self.tokenizer.eos_token_id)
        self._eos_token_ids = frozenset(token for token in eos_token_ids if 0 <= token < self.vocab_size)
        self._grammars = self.tokenizer and GrammarCompiler(self.tokenizer, self.vocab_size, self._eos_token_ids)
        self._thought = self._find_thought() if options.reasoning_parser else None
        self._skipped_tokens = self._find_skipped_tokens()
        self._images = ImagePrompts(engine, self.tokenizer, serving) if engine.plan.encoder else None

    def need_tokenizer(self, param: str) -> Tokenizer:
        if self.tokenizer is None:
            raise RequestError(f"{param} needs the tokenizer, which skip_tokenizer_init left out", param)
        return self.tokenizer

    def chat_template(self, with_tools: bool) -> ChatTemplate:
        self.need_tokenizer("messages")
        template = self._templates.get("tool_use" if with_tools else "default") or self._templates.get("default")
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
        prompt = self.prompt(text, images=images, add_special_tokens=add_special_tokens, param="messages")
        return replace(prompt, thinking=reasoning.thinking_after(text, self.options.reasoning_parser))

    def prompt(
        self,
        source: str | Iterable[int],
        *,
        images: list[Any] | None = None,
        add_special_tokens: bool = True,
        param: str = "prompt",
    ) -> Prompt:
        """Every prompt passes through here, as text or as token ids."""
        self._check_images(images or [], param)
        if isinstance(source, str):
            prompt = Prompt(self._encode(source, add_special_tokens, param), source, param=param)
        else:
            prompt = Prompt(self.checked_tokens(source, param), param=param)
        if not images or self._images is None:
            return prompt
        token_ids, placed = self._images.expand(prompt.token_ids, images, param)
        return replace(prompt, token_ids=token_ids, images=placed)

    def checked_tokens(self, tokens: Iterable[int], param: str) -> list[int]:
        try:
            checked = [operator.index(token) for token in tokens]
        except TypeError:
            raise RequestError(f"{param} must hold token ids, which are integers", param) from None
        for token in (min(checked, default=0), max(checked, default=0)):
            if not 0 <= token < self.vocab_size:
                message = f"{param} has the token id {token}, outside the vocabulary (0 to {self.vocab_size - 1})"
                raise RequestError(message, param)
        return checked

    def sequences(
        self,
        prompts: list[Prompt],
        params: SamplingParams,
        cache_salt: str = "",
        format_param: str = "structured_outputs",
    ) -> list[Sequence]:
        """`params.n` sequences for each prompt. `format_param` is the field that the structured output came from."""
        self._check_params(params)
        allowed = mask_of(params.allowed_token_ids, self.vocab_size) if params.allowed_token_ids else None
        grammars = {each: self._grammar(params, each, format_param) for each in {prompt.thinking for prompt in prompts}}
        sequences = []
        for prompt in prompts:
            max_tokens = self._max_tokens(prompt, params)
            grammar = grammars[prompt.thinking]
            for index in range(params.n):
                decoding = Decoding(
                    params,
                    prompt.token_ids,
                    seed=self._seeds.getrandbits(64) if params.seed is None else int(params.seed) + index,
                    eos_token_ids=self._eos_token_ids,
                    detokenizer=self._detokenizer(params),
                    grammar=grammar and grammar.copy(),
                    allowed=allowed,
                )
                sequences.append(Sequence(list(prompt.token_ids), max_tokens, decoding, prompt.images, cache_salt))
        return sequences

    def _check_images(self, images: list[Any], param: str) -> None:
        if self._images:
            self._images.check_count(len(images), param)
        elif images:
            raise RequestError(f"{param} has an image, but this model is served for text only", param)

    def _encode(self, text: str, add_special_tokens: bool, param: str) -> list[int]:
        tokenizer = self.need_tokenizer(param)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise RequestError(f"{param} is not valid Unicode at character {error.start}", param) from None
        if tokenizer.surely_exceeds(text, self.max_model_len):
            message = f"{self._context}, and the {len(text)} characters of {param} make far more. Please shorten it."
            raise RequestError(message, param)
        return tokenizer.encode(text, add_special_tokens)

    @property
    def _context(self) -> str:
        # Clients match these words to tell that they should shorten a conversation.
        return f"This model's maximum context length is {self.max_model_len} tokens"

    def _max_tokens(self, prompt: Prompt, params: SamplingParams) -> int:
        length = len(self.checked_tokens(prompt.token_ids, prompt.param))
        room = self.max_model_len - length
        if length == 0:
            raise RequestError(f"{prompt.param} must not be empty", prompt.param)
        if room < 1:
            message = f"{self._context}, and {prompt.param} has {length}, which leaves none for the reply."
            raise RequestError(message, prompt.param)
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
        ending = self._eos_token_ids | set(params.stop_token_ids or ())
        if params.min_tokens and ending.issuperset(params.allowed_token_ids or range(self.vocab_size)):
            raise RequestError("min_tokens cannot be met, since every allowed token ends the reply", "min_tokens")
        if params.stop_strings:
            self.need_tokenizer("stop")
        limit = self.options.max_logprobs
        if params.logprobs is not None and 0 <= limit < params.logprobs:
            raise RequestError(
                f"logprobs is {params.logprobs}, above the limit of {limit} (--max-logprobs)", "logprobs"
            )

    def _grammar(self, params: SamplingParams, thinking: reasoning.Thinking, param: str) -> Grammar | None:
        if params.structured_outputs is None:
            return None
        self.need_tokenizer(param)
        assert self._grammars is not None
        thought = None if thinking == "no" else self._thought
        if thought and thinking == "begun":
            thought = replace(thought, opening=None)
        return self._grammars.compile(params.structured_outputs, thought, param)

    def _detokenizer(self, params: SamplingParams) -> Detokenizer | None:
        if self.tokenizer is None or not params.detokenize:
            return None
        skipped = self._skipped_tokens if params.skip_special_tokens else frozenset()
        keep_stop = params.include_stop_str_in_output
        return Detokenizer(self.tokenizer, params.stop_strings, keep_stop=keep_stop, skipped=skipped)

    def _find_thought(self) -> Thought:
        markers = (reasoning.OPENING, reasoning.CLOSING)
        opening, closing = (self.tokenizer.token_id(marker) if self.tokenizer else None for marker in markers)
        if opening is None or closing is None:
            message = f"--reasoning-parser needs a tokenizer with the tokens {' and '.join(markers)}"
            raise StartupError("InvalidArguments", message)
        return Thought(opening, closing)

    def _find_skipped_tokens(self) -> frozenset[int]:
        """The special tokens, less those that a parser has to see."""
        if self.tokenizer is None:
            return frozenset()
        markers = [reasoning.OPENING, reasoning.CLOSING] if self.options.reasoning_parser else []
        if self.options.tool_call_parser == "hermes":
            markers += [tools.HERMES_OPENING, tools.HERMES_CLOSING]
        return self.tokenizer.special_ids - {self.tokenizer.token_id(marker) for marker in markers}


def _tokenizer_folder(engine: "Engine") -> Path:
    options = engine.options
    source = options.tokenizer or options.model
    if source == options.model and options.tokenizer_revision in (None, options.revision):
        return engine.model_dir
    if Path(source).is_dir():
        return Path(source)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(source, revision=options.tokenizer_revision, allow_patterns=_TOKENIZER_FILES))
    except Exception as error:  # the hub's errors share no base class
        raise StartupError("InvalidModel", f"cannot fetch the tokenizer {source}: {error}") from None
