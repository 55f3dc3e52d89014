"""Rendering a conversation with the model's Jinja template, in a sandbox: a template is a stranger's code."""

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from clearance_runtime.errors import RequestError, StartupError
from clearance_runtime.loading.files import read_optional_json, read_text
from clearance_runtime.text.past_calls import CALL_SHAPES, CallShape, sample_conversation
from clearance_runtime.text.tokenizer import Tokenizer

Message = dict[str, Any]

MAX_RENDER_SECONDS = 5  # of CPU time: some templates read the whole conversation again for each message

_RESERVED = ("messages", "tools", "add_generation_prompt")
_MARK = "CLEARANCE_MARK"


class _Deadline:
    def __init__(self) -> None:
        self._end = time.thread_time() + MAX_RENDER_SECONDS
        self._ticks = 0

    def tick(self) -> None:
        self._ticks += 1
        if self._ticks % 1024 == 0 and time.thread_time() > self._end:
            raise TimeoutError(f"it takes more than {MAX_RENDER_SECONDS} s of CPU time to render them")


_deadline: ContextVar[_Deadline | None] = ContextVar("deadline", default=None)


def _tick() -> None:
    if deadline := _deadline.get():
        deadline.tick()


class _Sandbox(ImmutableSandboxedEnvironment):
    """Whatever a template does with a message begins with a look-up, so the deadline is checked there."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        _tick()
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        _tick()
        return super().getitem(obj, argument)


class _GenerationTag(jinja2.ext.Extension):
    """{% generation %} marks the assistant's words for training. Serving just renders its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML and sorts keys, which models were not trained on."""
    encoder = json.JSONEncoder(ensure_ascii=ensure_ascii, **options)
    if encoder.indent is None:
        return encoder.encode(value)
    pieces = []
    for piece in encoder.iterencode(value):  # indenting takes time in the size times the depth
        _tick()
        pieces.append(piece)
    return "".join(pieces)


def _environment() -> jinja2.Environment:
    environment = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols])
    environment.filters["tojson"] = _to_json
    functions: dict[str, Callable[[str], str]] = {
        "raise_exception": _raise_exception,
        "strftime_now": lambda pattern: datetime.now().strftime(pattern),
    }
    environment.globals.update(functions)
    return environment


class ChatTemplate:
    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        environment = _environment()
        try:
            tree = environment.parse(source)
            self._template = environment.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            message = f"the chat template is not valid Jinja: line {error.lineno}: {error.message}"
            raise StartupError("InvalidChatTemplate", message) from None
        self._variables = dict(variables)
        self._knows_developer = "developer" in source
        self.names = frozenset(name.name for name in tree.find_all(jinja2.nodes.Name))  # the variables that it reads
        self._needs_parts = not self._shows(_MARK) and self._shows([{"type": "text", "text": _MARK}])

    def render(
        self,
        messages: list[Message],
        *,
        tools: list[dict[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """`messages` are as text.messages.normalize leaves them: each content is a list of parts."""
        if reserved := [name for name in _RESERVED if name in (variables or {})]:
            raise RequestError(f"chat_template_kwargs cannot set {reserved[0]}", "chat_template_kwargs")
        if continue_final_message:
            if add_generation_prompt:
                message = "continue_final_message needs add_generation_prompt set to false"
                raise RequestError(message, "continue_final_message")
            messages = [*messages[:-1], _marked(messages[-1])]
        context = {
            **(variables or {}),
            "messages": [self._adapt(message) for message in messages],
            "tools": tools or None,
            "add_generation_prompt": add_generation_prompt,
        }
        try:
            text = self._render(context)
        except Exception as error:  # a template can fail in any way on messages that it does not expect
            raise RequestError(f"the chat template refused these messages: {error}", "messages") from None
        if not continue_final_message:
            return text
        if _MARK not in text:
            raise RequestError("the chat template leaves out the final message", "continue_final_message")
        return text[: text.rindex(_MARK)]

    def _render(self, context: dict[str, Any]) -> str:
        previous = _deadline.set(_Deadline())
        try:
            return self._template.render({"documents": None, **self._variables, **context})
        finally:
            _deadline.reset(previous)

    def _shows(self, content: object) -> bool:
        """Whether a user's content in this form reaches the prompt."""
        messages = [{"role": "user", "content": content}]
        try:
            return _MARK in self._render({"messages": messages, "tools": None, "add_generation_prompt": True})
        except Exception:
            return False

    @cached_property
    def _call_shape(self) -> CallShape:
        """The first shape in which a past call's arguments reach the prompt."""
        for shape in CALL_SHAPES:
            messages = [shape.adapt(self._adapt_content(message)) for message in sample_conversation(_MARK)]
            with suppress(Exception):
                if _MARK in self._render({"messages": messages, "tools": None, "add_generation_prompt": True}):
                    return shape
        return CALL_SHAPES[0]

    def _adapt(self, message: Message) -> Message:
        adapted = self._adapt_content(message)
        return self._call_shape.adapt(adapted) if message.keys() & {"tool_calls", "tool_call_id"} else adapted

    def _adapt_content(self, message: Message) -> Message:
        adapted = dict(message)
        if message["role"] == "developer" and not self._knows_developer:
            adapted["role"] = "system"
        if not self._needs_parts and all(part["type"] == "text" for part in message["content"]):
            adapted["content"] = "\n".join(part["text"] for part in message["content"])
        return adapted


def _marked(message: Message) -> Message:
    """The message with a mark after its last word, where the rendered prompt is then cut."""
    parts = list(message["content"])
    last = parts.pop()["text"] if parts and parts[-1]["type"] == "text" else ""
    return {**message, "content": [*parts, {"type": "text", "text": last + _MARK}]}


def load_chat_templates(
    folder: Path, tokenizer: Tokenizer, override: str | None, variables: Mapping[str, Any]
) -> dict[str, ChatTemplate]:
    """The model's templates by name: "default", and for a few models "tool_use". Empty for a base model."""
    sources = {"default": read_template(override)} if override else _model_sources(folder, tokenizer.config)
    variables = {**tokenizer.named_tokens, **variables}
    return {name: ChatTemplate(sources[name], variables) for name in ("default", "tool_use") if name in sources}


def read_template(override: str) -> str:
    """The template that --chat-template names or spells out."""
    if os.path.isfile(override):
        return read_text(Path(override))
    if "{{" in override or "{%" in override:
        return override
    raise StartupError("InvalidChatTemplate", f"--chat-template: {override} is neither a file nor a Jinja template")


def _model_sources(folder: Path, config: dict[str, Any]) -> dict[str, str]:
    files = {"default": folder / "chat_template.jinja", "tool_use": folder / "additional_chat_templates/tool_use.jinja"}
    if files["default"].is_file():
        return {name: read_text(path) for name, path in files.items() if path.is_file()}
    listed = read_optional_json(folder / "chat_template.json").get("chat_template") or config.get("chat_template") or []
    if isinstance(listed, str):
        return {"default": listed}
    try:
        return {entry["name"]: str(entry["template"]) for entry in listed}
    except (KeyError, TypeError):
        message = f"chat_template in {folder} must be a string, or a list of objects with a name and a template"
        raise StartupError("InvalidChatTemplate", message) from None
