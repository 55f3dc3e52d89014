"""Replies by route and status, as vLLM counts them. Refused requests show nowhere else in the metrics."""

from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clearance_runtime.server.gate import OPEN_PATHS

_METHODS = ("GET", "POST", "OPTIONS", "HEAD")


class CountReplies:
    """Labels hold only known routes and methods, so that clients cannot add series without end."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, paths: Collection[str]) -> None:
        self._app, self._paths = app, paths
        labels = ("handler", "method", "status")
        self._replies = Counter("http_requests", "Replies, by their class of status.", labels, registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, lambda message: send(self._counted(scope, message)))
        except Exception:  # the handler that answers these lies outside every middleware
            self._count(scope, 500)
            raise

    def _counted(self, scope: Scope, message: Message) -> Message:
        if message["type"] == "http.response.start":
            self._count(scope, message["status"])
        return message

    def _count(self, scope: Scope, status: int) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path not in OPEN_PATHS:
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._replies.labels(path if path in self._paths else "none", method, f"{status // 100}xx").inc()
