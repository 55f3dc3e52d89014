"""The routes."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic.json_schema import models_json_schema
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from clearance_runtime.embedding import Embedder, need_embedder, need_generation
from clearance_runtime.errors import RequestError
from clearance_runtime.prepare import Preparer
from clearance_runtime.server import embeddings, protocol
from clearance_runtime.server.apis.messages.request import CountTokensRequest, MessagesRequest
from clearance_runtime.server.apis.messages.writer import MessageWriter
from clearance_runtime.server.apis.reply import TranslatedReply
from clearance_runtime.server.apis.responses.request import ResponsesRequest
from clearance_runtime.server.apis.responses.writer import ResponseWriter
from clearance_runtime.server.chat import ChatReply, conversation_prompt
from clearance_runtime.server.completions import CompletionReply
from clearance_runtime.server.engine_client import EngineClient
from clearance_runtime.server.errors import ApiError, error_response
from clearance_runtime.server.gate import Capacity, Gate, read_body
from clearance_runtime.server.http_metrics import CountReplies
from clearance_runtime.server.messages import Ready
from clearance_runtime.server.metrics import Metrics
from clearance_runtime.server.names import Names
from clearance_runtime.server.protocol import MAX_ID_LENGTH
from clearance_runtime.server.reply import Json, Reply
from clearance_runtime.server.response import GenerationResponse
from clearance_runtime.server.workers import Workers, lane_for

Result = TypeVar("Result")
Parsed = TypeVar("Parsed", bound=protocol.Body)
Asked = TypeVar("Asked", bound=protocol.GenerationRequest)
Pooled = TypeVar("Pooled", bound=embeddings.PoolingRequest)

_SCORE_PATHS = ("/score", "/v1/score")
_RERANK_PATHS = ("/rerank", "/v1/rerank", "/v2/rerank")
_BODIES: dict[str, type[protocol.Body]] = {
    "/v1/completions": protocol.CompletionRequest,
    "/v1/chat/completions": protocol.ChatRequest,
    "/v1/responses": ResponsesRequest,
    "/v1/messages": MessagesRequest,
    "/v1/messages/count_tokens": CountTokensRequest,
    "/v1/embeddings": embeddings.EmbeddingRequest,
    **dict.fromkeys(_SCORE_PATHS, embeddings.ScoreRequest),
    **dict.fromkeys(_RERANK_PATHS, embeddings.RerankRequest),
    "/tokenize": protocol.TokenizeRequest,
    "/detokenize": protocol.DetokenizeRequest,
}


class Routes:
    def __init__(
        self, ready: Ready, engine: EngineClient, preparer: Preparer, metrics: Metrics, names: list[str]
    ) -> None:
        self.capacity = Capacity(preparer.options.max_num_queued_reqs)
        self._ready = ready
        self._engine = engine
        self._preparer = preparer
        self._embedder = Embedder(preparer, ready.plan.pooling) if ready.plan.pooling else None
        self._metrics = metrics
        self._names = Names(names, preparer.options.model, preparer.max_model_len, preparer.options.lora_modules)
        self._workers = Workers()

    async def health(self) -> Response:
        if self._engine.failure is not None:
            raise ApiError(503, f"the engine failed: {self._engine.failure}")
        return Response()

    async def plan(self) -> Response:
        ready = self._ready
        return _json(ready.plan.to_json() | {"startupSeconds": ready.startup_seconds, "verified": ready.verified})

    async def metrics(self) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def version(self) -> Response:
        return _json({"version": version("clearance")})

    async def load(self) -> Response:
        return _json({"server_load": self.capacity.in_flight})

    async def models(self) -> Response:
        return _json({"object": "list", "data": list(self._names.cards.values())})

    async def model(self, name: str) -> Response:
        served = self._names.find(name)
        return _json(self._names.cards[name or served.name])

    async def completions(self, request: Request) -> Response:
        return await self._generate(request, protocol.CompletionRequest, CompletionReply)

    async def chat_completions(self, request: Request) -> Response:
        return await self._generate(request, protocol.ChatRequest, ChatReply)

    async def responses(self, request: Request) -> Response:
        return await self._generate(request, ResponsesRequest, partial(TranslatedReply, ResponseWriter))

    async def stored_response(self) -> Response:
        raise ApiError(404, "this server stores nothing, so of the Responses API it has only POST /v1/responses")

    async def messages(self, request: Request) -> Response:
        return await self._generate(request, MessagesRequest, partial(TranslatedReply, MessageWriter))

    async def count_tokens(self, request: Request) -> Response:
        return await self._prepare(request, CountTokensRequest, self._count_tokens)

    async def embed(self, request: Request) -> Response:
        return await self._pool(request, embeddings.EmbeddingRequest, embeddings.EmbeddingReply)

    async def score(self, request: Request) -> Response:
        return await self._pool(request, embeddings.ScoreRequest, embeddings.ScoreReply)

    async def rerank(self, request: Request) -> Response:
        return await self._pool(request, embeddings.RerankRequest, embeddings.RerankReply)

    async def tokenize(self, request: Request) -> Response:
        return await self._prepare(request, protocol.TokenizeRequest, self._tokenize)

    async def detokenize(self, request: Request) -> Response:
        return await self._prepare(request, protocol.DetokenizeRequest, self._detokenize)

    async def _generate(
        self, request: Request, kind: type[Asked], make_reply: Callable[[Asked, Preparer, str], Reply]
    ) -> Response:
        arrived = time.monotonic()

        def prepare(parsed: Asked) -> Reply:
            parsed.request_id = _request_id(request) or parsed.request_id
            served = self._names.find(parsed.model)
            need_generation(self._embedder)
            reply = make_reply(parsed, self._preparer, served.name)
            reply.job = replace(reply.job, adapter=served.adapter)
            return reply

        reply = await self._prepare(request, kind, prepare)
        self._check_queue(len(reply.sequences), "completions", "n")
        return GenerationResponse(reply, self._engine, self.capacity, arrived)

    async def _pool(
        self,
        request: Request,
        kind: type[Pooled],
        make_reply: Callable[[Pooled, Embedder, str], embeddings.PooledReply[Any]],
    ) -> Response:
        arrived = time.monotonic()

        def prepare(parsed: Pooled) -> embeddings.PooledReply[Any]:
            parsed.request_id = _request_id(request) or parsed.request_id
            name = self._names.find(parsed.model).name
            return make_reply(parsed, need_embedder(self._embedder), name)

        reply = await self._prepare(request, kind, prepare)
        self._check_queue(len(reply.sequences), "texts", None)
        return GenerationResponse(reply, self._engine, self.capacity, arrived)

    def _check_queue(self, count: int, what: str, param: str | None) -> None:
        if count > self.capacity.limit:
            raise RequestError(f"{count} {what} never fit a queue of {self.capacity.limit}; ask for fewer", param)

    async def _prepare(self, request: Request, kind: type[Parsed], work: Callable[[Parsed], Result]) -> Result:
        """Parse the body and work on it, off the HTTP loop. Only a request with images changes threads between."""
        body = await read_body(request)

        def parse_and_work() -> tuple[Result] | Parsed:
            parsed = protocol.parse(kind, body, self._metrics.ignored_fields)
            return parsed if parsed.has_images() else (work(parsed),)

        outcome = await self._workers.run(lane_for(body), parse_and_work)
        return outcome[0] if isinstance(outcome, tuple) else await self._workers.run("images", partial(work, outcome))

    def _count_tokens(self, request: CountTokensRequest) -> Response:
        self._names.find(request.model)
        need_generation(self._embedder)
        return _json({"input_tokens": len(conversation_prompt(request.chat, self._preparer).token_ids)})

    def _tokenize(self, request: protocol.TokenizeRequest) -> Response:
        self._names.find(request.model)
        if (request.prompt is None) == (not request.messages):
            raise RequestError("give either prompt or messages", "prompt")
        if request.prompt is None:
            prompt = conversation_prompt(request, self._preparer)
        else:
            prompt = self._preparer.prompt(request.prompt, add_special_tokens=request.add_special_tokens is not False)
        tokens, tokenizer = prompt.token_ids, self._preparer.need_tokenizer("prompt")
        spellings = [tokenizer.spelling(token) for token in tokens] if request.return_token_strs else None
        limit = self._preparer.max_model_len
        return _json({"count": len(tokens), "max_model_len": limit, "tokens": tokens, "token_strs": spellings})

    def _detokenize(self, request: protocol.DetokenizeRequest) -> Response:
        self._names.find(request.model)
        tokenizer = self._preparer.need_tokenizer("tokens")
        return _json({"prompt": tokenizer.decode_many(self._preparer.checked_tokens(request.tokens, "tokens"))})


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Bodies are parsed off the HTTP loop, out of FastAPI's sight, so their schemas are added here."""
        document = super().openapi()
        references, schemas = models_json_schema(
            [(kind, "validation") for kind in _BODIES.values()], ref_template="#/components/schemas/{model}"
        )
        document.setdefault("components", {}).setdefault("schemas", {}).update(schemas["$defs"])
        for path, kind in _BODIES.items():
            content = {"application/json": {"schema": references[kind, "validation"]}}
            document["paths"][path]["post"]["requestBody"] = {"required": True, "content": content}
        return document


