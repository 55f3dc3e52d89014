"""A checked request as plain data, so that it can be prepared in one process and run in another."""

from dataclasses import dataclass

from clearance_runtime.sampling.grammar import Thought
from clearance_runtime.sampling.grammar_compiler import AskedGrammar
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.step import PromptImages


@dataclass(frozen=True)
class JobPrompt:
    token_ids: list[int]
    max_tokens: int
    seeds: list[int]  # one for each of its sequences
    images: PromptImages | None = None
    thought: Thought | None = None  # what may come before the grammar applies
    second_text: int = 0  # as in `Sequence`


@dataclass(frozen=True)
class Job:
    prompts: list[JobPrompt]
    params: SamplingParams  # its structured_outputs have become `grammar`
    grammar: AskedGrammar | None = None
    cache_salt: str = ""
    adapter: int = 0  # 0 is the base model

    @property
    def num_sequences(self) -> int:
        return sum(len(prompt.seeds) for prompt in self.prompts)
