"""Failures in the form that each API's clients read."""

import json
import logging
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Scope

from clearance_runtime.errors import Overloaded, RequestError

logger = logging.getLogger(__name__)

MAX_MESSAGE_LENGTH = 2000  # a message may quote the request

_TYPES = {
    401: "AuthenticationError",
    404: "NotFoundError",
    429: "RateLimitError",
    500: "InternalServerError",
    503: "ServiceUnavailableError",
}
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    408: "timeout_error",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.param = param


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    param: str | None

    @property
    def is_too_long(self) -> bool:
        """Agents shorten their conversation when told so in their API's own way."""
        return "maximum context length is" in self.message


def describe(error: Exception) -> Failure:
    if isinstance(error, ApiError):
        status, message, param = error.status, str(error), error.param
    elif isinstance(error, RequestError):
        status, message, param = 429 if isinstance(error, Overloaded) else 400, str(error), error.param
    elif isinstance(error, HTTPException):
        status, message, param = error.status_code, error.detail, None
    else:
        logger.error("a request failed", exc_info=error)
        status, message, param = 500, str(error) or type(error).__name__, None
    if len(message) > MAX_MESSAGE_LENGTH:
        message = f"{message[: MAX_MESSAGE_LENGTH // 2]} ... {message[-MAX_MESSAGE_LENGTH // 4 :]}"
    return Failure(status, message, param)


def chat_error(failure: Failure) -> dict[str, Any]:
    kind = _TYPES.get(failure.status, "BadRequestError")
    return {"error": {"message": failure.message, "type": kind, "param": failure.param, "code": failure.status}}


def responses_error(failure: Failure) -> dict[str, Any]:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    codes = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
    code = "context_length_exceeded" if failure.is_too_long else codes.get(failure.status)
    return {"error": {"message": failure.message, "type": kind, "param": failure.param, "code": code}}


def messages_error(failure: Failure) -> dict[str, Any]:
    message = f"prompt is too long: {failure.message}" if failure.is_too_long else failure.message
    error: dict[str, Any] = {"type": _ANTHROPIC_TYPES.get(failure.status, "invalid_request_error"), "message": message}
    if failure.param == "thread":  # at this code, Anthropic's clients go on without one
        error["details"] = {"error_code": "thread_unsupported_request"}
    return {"type": "error", "error": error}


_SHAPES = {"/v1/responses": responses_error, "/v1/messages": messages_error}


def error_response(error: Exception, scope: Scope) -> Response:
    """In the shape of the API that the request's path belongs to."""
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    shape = next((each for start, each in _SHAPES.items() if path.startswith(start)), chat_error)
    failure = describe(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(failure.status)
    return Response(json.dumps(shape(failure)), failure.status, headers, media_type="application/json")
