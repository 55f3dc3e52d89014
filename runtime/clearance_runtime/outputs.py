"""What the LLM class returns, in vLLM's shapes, and the logprobs that those and the server's are made from."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

Pooled = TypeVar("Pooled")


class TokenLogprobs(NamedTuple):
    """From the model's own distribution, before temperature, penalties and masks."""

    token: int
    logprob: float
    rank: int
    top: list[tuple[int, float]]

    def ranked(self) -> list[tuple[int, float, int]]:
        """Tokens with their logprobs and ranks: this one, then the likeliest."""
        likeliest = [(token, logprob, rank) for rank, (token, logprob) in enumerate(self.top, start=1)]
        return [(self.token, self.logprob, self.rank), *likeliest]


@dataclass(frozen=True)
class Logprob:
    logprob: float
    rank: int  # 1 for the likeliest token
    decoded_token: str | None


@dataclass
class CompletionOutput:
    index: int
    text: str
    token_ids: list[int]
    cumulative_logprob: float | None
    logprobs: list[dict[int, Logprob]] | None  # for each position: the sampled token first, then the likeliest
    finish_reason: str | None
    stop_reason: int | str | None


@dataclass
class RequestOutput:
    request_id: str
    prompt: str | None
    prompt_token_ids: list[int]
    outputs: list[CompletionOutput]
    num_cached_tokens: int
    prompt_logprobs: list[dict[int, Logprob] | None] | None = None  # nothing predicts the first token
    finished: bool = True


@dataclass
class EmbeddingOutput:
    embedding: list[float]


@dataclass
class ScoringOutput:
    score: float


@dataclass
class PoolingRequestOutput(Generic[Pooled]):
    request_id: str
    outputs: Pooled
    prompt_token_ids: list[int]
    finished: bool = True