def make_app(ready: Ready, engine: EngineClient, preparer: Preparer, metrics: Metrics, names: list[str]) -> FastAPI:
    options = preparer.options
    routes = Routes(ready, engine, preparer, metrics, names)
    app = _App(title="Clearance", version="1", docs_url=None, redoc_url=None)
    app.get("/health")(routes.health)
    app.get("/ping")(routes.health)
    app.post("/ping")(routes.health)
    app.get("/plan")(routes.plan)
    app.get("/metrics")(routes.metrics)
    app.get("/version")(routes.version)
    app.get("/load")(routes.load)
    app.get("/v1/models")(routes.models)
    app.get("/v1/models/{name:path}")(routes.model)
    app.post("/v1/completions")(routes.completions)
    app.post("/v1/chat/completions")(routes.chat_completions)
    app.post("/v1/responses")(routes.responses)
    app.api_route("/v1/responses/{_:path}", methods=["GET", "POST", "DELETE"], include_in_schema=False)(
        routes.stored_response
    )
    app.post("/v1/messages")(routes.messages)
    app.post("/v1/messages/count_tokens")(routes.count_tokens)
    app.post("/v1/embeddings")(routes.embed)
    for path in _SCORE_PATHS:
        app.post(path)(routes.score)
    for path in _RERANK_PATHS:
        app.post(path)(routes.rerank)
    app.post("/tokenize")(routes.tokenize)
    app.post("/detokenize")(routes.detokenize)
    for kind in (ApiError, RequestError, HTTPException, Exception):
        app.add_exception_handler(kind, _on_error)
    app.add_middleware(Gate, api_keys=options.api_key, capacity=routes.capacity, root_path=options.root_path or "")
    app.add_middleware(CountReplies, registry=metrics.registry, paths={*_BODIES, "/v1/models"})
    app.add_middleware(CORSMiddleware, allow_origins=options.allowed_origins, allow_methods=["*"], allow_headers=["*"])
    return app


async def _on_error(request: Request, error: Exception) -> Response:
    return error_response(error, request.scope)


def _request_id(request: Request) -> str:
    return request.headers.get("x-request-id", "")[:MAX_ID_LENGTH]


def _json(content: Json) -> Response:
    return Response(to_json(content), media_type="application/json")
