"""The parts of a Responses request. Clients send whole output items back, so other fields in those are passed over."""

from typing import Annotated, Any, Literal

import pydantic_core
from pydantic import BeforeValidator, Discriminator, Field, Tag

from clearance_runtime.server.apis.parts import ByType, Name, refused, text_as
from clearance_runtime.server.protocol import MAX_TOOLS, Items, OpenPart, Part, Schema

STATELESS = "this server stores nothing"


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


Content = Annotated[Items[ByType[InputText | Refusal | InputImage]], text_as("input_text")]


class MessageItem(OpenPart):
    type: Literal["message"]
    role: Literal["user", "assistant", "system", "developer"]
    content: Content


class ReasoningText(OpenPart):
    text: str


class ReasoningItem(OpenPart):
    type: Literal["reasoning"]
    content: Items[ReasoningText] = Field([])
    summary: Items[ReasoningText] = Field([])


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
    Items[Annotated[ByType[Item], BeforeValidator(_typed_item)]],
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
    tools: Items[ByType[FunctionTool | CustomTool]] = Field(max_length=MAX_TOOLS)


class WebSearch(OpenPart):
    """Codex offers it in every request. The model is never told of it."""

    type: Literal["web_search"]


AnyTool = ByType[FunctionTool | CustomTool | Namespace | WebSearch]


class NamedChoice(OpenPart):
    type: Literal["function", "custom"]
    name: Name
    namespace: str | None = None


class AllowedTools(Part):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"]
    tools: Items[NamedChoice]


ToolChoice = Annotated[
    Annotated[Literal["none", "auto", "required"], Tag("a word")]
    | Annotated[ByType[NamedChoice | AllowedTools], Tag("an object")],
    Discriminator(lambda given: "a word" if isinstance(given, str) else "an object"),
]


class PlainFormat(Part):
    type: Literal["text", "json_object"]


class SchemaFormat(Part):
    type: Literal["json_schema"]
    name: str = ""
    description: str | None = None
    definition: Schema = Field(alias="schema")
    strict: bool | None = None  # the schema is enforced either way


class TextOptions(Part):
    format: ByType[PlainFormat | SchemaFormat] = PlainFormat(type="text")
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningOptions(Part):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None
    context: Literal["auto"] | None = None  # the template decides which past thoughts it shows
    mode: Literal["standard"] | None = None
