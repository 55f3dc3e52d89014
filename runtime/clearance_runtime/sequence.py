"""One completion in progress. A request for n completions is n sequences."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from clearance_runtime.step import PromptImages

FinishReason = Literal["stop", "length", "abort", "error"]
Vector = NDArray[np.float32]
NO_ROW = -1


class DecodingState(Protocol):
    """The sampling side of a sequence: its parameters, random stream, grammar and text."""

    def accept(self, sequence: "Sequence") -> FinishReason | None:
        """Take note of the token just appended to `sequence`, and say whether it is the last."""


@dataclass(eq=False, slots=True)
class Sequence:
    tokens: list[int]  # the prompt, then the output
    max_tokens: int  # of output; the engine ends the sequence with "length" here, or at the context's end
    decoding: DecodingState
    images: PromptImages | None = None
    cache_salt: str = ""  # sequences share cached blocks only under the same salt
    adapter: int = field(default=0, kw_only=True)  # 0 is the base model
    unscored: range = range(0)  # the prompt's positions whose logits are still wanted, for its logprobs
    second_text: int = 0  # where a pair's tokens of type 1 begin, or 0 if it has none
    finish_reason: FinishReason | None = None
    vector: Vector | None = None  # what a pooled model ends it with
    draft: list[int] = field(default_factory=list)  # guesses that the next step verifies
    in_flight: tuple[int, ...] = ()  # a placeholder for the token that has been sampled, until it is read
    # Set while its grammar is slow: given the draft, whether the next token can be sampled without waiting.
    is_ready: Callable[[list[int]], bool] | None = None

    num_prompt_tokens: int = field(init=False)
    num_cached_tokens: int = 0  # of the prompt, found in the prefix cache
    arrived: float = field(default_factory=time.monotonic)
    first_scheduled: float | None = None

    # The scheduler's.
    is_waiting: bool = False
    row: int = NO_ROW  # of state, on every rank
    admission: int = 0  # higher for one that was admitted later
    max_length: int = 0  # of prompt and output
    num_computed: int = 0  # the step that runs now included
    blocks: list[int] = field(default_factory=list)
    capacity: int = 0  # how many tokens can be computed without another block
    num_published: int = 0  # of its blocks, offered to the prefix cache
    block_hashes: list[bytes] = field(default_factory=list)
    state_slots: list[int] = field(default_factory=list)  # the first holds the state after `num_computed` tokens

    def __post_init__(self) -> None:
        self.num_prompt_tokens = len(self.tokens)

    @property
    def output(self) -> list[int]:
        return self.tokens[self.num_prompt_tokens :]

    @property
    def num_output_tokens(self) -> int:
        return len(self.tokens) - self.num_prompt_tokens
