"""What a request passes before any work is spent on it: the API key, the queue's limit and the bodies' sizes."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clearance_runtime.server.errors import ApiError, error_response
from clearance_runtime.server.workers import LARGE_BODY_BYTES

MAX_BODY_BYTES = 32 * 2**20
MAX_BYTES_IN_FLIGHT = 2**30  # of all large bodies together
BODY_TIMEOUT_SECONDS = 60
DEFAULT_MAX_IN_FLIGHT = 1024

# Probes, scrapers and the operator hold no key.
OPEN_PATHS = frozenset({"/health", "/ping", "/metrics", "/plan", "/version", "/load"})


class Capacity:
    """Sequences in flight, from the last byte of their request to the last of its reply. For the HTTP loop only."""

    def __init__(self, limit: int | None) -> None:
        self.limit = DEFAULT_MAX_IN_FLIGHT if limit is None else limit
        self.in_flight = 0

    def check(self, count: int) -> None:
        if self.in_flight + count > self.limit:
            message = f"the queue is full, at its limit of {self.limit} (--max-num-queued-reqs); try again shortly"
            raise ApiError(429, message)

    @contextmanager
    def hold(self, count: int) -> Iterator[None]:
        self.check(count)
        self.in_flight += count
        try:
            yield
        finally:
            self.in_flight -= count


class BodyBytes:
    """What the requests in flight have sent. Small bodies are free, so that no upload can shut them out."""

    def __init__(self) -> None:
        self._in_flight = 0

    def check(self, size: int, counted: int = 0) -> None:
        if self._in_flight + _charge(size) - _charge(counted) > MAX_BYTES_IN_FLIGHT:
            message = f"large bodies in flight are at their limit of {MAX_BYTES_IN_FLIGHT // 2**20} MiB"
            raise ApiError(429, f"{message}; try again shortly")

    def resize(self, counted: int, size: int) -> None:
        self.check(size, counted)
        self._in_flight += _charge(size) - _charge(counted)


def _charge(size: int) -> int:
    return size if size > LARGE_BODY_BYTES else 0


class Gate:
    def __init__(self, app: ASGIApp, api_keys: Iterable[str], capacity: Capacity, root_path: str) -> None:
        self._app = app
        self._root_path = root_path.rstrip("/")
        # A Secret made with `echo` ends in a newline, which no header can carry.
        self._digests = [hashlib.sha256(os.fsencode(key.strip())).digest() for key in api_keys if key]
        self._capacity = capacity
        self._body_bytes = BodyBytes()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["root_path"] = self._root_path  # routes then answer with the prefix or without, whichever a proxy sends
        try:
            self._check_key(scope)
            if scope["method"] == "POST" and not _is_open(scope):
                await self._admit(scope, receive, send)
            else:
                await self._app(scope, receive, send)
        except ApiError as error:
            await error_response(error, scope)(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A request holds only the bytes that have come, and no place until all have: a promise of a body is free."""
        promised = int(Headers(scope=scope).get("content-length", 0))
        _check_body_size(promised)
        self._capacity.check(1)
        self._body_bytes.check(promised)
        received = 0

        async def counted_receive() -> Message:
            nonlocal received
            message = await receive()
            if message["type"] == "http.request":
                size = received + len(message.get("body", b""))
                _check_body_size(size)
                self._body_bytes.resize(received, size)
                received = size
                if not message.get("more_body"):
                    held.enter_context(self._capacity.hold(1))
            return message

        with ExitStack() as held:
            held.callback(lambda: self._body_bytes.resize(received, 0))
            await self._app(scope, counted_receive, send)

    def _check_key(self, scope: Scope) -> None:
        if not self._digests or _is_open(scope):
            return
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        keys = [token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "").strip()]
        digests = [hashlib.sha256(key.encode("latin-1")).digest() for key in keys if key]
        if not any(secrets.compare_digest(digest, each) for digest in digests for each in self._digests):
            message = "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'"
            raise ApiError(401, message)


def _is_open(scope: Scope) -> bool:
    path: str = scope["path"]
    return path in OPEN_PATHS or path.removeprefix(scope["root_path"]) in OPEN_PATHS


def _check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise ApiError(413, f"the body is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            async for piece in request.stream():
                body += piece
    except TimeoutError:
        raise ApiError(408, f"the body did not arrive within {BODY_TIMEOUT_SECONDS} seconds") from None
    except ClientDisconnect:
        raise ApiError(400, "the connection closed before the body's end") from None
    return bytes(body)
