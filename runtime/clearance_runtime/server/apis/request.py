"""What the translated requests share: chat's sampling parameters, and errors that name the client's own fields."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Literal

import pydantic_core
from pydantic import BeforeValidator, Field

from clearance_runtime.errors import RequestError
from clearance_runtime.server.protocol import ChatRequest, GenerationRequest, validate

Json = dict[str, Any]


def refused(reason: str, *off: object) -> BeforeValidator:
    """For a field that asks for what we lack, unless it has one of the values that leave that off."""

    def check(given: object) -> None:
        if given not in off:
            raise pydantic_core.PydanticCustomError("refused", reason)

    return BeforeValidator(check)


def text_as(kind: str) -> BeforeValidator:
    """A string stands for a list of one part."""
    return BeforeValidator(lambda given: [{"type": kind, "text": given}] if isinstance(given, str) else given)


def typed_as(kind: str) -> BeforeValidator:
    """The type of an object that gives none."""
    return BeforeValidator(
        lambda given: given | {"type": kind} if isinstance(given, dict) and not given.get("type") else given
    )


Unsupported = Annotated[None, refused("this parameter is not supported", [], {})]
ChatOnly = Annotated[None, refused("only /v1/chat/completions has this", False, 0)]


class ForeignRequest(GenerationRequest):
    """Chat's sampling parameters work here too, as in vLLM. There is one choice, with no place for token ids."""

    own_names: ClassVar[dict[str, str]]  # of the chat fields that an error may name

    n: Literal[1] | None = None
    prompt_logprobs: ChatOnly = None
    return_token_ids: Literal[False] = False
    logprobs: ChatOnly = None
    top_logprobs: ChatOnly = None
    chat_template_kwargs: Json = Field({})

    @abstractmethod
    def chat_fields(self) -> Json:
        """The fields of the chat request that are spelt in another way here."""

    @abstractmethod
    def unheeded(self) -> list[str]:
        """What the request asks for in vain. Common clients always do, so it is logged and counted, not refused."""

    def to_chat(self) -> ChatRequest:
        shared = (self.model_fields_set & GenerationRequest.model_fields.keys()) - {"stream_options"}
        fields = {name: value for name, value in self.chat_fields().items() if value is not None}
        if both := sorted(shared & fields.keys()):
            raise RequestError(f"{both[0]} and {self.own_names[both[0]]} cannot be used together", both[0])
        with self.naming_own_fields():
            return validate(ChatRequest, {name: getattr(self, name) for name in shared} | fields)

    @contextmanager
    def naming_own_fields(self) -> Iterator[None]:
        try:
            yield
        except RequestError as error:
            param = error.param or ""
            field = param.partition("[")[0].partition(".")[0]
            if field in self.own_names and getattr(self, field, None) is None:
                error.param, message = self.own_names[field], str(error)
                rest = message.removeprefix(param) if message.startswith(param) else f": {message}"
                error.args = (error.param + rest,)
            raise
