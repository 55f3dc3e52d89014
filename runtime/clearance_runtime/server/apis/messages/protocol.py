"""The parts of a Messages request. Fields such as `cache_control`, which change no reply, are passed over."""

from typing import Annotated, Literal

from pydantic import Field

from clearance_runtime.server.apis.request import Json, Unsupported, refused, text_as, typed_as
from clearance_runtime.server.protocol import MAX_NAME_LENGTH, Items, OpenPart, Part, Schema

BY_TYPE = Field(discriminator="type")
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class TextBlock(OpenPart):
    type: Literal["text"]
    text: str


class Base64Source(OpenPart):
    type: Literal["base64"]
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    data: str


class UrlSource(OpenPart):
    type: Literal["url"]
    url: str


class ImageBlock(OpenPart):
    type: Literal["image"]
    source: Annotated[Base64Source | UrlSource, BY_TYPE]


class TextSource(OpenPart):
    type: Literal["text"]  # a PDF cannot be read
    data: str


class DocumentBlock(OpenPart):
    type: Literal["document"]
    source: TextSource
    title: str = ""
    context: str = ""
    citations: Annotated[None, refused("citations are not supported", {}, {"enabled": False})] = None


class ToolReferenceBlock(OpenPart):
    type: Literal["tool_reference"]
    tool_name: Name


ResultContent = TextBlock | ImageBlock | DocumentBlock | ToolReferenceBlock


class ToolResultBlock(OpenPart):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[Items[Annotated[ResultContent, BY_TYPE]], text_as("text")] = []
    is_error: bool = False


class ToolUseBlock(OpenPart):
    type: Literal["tool_use"]
    id: str
    name: Name
    input: Json


class ThinkingBlock(OpenPart):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""
    signature: str = ""


class ClientTool(OpenPart):
    type: Literal["custom"]
    name: Name
    description: str | None = None
    input_schema: Schema
    input_examples: Items[Json] = []
    defer_loading: bool = False


AnyTool = Annotated[ClientTool, BY_TYPE, typed_as("custom")]


class NamedTool(OpenPart):
    type: Literal["tool_reference"]
    name: Name


class DefinedTool(OpenPart):
    type: Literal["tool_definition"]
    definition: AnyTool


class ToolChangeBlock(OpenPart):
    type: Literal["tool_addition", "tool_removal"]
    tool: Annotated[NamedTool | DefinedTool, BY_TYPE]


class UserTurn(OpenPart):
    role: Literal["user"]
    content: Annotated[
        Items[Annotated[TextBlock | ImageBlock | DocumentBlock | ToolResultBlock, BY_TYPE]], text_as("text")
    ]


class AssistantTurn(OpenPart):
    role: Literal["assistant"]
    content: Annotated[Items[Annotated[TextBlock | ThinkingBlock | ToolUseBlock, BY_TYPE]], text_as("text")]


class OutputSchema(Part):
    type: Literal["json_schema"]
    definition: Schema = Field(alias="schema")


class OutputConfig(Part):
    effort: str | None = None
    format: OutputSchema | None = None


class SystemTurn(OpenPart):
    role: Literal["system"]
    content: Annotated[Items[Annotated[TextBlock | ToolChangeBlock, BY_TYPE]], text_as("text")] = []
    clear_at: Literal["next_user_message", "never"] = "never"
    output_config: Unsupported = None


Turn = Annotated[UserTurn | AssistantTurn | SystemTurn, Field(discriminator="role")]


class ToolUseChoice(Part):
    type: Literal["auto", "any", "tool", "none"]
    name: Name | None = None
    disable_parallel_tool_use: bool = False


class Thinking(OpenPart):
    type: Literal["enabled", "adaptive", "disabled"]
    budget_tokens: int | None = None
    display: Literal["summarized", "omitted"] = "summarized"


class ContextEdit(Part):
    """The one edit that changes nothing, which Claude Code sends."""

    type: Literal["clear_thinking_20251015"]
    keep: Annotated[None, refused("thoughts are not cleared, so this must be 'all'", "all", {"type": "all"})]


class ContextManagement(Part):
    edits: Items[ContextEdit] = []
