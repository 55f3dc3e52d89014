"""An OpenAI-style server, over HTTP. It tells a server that refuses, errs or is slow apart."""

from __future__ import annotations

import json
import math
import socket
import ssl
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

from clearance.verify.aim import count

MAX_REPLY_BYTES = 16 * 2**20
BUSY = (408, 429, 503, 504)
INVALID = (400, 422)
RETRY_SECONDS = 1
# Not in OpenAI's API. A model's own default penalty would punish the task, and an early end would thin out a batch.
EXTENSIONS = {"repetition_penalty": 1.0, "ignore_eos": True}


class RequestError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class RefusedError(RequestError):
    """The server holds the request to be at fault."""


class ServerError(RequestError):
    """It failed, or sent nothing that can be read."""


class TooSlowError(Exception):
    pass


@dataclass(frozen=True)
class Completion:
    texts: list[str]
    prompt_tokens: int  # of all the prompts


class Client:
    def __init__(self, url: str, key: str = "", *, insecure: bool = False, direct: bool = False) -> None:
        self.url = url
        self.model = ""
        self.deadline = float("inf")  # on the monotonic clock, for every request
        self.prompt_tokens = 0  # of the latest request to embed or rerank, if the server told
        self.extensions: dict[str, Any] = dict(EXTENSIONS)
        self._headers = {"Content-Type": "application/json", "User-Agent": "clearance-verify"}
        if key.strip():
            self._headers["Authorization"] = "Bearer " + key.strip().encode(errors="surrogateescape").decode("latin-1")
        # No handler for redirects, which would carry the key elsewhere.
        self._opener = urllib.request.OpenerDirector()
        for handler in (
            urllib.request.ProxyHandler({} if direct else None),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(context=ssl._create_unverified_context() if insecure else None),
        ):
            self._opener.add_handler(handler)

    def choose_model(self, name: str | None = None) -> int | None:
        """Take the named model or the first. Returns its context length, if the server tells it."""
        self.model = name or ""
        listed = self.call("/v1/models").get("data")
        cards = [card for card in listed if isinstance(card, dict)] if isinstance(listed, list) else []
        card = next((card for card in cards if name in (None, card.get("id"))), {})
        self.model = name or str(card.get("id", ""))
        return count(card.get("max_model_len")) or count(card.get("context_length"))

    def plan(self) -> dict[str, Any] | None:
        """The Plan that the server obeys, if it is our engine."""
        status, data = self.send("/plan")
        reply = _parse(data) if status == 200 else None
        return reply if reply and "maxModelLen" in reply else None

    def complete(self, prompts: list[str], max_tokens: int) -> Completion:
        """In one request if the server takes a list, so that the prompts reach its scheduler together."""
        try:
            completion = self._complete(prompts, max_tokens)
            if len(completion.texts) == len(prompts):
                return completion
        except RefusedError:
            if len(prompts) == 1:
                raise
        with ThreadPoolExecutor(len(prompts)) as pool:
            each = list(pool.map(lambda prompt: self._complete([prompt], max_tokens), prompts))
        return Completion([one.texts[0] for one in each], sum(one.prompt_tokens for one in each))

    def chat(self, content: list[dict[str, Any]], max_tokens: int) -> str:
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": max_tokens}
        if self.extensions:
            body["chat_template_kwargs"] = {"enable_thinking": False}
        reply = self.call("/v1/chat/completions", {"model": self.model, "temperature": 0, **body})
        try:
            return str(reply["choices"][0]["message"].get("content") or "")
        except (LookupError, TypeError, AttributeError):
            raise ServerError(0, "the reply is not a chat completion") from None

    def embed(self, texts: list[str]) -> list[list[float]]:
        items = self._one_for_each(texts, "/v1/embeddings", {"input": texts, "encoding_format": "float"}, "data")
        return [_numbers(item.get("embedding")) for item in items]

    def rerank(self, query: str, texts: list[str]) -> list[float]:
        items = self._one_for_each(texts, "/v1/rerank", {"query": query, "documents": texts}, "results")
        return _numbers([item.get("relevance_score") for item in items])

    def _one_for_each(self, texts: list[str], path: str, body: dict[str, Any], name: str) -> list[dict[str, Any]]:
        reply = self.call(path, {"model": self.model, **body})
        try:
            by_index = {item["index"]: item for item in reply[name]}
            self.prompt_tokens = count((reply.get("usage") or {}).get("total_tokens")) or 0
            return [by_index[index] for index in range(len(texts))]
        except (LookupError, TypeError, AttributeError):
            raise ServerError(0, "the reply has no result for each text") from None

    def _complete(self, prompts: list[str], max_tokens: int) -> Completion:
        body = {"model": self.model, "temperature": 0, "max_tokens": max_tokens, **self.extensions}
        reply = self.call("/v1/completions", {**body, "prompt": prompts if len(prompts) > 1 else prompts[0]})
        try:
            choices = sorted(reply["choices"], key=lambda choice: choice.get("index", 0))
            first, *rest = (str(choice["text"] or "") for choice in choices)
            tokens = count((reply.get("usage") or {}).get("prompt_tokens"))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ServerError(0, "the reply is not a completion") from None
        return Completion([first, *rest], tokens or sum(map(len, prompts)) // 4)

    def call(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """A busy server is asked until the deadline, and one that errs is asked once more."""
        has_erred = False
        while True:
            status, data = self.send(path, body)
            reply = _parse(data)
            status = _status_within(reply) or status if status == 200 else status
            if status == 200 and reply is not None:
                return reply
            text = "the reply is not a JSON object" if status == 200 else data[:2000].decode(errors="replace")
            if status not in BUSY:
                if 300 <= status < 500 or status == 501:
                    raise RefusedError(status, text)
                if has_erred:
                    raise ServerError(0 if status == 200 else status, text)
                has_erred = True
            time.sleep(RETRY_SECONDS)

    def send(self, path: str, body: dict[str, Any] | None = None) -> tuple[int, bytes]:
        """The status is 0 if no reply came, and the data then say why."""
        seconds = min(self.deadline - time.monotonic(), 10**6)
        if seconds <= 0:
            raise TooSlowError
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, self._headers)
        try:
            with self._opener.open(request, timeout=seconds) as response:
                return response.status, response.read(MAX_REPLY_BYTES)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error) if not isinstance(error, ssl.SSLError) else error
            if isinstance(cause, socket.timeout):  # a class of its own before Python 3.10
                raise TooSlowError from None
            return 0, str(cause).encode(errors="replace")


def _status_within(reply: dict[str, Any] | None) -> int | None:
    """vLLM up to 0.17 refuses a route that its model lacks with an error under the status 200."""
    error = reply.get("error") if reply else None
    code = count(error.get("code")) if isinstance(error, dict) else None
    return code if code and 400 <= code < 500 else None


def _numbers(values: Any) -> list[float]:
    """A value that is not finite comes as null, or as NaN."""
    if not isinstance(values, list) or not values or not all(type(one) in (int, float, type(None)) for one in values):
        raise ServerError(0, "the reply has no numbers")
    return [one if one is not None and abs(one) < 1e38 else math.nan for one in values]


def _parse(data: bytes) -> dict[str, Any] | None:
    try:
        reply = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return reply if isinstance(reply, dict) else None
