"""From texts to what a pooled model computes, and from its vectors to embeddings and scores.

The server and the LLM class share this. It can be slow, so the server calls it from worker threads.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Sequence as Many
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np

from clearance.plan import Pooling
from clearance_runtime.engine.job import Job, JobPrompt
from clearance_runtime.errors import RequestError
from clearance_runtime.prepare import Preparer
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sampling.transcript import Transcript
from clearance_runtime.sequence import Vector
from clearance_runtime.text.framing import Frame, longest_first
from clearance_runtime.text.truncation import Truncation

Result = TypeVar("Result")

_SCORE_ACTIVATIONS: dict[str | None, Callable[[float], float]] = {
    "identity": float,
    "tanh": math.tanh,
    "sigmoid": lambda x: math.exp(min(x, 0)) / (1 + math.exp(-abs(x))),
}


@dataclass(frozen=True, kw_only=True)
class PoolingParams:
    """None leaves each to the model."""

    dimensions: int | None = None
    use_activation: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Tokenizing:
    truncate_prompt_tokens: int | None = None  # -1 for the context's length
    truncation_side: Literal["left", "right"] = "right"
    add_special_tokens: bool = True
    max_tokens_per_query: int = 0
    max_tokens_per_doc: int = 0

    def __post_init__(self) -> None:
        if self.truncation_side not in ("left", "right"):
            raise RequestError("truncation_side must be left or right", "truncation_side")
        if min(self.max_tokens_per_query, self.max_tokens_per_doc) < 0:
            raise RequestError("max_tokens_per_query and max_tokens_per_doc cannot be negative")

    @classmethod
    def of(cls, truncate_prompt_tokens: int | None, others: Mapping[str, Any] | None) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := [key for key in others or {} if key not in known]:
            message = f"tokenization_kwargs takes {', '.join(known)}, but not {unknown[0]}"
            raise RequestError(message, "tokenization_kwargs")
        return cls(**{"truncate_prompt_tokens": truncate_prompt_tokens, **(others or {})})


@dataclass(frozen=True)
class Work(Generic[Result]):
    texts: list[JobPrompt]
    finish: Callable[[list[Vector]], list[Result]]  # takes a vector for each text
    prompts: list[list[int]]  # for each result, the tokens that it came from

    def job(self, cache_salt: str = "") -> Job:
        return Job(self.texts, SamplingParams(), cache_salt=cache_salt)

    def transcripts(self) -> list[Transcript]:
        params = SamplingParams()
        return [Transcript(params, len(text.token_ids), None) for text in self.texts]

    def results(self, ended: Iterable[Transcript]) -> list[Result]:
        vectors = []
        for transcript in ended:
            if transcript.vector is None or transcript.finish_reason != "stop":
                raise ArithmeticError("the model's output for a text is not finite")
            vectors.append(transcript.vector)
        return self.finish(vectors)


class Embedder:
    def __init__(self, preparer: Preparer, pooling: Pooling) -> None:
        self._preparer, self._pooling = preparer, pooling
        tokenizer = preparer.tokenizer
        self._frame = Frame.of(tokenizer, pair=pooling.task == "classify") if tokenizer else Frame()

    def embed(
        self, sources: Many[str | Iterable[int]], params: PoolingParams, how: Tokenizing, param: str
    ) -> Work[Vector]:
        if self._pooling.task != "embed":
            raise RequestError(
                "this model is a cross-encoder: it scores pairs of texts, and gives no embeddings", "model"
            )
        if params.dimensions is not None and (fault := self._pooling.refuses_dimensions(params.dimensions)):
            raise RequestError(fault, "dimensions")
        if not sources:
            raise RequestError(f"{param} is empty", param)
        texts = [self._text(source, how, 0, param, index) for index, source in enumerate(sources)]
        finish = partial(self._embedding, params=params)
        return Work(texts, lambda vectors: list(map(finish, vectors)), [text.token_ids for text in texts])

    def score(
        self, queries: Many[str], documents: Many[str], params: PoolingParams, how: Tokenizing, names: tuple[str, str]
    ) -> Work[float]:
        """Of one query with each document, or of each query with its own."""
        for name, given in zip(names, (queries, documents), strict=True):
            if not given or not all(isinstance(text, str) for text in given):
                raise RequestError(f"{name} must hold at least one text, and only texts", name)
        if len(queries) not in (1, len(documents)):
            message = f"{names[0]} has {len(queries)} texts and {names[1]} has {len(documents)}: give one, or as many"
            raise RequestError(message, names[0])
        if params.dimensions is not None:
            raise RequestError("a score has no dimensions", "dimensions")
        if self._pooling.task == "embed":
            return self._cosines(queries, documents, how, names)
        query_tokens = cache(partial(self._tokens, how=how, most=how.max_tokens_per_query, param=names[0]))
        texts = []
        for index, document in enumerate(documents):
            first = query_tokens(queries[index % len(queries)])
            second = self._tokens(document, how, how.max_tokens_per_doc, names[1])
            texts.append(self._framed(first, second, how, names[1], index))

        activation = _SCORE_ACTIVATIONS[self._pooling.activation if self._is_active(params) else "identity"]
        return Work(
            texts,
            lambda vectors: [activation(float(vector[0])) for vector in vectors],
            [text.token_ids for text in texts],
        )

    def _cosines(
        self, queries: Many[str], documents: Many[str], how: Tokenizing, names: tuple[str, str]
    ) -> Work[float]:
        left = [self._text(text, how, how.max_tokens_per_query, names[0], at) for at, text in enumerate(queries)]
        right = [self._text(text, how, how.max_tokens_per_doc, names[1], at) for at, text in enumerate(documents)]
        pairs = [(index % len(left), len(left) + index) for index in range(len(right))]

        def finish(vectors: list[Vector]) -> list[float]:
            units = [self._embedding(vector, PoolingParams(use_activation=True)) for vector in vectors]
            return [math.fsum((units[a] * units[b]).tolist()) for a, b in pairs]

        texts = left + right
        return Work(texts, finish, [texts[a].token_ids + texts[b].token_ids for a, b in pairs])

    def _embedding(self, vector: Vector, params: PoolingParams) -> Vector:
        kept = vector[: params.dimensions or self._pooling.dimensions]
        if not self._is_active(params):
            return kept
        return (kept / max(math.sqrt(np.square(kept, dtype=np.float64).sum()), 1e-12)).astype(np.float32)

    def _is_active(self, params: PoolingParams) -> bool:
        return bool(self._pooling.use_activation if params.use_activation is None else params.use_activation)

    def _text(self, source: str | Iterable[int], how: Tokenizing, most: int, param: str, index: int) -> JobPrompt:
        if isinstance(source, str):
            return self._framed(self._tokens(self._pooling.prompt + source, how, most, param), [], how, param, index)
        keep = self._kept(how, framing=0)
        tokens = self._preparer.checked_tokens(source, param)
        return self._checked(_cut(tokens, keep, how) if keep else tokens, 0, param, index)

    def _tokens(self, text: str, how: Tokenizing, most: int, param: str) -> list[int]:
        """Without special tokens, and without the far end of a text that will be cut."""
        truncation = Truncation(most, "right") if most else None
        if how.truncate_prompt_tokens is not None and not most:
            # More than fits, since how a pair is cut depends on which text is the longer.
            truncation = Truncation(2 * self._preparer.max_model_len, how.truncation_side)
        text = text.lower() if self._pooling.lower_case else text
        return self._preparer.prompt(text, add_special_tokens=False, param=param, truncation=truncation).token_ids

    def _framed(self, first: list[int], second: list[int], how: Tokenizing, param: str, index: int) -> JobPrompt:
        frame = self._frame_for(how)
        if room := self._kept(how, len(frame)):
            lengths = longest_first(len(first), len(second), room)
            first, second = _cut(first, lengths[0], how), _cut(second, lengths[1], how)
        tokens, second_text = frame.around(first, second)
        return self._checked(tokens, second_text, param, index)

    def _frame_for(self, how: Tokenizing) -> Frame:
        return self._frame if how.add_special_tokens else Frame(typed=self._frame.typed)

    def _kept(self, how: Tokenizing, framing: int) -> int | None:
        """How many tokens of the texts themselves truncation leaves, or None without it."""
        limit, asked = self._preparer.max_model_len, how.truncate_prompt_tokens
        if asked is None:
            return None
        if not framing < (total := limit if asked == -1 else asked) <= limit:
            message = f"truncate_prompt_tokens must be {framing + 1} to {limit}, or -1 for the context's length"
            raise RequestError(message, "truncate_prompt_tokens")
        return total - framing

    def _checked(self, tokens: list[int], second_text: int, param: str, index: int) -> JobPrompt:
        count, limit = len(tokens), self._preparer.max_model_len
        if count > limit:
            message = f"{param}[{index}] makes {count} tokens, and the maximum context length is {limit}"
            raise RequestError(f"{message}; shorten it, or set truncate_prompt_tokens to -1", param)
        if not count:
            raise RequestError(f"{param}[{index}] has no tokens", param)
        return JobPrompt(self._preparer.checked_tokens(tokens, param), 0, [0], second_text=second_text)


def need_embedder(embedder: Embedder | None) -> Embedder:
    if embedder is None:
        message = "this model generates text, and gives no embeddings or scores"
        raise RequestError(f"{message}; to embed with it, start it with --runner pooling", "model")
    return embedder


def need_generation(embedder: Embedder | None) -> None:
    if embedder is not None:
        raise RequestError("this model gives embeddings or scores, and generates no text", "model")


def _cut(tokens: list[int], keep: int, how: Tokenizing) -> list[int]:
    return tokens[:keep] if how.truncation_side == "right" else tokens[max(len(tokens) - keep, 0) :]
