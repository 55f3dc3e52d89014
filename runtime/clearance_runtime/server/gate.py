"""What a request passes before any work is spent on it: the API key, the queue's limit and the body's size."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from clearance_runtime.server.errors import ApiError, error_response

MAX_BODY_BYTES = 32 * 2**20
BODY_TIMEOUT_SECONDS = 60
DEFAULT_MAX_IN_FLIGHT = 1024

# Probes, scrapers and the operator hold no key.
OPEN_PATHS = frozenset({"/health", "/ping", "/metrics", "/plan", "/version", "/load"})


class Capacity:
    """Sequences in flight, from the first byte of their request to the last of its reply. For the HTTP loop only."""

    def __init__(self, limit: int | None) -> None:
        self.limit = DEFAULT_MAX_IN_FLIGHT if limit is None else limit
        self.in_flight = 0

    @contextmanager
    def hold(self, count: int) -> Iterator[None]:
        if self.in_flight + count > self.limit:
            message = f"the queue is full, at its limit of {self.limit} (--max-num-queued-reqs); try again shortly"
            raise ApiError(429, message)
        self.in_flight += count
        try:
            yield
        finally:
            self.in_flight -= count


class Gate:
    def __init__(self, app: ASGIApp, api_keys: Iterable[str], capacity: Capacity, root_path: str) -> None:
        self._app = app
        self._root_path = root_path.rstrip("/")
        # A Secret made with `echo` ends in a newline, which no header can carry.
        self._digests = [hashlib.sha256(os.fsencode(key.strip())).digest() for key in api_keys if key]
        self._capacity = capacity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["root_path"] = self._root_path  # routes then answer with the prefix or without, whichever a proxy sends
        try:
            self._check_key(scope)
            with self._capacity.hold(1 if scope["method"] == "POST" and not _is_open(scope) else 0):
                await self._app(scope, receive, send)
        except ApiError as error:
            await error_response(error)(scope, receive, send)

    def _check_key(self, scope: Scope) -> None:
        if not self._digests or _is_open(scope):
            return
        scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
        digest = hashlib.sha256(key.strip().encode("latin-1")).digest()
        is_known = any(secrets.compare_digest(digest, each) for each in self._digests)
        if not (scheme.lower() == "bearer" and key.strip() and is_known):
            raise ApiError(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'")


def _is_open(scope: Scope) -> bool:
    path: str = scope["path"]
    return path in OPEN_PATHS or path.removeprefix(scope["root_path"]) in OPEN_PATHS


async def read_body(request: Request) -> bytes:
    too_large = ApiError(413, f"the body is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, f"the body did not arrive within {BODY_TIMEOUT_SECONDS} seconds") from None
    except ClientDisconnect:
        raise ApiError(400, "the connection closed before the body's end") from None
    return bytes(body)
