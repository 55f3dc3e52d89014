"""A model's tokenizer, templates, sampling defaults and image processor: loaded first, so that a fault shows early."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from clearance.engines.native.config import Config
from clearance.engines.native.options import Options
from clearance.plan import EnginePlan
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.download import fetch_tokenizer
from clearance_runtime.sampling.defaults import load_defaults
from clearance_runtime.sampling.grammar import Thought
from clearance_runtime.text import reasoning
from clearance_runtime.text.chat_template import ChatTemplate, load_chat_templates
from clearance_runtime.text.tokenizer import Tokenizer
from clearance_runtime.text.tools import TOOL_FORMATS

if TYPE_CHECKING:
    from clearance_runtime.engine.startup import Survey
    from clearance_runtime.vision.processors import Processor


@dataclass(frozen=True)
class ModelSource:
    """The part of a survey that a process with no torch can read."""

    options: Options
    folder: Path  # or a GGUF file
    config: Mapping[str, Any]
    plan: EnginePlan  # before memory is measured

    @classmethod
    def of(cls, survey: "Survey") -> Self:
        return cls(survey.launch.options, survey.target.folder, survey.target.config, survey.plan)


class Prompting:
    def __init__(self, model: ModelSource) -> None:
        self._options = options = model.options
        folder, config = model.folder, Config(model.config)
        self.defaults = load_defaults(
            folder, config.values, options.generation_config, options.override_generation_config
        )
        self.tokenizer: Tokenizer | None = None
        self.templates: dict[str, ChatTemplate] = {}
        eos_token_ids = set(self.defaults.eos_token_ids)
        if not options.skip_tokenizer_init:
            tokenizer_folder = fetch_tokenizer(options, folder)
            self.tokenizer = Tokenizer(tokenizer_folder)
            self.templates = load_chat_templates(
                tokenizer_folder, self.tokenizer, options.chat_template, options.default_chat_template_kwargs
            )
            if self.tokenizer.eos_token_id is not None:
                eos_token_ids.add(self.tokenizer.eos_token_id)
        self.eos_token_ids = frozenset(token for token in eos_token_ids if 0 <= token < config.text["vocab_size"])
        self.thought = self._find_thought() if options.reasoning_parser else None
        self.skipped_tokens = self._find_skipped_tokens()
        self.image_processor: Processor | None = None
        if model.plan.encoder:
            from clearance_runtime.vision.processors import load_processor  # only images need Pillow

            self.image_processor = load_processor(folder, config, self.tokenizer, options.mm_processor_kwargs)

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
        markers = [reasoning.OPENING, reasoning.CLOSING] if self._options.reasoning_parser else []
        if self._options.tool_call_parser:
            markers += TOOL_FORMATS[self._options.tool_call_parser].markers
        return self.tokenizer.special_ids - {self.tokenizer.token_id(marker) for marker in markers}
