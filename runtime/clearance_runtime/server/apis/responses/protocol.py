"""The parts of a Responses request. Clients send whole output items back, so other fields in those are passed over."""

from typing import Annotated, Any, Literal

import pydantic_core
from pydantic import BeforeValidator, Field

from clearance_runtime.server.apis.request import refused, text_as
from clearance_runtime.server.protocol import MAX_NAME_LENGTH, MAX_TOOLS, Items, OpenPart, Part, Schema

STATELESS = "this server stores nothing"
BY_TYPE = Field(discriminator="type")
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class InputText(OpenPart):
    type: Literal["input_text", "output_text"]
    text: str


class Refusal(OpenPart):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class InputImage(OpenPart):
    type: Literal["input_image"]
    file_id: Annotated[None, refused(f"{STATELESS}; send the image in image_url")] = None
    image_url: str


Content = Annotated[Items[Annotated[InputText | Refusal | InputImage, BY_TYPE]], text_as("input_text")]


class MessageItem(OpenPart):
    type: Literal["message"]
    role: Literal["user", "assistant", "system", "developer"]
    content: Content


class ReasoningText(OpenPart):
    text: str


class ReasoningItem(OpenPart):
    type: Literal["reasoning"]
    content: Items[ReasoningText] = []
    summary: Items[ReasoningText] = []


class CallItem(OpenPart):
    call_id: str
    name: Name
    namespace: str | None = None


class FunctionCallItem(CallItem):
    type: Literal["function_call"]
    arguments: str


class CustomCallItem(CallItem):
    type: Literal["custom_tool_call"]
    input: str


class CallOutputItem(OpenPart):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: Content


def _typed_item(given: Any) -> Any:
    """Both a message and a reference may leave out their type."""
    if not isinstance(given, dict):
        return given
    kind = given.get("type") or ("item_reference" if given.keys() - {"type"} == {"id"} else "message")
    if kind == "item_reference":
        raise pydantic_core.PydanticCustomError("refused", f"{STATELESS}; send the item in place of an item_reference")
    return given | {"type": kind}


Item = MessageItem | ReasoningItem | FunctionCallItem | CustomCallItem | CallOutputItem
Input = Annotated[
    Items[Annotated[Item, BY_TYPE, BeforeValidator(_typed_item)]],
    BeforeValidator(lambda given: [{"role": "user", "content": given}] if isinstance(given, str) else given),
]


class FunctionTool(OpenPart):
    type: Literal["function"]
    name: Name
    description: str | None = None
    parameters: Schema | None = None
    strict: bool | None = None


class CustomFormat(Part):
    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] | None = None
    definition: str | None = None


class CustomTool(OpenPart):
    """It takes free text in place of JSON."""

    type: Literal["custom"]
    name: Name
    description: str | None = None
    format: CustomFormat | None = None


class Namespace(OpenPart):
    type: Literal["namespace"]
    name: Name
    description: str = ""
    tools: Items[Annotated[FunctionTool | CustomTool, BY_TYPE]] = Field(max_length=MAX_TOOLS)


class WebSearch(OpenPart):
    """Codex offers it in every request. The model is never told of it."""

    type: Literal["web_search"]


AnyTool = Annotated[FunctionTool | CustomTool | Namespace | WebSearch, BY_TYPE]


class NamedChoice(OpenPart):
    type: Literal["function", "custom"]
    name: Name
    namespace: str | None = None


class AllowedTools(Part):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"]
    tools: Items[NamedChoice]


ToolChoice = Literal["none", "auto", "required"] | Annotated[NamedChoice | AllowedTools, BY_TYPE]


class PlainFormat(Part):
    type: Literal["text", "json_object"]


class SchemaFormat(Part):
    type: Literal["json_schema"]
    name: str = ""
    description: str | None = None
    definition: Schema = Field(alias="schema")
    strict: bool | None = None  # the schema is enforced either way


class TextOptions(Part):
    format: Annotated[PlainFormat | SchemaFormat, BY_TYPE] = PlainFormat(type="text")
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningOptions(Part):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None
    context: Literal["auto"] | None = None  # the template decides which past thoughts it shows
    mode: Literal["standard"] | None = None
