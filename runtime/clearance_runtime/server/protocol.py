"""The bodies that the API accepts. `fields.py` judges the fields that are not declared here."""

import json
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import pydantic_core
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError, model_validator

from clearance_runtime.errors import RequestError
from clearance_runtime.sampling.params import MAX_LISTED_TOKENS
from clearance_runtime.server.fields import IgnoredFields, unknown_fields
from clearance_runtime.text.json_size import check_size
from clearance_runtime.text.messages import has_images

MAX_MESSAGES = 4096
MAX_TOOLS = 512
MAX_PROMPTS = 1024
MAX_DETOKENIZED = 2**20
MAX_ID_LENGTH = 256
MAX_NAME_LENGTH = 1024  # of a role or a function, which each choice repeats
MAX_KEYS = 256  # of an object whose keys are checked one by one


def _at_most(limit: int, given: Any) -> Any:
    """pydantic would first check every entry of an object, and keep an error for each."""
    if isinstance(given, dict) and len(given) > limit:
        raise pydantic_core.PydanticCustomError("too_long", f"it has {len(given)} entries, and the limit is {limit}")
    return given


Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]  # one error is enough, however long the list
TokenIds = Items[StrictInt]
Schema = dict[str, Any]
LogitBias = Annotated[dict[int, float], BeforeValidator(partial(_at_most, MAX_LISTED_TOKENS))]
Document = Annotated[dict[str, str], BeforeValidator(partial(_at_most, MAX_KEYS))]


class Part(BaseModel):
    """An object within a body. A null means that the field is unset."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return _at_most(MAX_KEYS, {name: value for name, value in given.items() if value is not None})


class OpenPart(Part):
    """One to which clients add fields for other servers, such as `cache_control`."""

    model_config = ConfigDict(extra="ignore")


class Body(OpenPart):
    token_fields: ClassVar[tuple[str, ...]] = ("prompt", "tokens", "allowed_token_ids")  # their sizes count apart

    model: str | None = None

    def has_images(self) -> bool:
        return False

    def unheeded(self) -> list[str]:
        """What it asks for in vain. Common clients always do, so that is logged and counted, and not refused."""
        return []


class StreamOptions(OpenPart):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class JsonSchemaFormat(OpenPart):
    name: str = ""
    description: str = ""
    definition: Schema = Field(alias="schema")
    strict: bool = True  # the schema is enforced either way


class ResponseFormat(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None
    definition: Schema | None = Field(None, alias="schema")  # where llama.cpp's clients put it


class StructuredOutputs(Part):
    definition: str | Schema | None = Field(None, alias="json")
    json_object: bool | None = None
    regex: str | None = None
    choice: Items[str] | None = None
    grammar: str | None = None
    # vLLM's own classes send these even when they are off. Our JSON never has free whitespace.
    disable_any_whitespace: bool = Field(False, exclude=True)
    disable_fallback: bool = Field(False, exclude=True)
    disable_additional_properties: Literal[False] = Field(False, exclude=True)


class GenerationRequest(Body):
    n: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: LogitBias | None = None
    allowed_token_ids: TokenIds | None = None
    seed: int | None = None
    stop: str | Items[str] | None = None
    stop_token_ids: TokenIds | None = None
    include_stop_str_in_output: bool | None = None
    ignore_eos: bool | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    min_tokens: int | None = None
    prompt_logprobs: int | None = None
    skip_special_tokens: bool | None = None
    truncate_prompt_tokens: int | None = Field(None, ge=-1)
    truncation_side: Literal["left", "right"] | None = None

    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    guided_json: str | Schema | None = None  # vLLM's older spellings
    guided_regex: str | None = None
    guided_choice: Items[str] | None = None
    guided_grammar: str | None = None
    json_schema: str | Schema | None = None  # llama.cpp's
    grammar: str | None = None

    stream: bool = False
    stream_options: StreamOptions | None = None
    return_token_ids: bool = False
    return_tokens_as_token_ids: bool = False
    cache_salt: str = Field("", max_length=1024)
    request_id: str | None = Field(None, max_length=MAX_ID_LENGTH)


class CompletionRequest(GenerationRequest):
    prompt: str | TokenIds | Annotated[Items[str] | Items[TokenIds], Field(max_length=MAX_PROMPTS)]
    max_tokens: int | None = Field(None, ge=0)  # 0 only with echo
    logprobs: int | None = None
    echo: bool = False
    add_special_tokens: bool = True


class ChatMessage(Part):
    """Other fields are the template's to read: clients send back whole replies, with all that they held."""

    model_config = ConfigDict(extra="allow")

    role: str = Field(max_length=MAX_NAME_LENGTH)
    content: str | Items[str | dict[str, Any]] | None = None
    tool_calls: Items[dict[str, Any]] | None = None


