"""The parts of a Messages request. Fields such as `cache_control`, which change no reply, are passed over."""

from typing import Annotated, Literal

from pydantic import Field

from clearance_runtime.server.apis.parts import ByType, Name, Unsupported, refused, text_as, typed_as
from clearance_runtime.server.apis.request import Json
from clearance_runtime.server.protocol import Items, OpenPart, Part, Schema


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
    source: ByType[Base64Source | UrlSource]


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
    content: Annotated[Items[ByType[ResultContent]], text_as("text")] = Field([])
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
    input_examples: Items[Json] = Field([])
    defer_loading: bool = False


AnyTool = Annotated[ByType[ClientTool], typed_as("custom")]


class NamedTool(OpenPart):
    type: Literal["tool_reference"]
    name: Name


class DefinedTool(OpenPart):
    type: Literal["tool_definition"]
    definition: AnyTool


class ToolChangeBlock(OpenPart):
    type: Literal["tool_addition", "tool_removal"]
    tool: ByType[NamedTool | DefinedTool]


class UserTurn(OpenPart):
    role: Literal["user"]
    content: Annotated[Items[ByType[TextBlock | ImageBlock | DocumentBlock | ToolResultBlock]], text_as("text")]


class AssistantTurn(OpenPart):
    role: Literal["assistant"]
    content: Annotated[Items[ByType[TextBlock | ThinkingBlock | ToolUseBlock]], text_as("text")]


class OutputSchema(Part):
    type: Literal["json_schema"]
    definition: Schema = Field(alias="schema")


class OutputConfig(Part):
    effort: str | None = None
    format: OutputSchema | None = None


class SystemTurn(OpenPart):
    role: Literal["system"]
    content: Annotated[Items[ByType[TextBlock | ToolChangeBlock]], text_as("text")] = Field([])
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
    edits: Items[ContextEdit] = Field([])
