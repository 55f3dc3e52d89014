"""/v1/embeddings, /score and /v1/rerank, in vLLM's shapes."""

import base64
import time
import uuid
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Literal

import numpy as np
from pydantic import Field

from clearance_runtime.embedding import Embedder, PoolingParams, Result, Tokenizing, Work
from clearance_runtime.errors import RequestError
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.sequence import Vector
from clearance_runtime.server.apis.parts import Unsupported
from clearance_runtime.server.protocol import MAX_ID_LENGTH, MAX_PROMPTS, Body, Items, TokenIds
from clearance_runtime.server.reply import Json

Texts = str | Items[str]

_QUERY_FIELDS = ("queries", "text_1", "data_1")
_DOCUMENT_FIELDS = ("documents", "items", "text_2", "data_2")


class PoolingRequest(Body):
    truncate_prompt_tokens: int | None = Field(None, ge=-1)
    truncation_side: Literal["left", "right"] = "right"
    add_special_tokens: bool = True
    padding: Literal["do_not_pad"] = "do_not_pad"
    use_activation: bool | None = None
    cache_salt: str = Field("", max_length=1024)
    request_id: str | None = Field(None, max_length=MAX_ID_LENGTH)
    # vLLM would render these with a chat template.
    messages: Unsupported = None
    instruction: Unsupported = None
    chat_template_kwargs: Unsupported = None

    def tokenizing(self) -> Tokenizing:
        return Tokenizing(**self.model_dump(include=set(Tokenizing.__dataclass_fields__)))


class EmbeddingRequest(PoolingRequest):
    token_fields: ClassVar[tuple[str, ...]] = ("input",)

    input: Texts | TokenIds | Items[TokenIds]
    dimensions: int | None = None
    normalize: bool | None = None  # the older name of use_activation
    encoding_format: Literal["float", "base64"] = "float"
    embed_dtype: Literal["float32", "float16"] = "float32"  # these two are for base64
    endianness: Literal["native", "little", "big"] = "native"


class PairsRequest(PoolingRequest):
    activation: bool | None = None  # the older name of use_activation
    max_tokens_per_query: int = Field(0, ge=0)
    max_tokens_per_doc: int = Field(0, ge=0)


class ScoreRequest(PairsRequest):
    queries: Texts | None = None
    documents: Texts | None = None
    # vLLM's other names for those two.
    items: Texts | None = None
    text_1: Texts | None = None
    text_2: Texts | None = None
    data_1: Texts | None = None
    data_2: Texts | None = None


class RerankRequest(PairsRequest):
    query: str
    documents: Texts
    top_n: int = Field(0, ge=0)
    return_documents: bool = True


class PooledReply(ABC, Generic[Result]):
    streaming = False

    def __init__(self, request: PoolingRequest, work: Work[Result], id_prefix: str, model_name: str) -> None:
        self.job, self.sequences = work.job(request.cache_salt), work.transcripts()
        self._work = work
        self._head = {"id": f"{id_prefix}-{request.request_id or uuid.uuid4().hex}", "model": model_name}
        self._created = int(time.time())
        self._usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(len(text.token_ids) for text in work.texts))

    def whole(self, deltas: list[Delta]) -> Json:
        return self._head | self._body(self._work.results(self.sequences))

    @abstractmethod
    def _body(self, results: list[Result]) -> Json: ...

    def _listing(self, kind: str, values: list[Any]) -> Json:
        data = [{"index": index, "object": kind, kind: value} for index, value in enumerate(values)]
        usage = self._usage | {"completion_tokens": 0, "prompt_tokens_details": None}
        return {"object": "list", "created": self._created, "data": data, "usage": usage}


class EmbeddingReply(PooledReply[Vector]):
    def __init__(self, request: EmbeddingRequest, embedder: Embedder, model_name: str) -> None:
        given: Any = request.input
        is_one = not isinstance(given, list) or (given and isinstance(given[0], int))
        params = PoolingParams(dimensions=request.dimensions, use_activation=_activation(request, "normalize"))
        work = embedder.embed([given] if is_one else _listed(given, "input"), params, request.tokenizing(), "input")
        super().__init__(request, work, "embd", model_name)
        self._as_floats = request.encoding_format == "float"
        self._dtype = np.dtype(request.embed_dtype).newbyteorder(request.endianness)
        if self._as_floats and request.embed_dtype != "float32":
            raise RequestError("embed_dtype applies only to the encoding_format base64", "embed_dtype")

    def _body(self, results: list[Vector]) -> Json:
        if self._as_floats:
            return self._listing("embedding", [vector.tolist() for vector in results])
        encoded = (base64.b64encode(vector.astype(self._dtype).tobytes()) for vector in results)
        return self._listing("embedding", [text.decode() for text in encoded])


class ScoreReply(PooledReply[float]):
    def __init__(self, request: ScoreRequest, embedder: Embedder, model_name: str) -> None:
        names = _one_of(request, _QUERY_FIELDS), _one_of(request, _DOCUMENT_FIELDS)
        super().__init__(request, _pairs(request, embedder, names), "score", model_name)

    def _body(self, results: list[float]) -> Json:
        return self._listing("score", results)


class RerankReply(PooledReply[float]):
    def __init__(self, request: RerankRequest, embedder: Embedder, model_name: str) -> None:
        super().__init__(request, _pairs(request, embedder, ("query", "documents")), "score", model_name)
        self._request = request

    def _body(self, results: list[float]) -> Json:
        request, documents = self._request, _listed(self._request.documents, "documents")
        ranked = []
        for index in sorted(range(len(results)), key=lambda index: -results[index])[: request.top_n or None]:
            document = {"document": {"text": documents[index], "multi_modal": None}} if request.return_documents else {}
            ranked.append({"index": index, **document, "relevance_score": results[index]})
        return {"usage": self._usage, "results": ranked}


def _pairs(request: PairsRequest, embedder: Embedder, names: tuple[str, str]) -> Work[float]:
    queries, documents = (_listed(getattr(request, name), name) for name in names)
    params = PoolingParams(use_activation=_activation(request, "activation"))
    return embedder.score(queries, documents, params, request.tokenizing(), names)


def _listed(given: str | list[Any], name: str) -> list[Any]:
    if isinstance(given, str):
        return [given]
    if len(given) > MAX_PROMPTS:
        raise RequestError(f"{name} has {len(given)} texts, and the limit is {MAX_PROMPTS}", name)
    return given


def _one_of(request: ScoreRequest, names: tuple[str, ...]) -> str:
    given = [name for name in names if getattr(request, name) is not None]
    if len(given) != 1:
        raise RequestError(f"give exactly one of {', '.join(names)}", given[-1] if given else names[0])
    return given[0]


def _activation(request: PoolingRequest, older_name: str) -> bool | None:
    given: set[bool | None] = {request.use_activation, getattr(request, older_name)} - {None}
    if len(given) > 1:
        raise RequestError(f"use_activation and {older_name} disagree", older_name)
    return next(iter(given), None)