class Function(Part):
    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    description: str | None = None
    parameters: Schema | None = None


class Tool(OpenPart):
    type: Literal["function"] = "function"
    function: Function


class Conversation(Body):
    messages: Items[ChatMessage] = Field([], max_length=MAX_MESSAGES)
    tools: Items[Tool] = Field([], max_length=MAX_TOOLS)
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    add_special_tokens: bool | None = None
    chat_template_kwargs: dict[str, Any] = {}
    documents: Items[Document] | None = None
    reasoning_effort: str | None = None

    def has_images(self) -> bool:
        return any(has_images(message.content) for message in self.messages)


class ChatRequest(GenerationRequest, Conversation):
    messages: Items[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0)
    tool_choice: Literal["none", "auto", "required"] | Tool | None = None
    parallel_tool_calls: bool = True
    include_reasoning: bool = True


class TokenizeRequest(Conversation):
    prompt: str | None = None
    return_token_strs: bool = False


class DetokenizeRequest(Body):
    tokens: TokenIds = Field(max_length=MAX_DETOKENIZED)


AnyBody = TypeVar("AnyBody", bound=Body)


def parse(kind: type[AnyBody], body: bytes, ignored: IgnoredFields) -> AnyBody:
    try:
        if (encoding := json.detect_encoding(body)) != "utf-8":  # a file saved on Windows, sent with curl
            body = body.decode(encoding).encode()
        check_size(body, kind.token_fields)
        # NaN passes here so that the error can name its field. This parser also bounds the nesting.
        given = pydantic_core.from_json(body, allow_inf_nan=True)
    except RequestError:
        raise
    except ValueError as error:
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise RequestError("the body must be a JSON object")
    ignored.note(unknown_fields(given, kind.model_fields))
    parsed = validate(kind, given)
    ignored.note(parsed.unheeded())
    return parsed


def validate(kind: type[AnyBody], given: dict[str, Any]) -> AnyBody:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        problems = [(_path(given, each), each) for each in error.errors(include_url=False, include_input=False)[:20]]
    # A union gives one problem for each of its members: the one that got furthest is what the client meant.
    path, problem = max(problems, key=lambda each: len(each[0]) * (each[1]["loc"][0] == problems[0][1]["loc"][0]))
    reason = "this parameter is not supported" if problem["type"] == "extra_forbidden" else problem["msg"]
    raise RequestError(f"{path}: {reason}", path)


def _path(given: Any, problem: pydantic_core.ErrorDetails) -> str:
    """The field in the client's terms, without the names of union members that pydantic puts between."""
    path = ""
    for index, step in enumerate(problem["loc"], start=1):
        if isinstance(step, int) and isinstance(given, list):
            path, given = f"{path}[{step}]", given[step]
        elif isinstance(given, dict) and (
            step in given or (problem["type"] == "missing" and index == len(problem["loc"]))
        ):
            path, given = f"{path}.{step}", given.get(step)
    return path.removeprefix(".")[:200]
