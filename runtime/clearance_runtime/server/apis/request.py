"""What the translated requests share: chat's sampling parameters, and errors that name the client's own fields."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import Field

from clearance_runtime.errors import RequestError
from clearance_runtime.server.apis.parts import ChatOnly
from clearance_runtime.server.protocol import ChatRequest, GenerationRequest, validate

Json = dict[str, Any]


class ForeignRequest(GenerationRequest):
    """Chat's sampling parameters work here too, as in vLLM. There is one choice, with no place for token ids."""

    own_names: ClassVar[dict[str, str]]  # of the chat fields that an error may name

    n: Literal[1] | None = None
    max_completion_tokens: ChatOnly = None  # it would overrule the API's own limit
    prompt_logprobs: ChatOnly = None
    return_token_ids: Literal[False] = False
    logprobs: ChatOnly = None
    top_logprobs: ChatOnly = None
    chat_template_kwargs: Json = Field({})

    @abstractmethod
    def chat_fields(self) -> Json:
        """The fields of the chat request that are spelt in another way here."""

    def has_images(self) -> bool:
        return self.chat.has_images()

    def own_name(self, field: str) -> str:
        """Of a field of the chat request, unless the client itself has used that."""
        return self.own_names.get(field, field) if getattr(self, field, None) is None else field

    @cached_property
    def chat(self) -> ChatRequest:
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
            if (own := self.own_name(field)) != field:
                message = str(error)
                rest = message.removeprefix(param) if message.startswith(param) else f": {message}"
                error.param, error.args = own, (own + rest,)
            raise
