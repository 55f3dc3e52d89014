"""OpenAI's chat messages, checked and brought into the one shape that templates get."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from clearance_runtime.errors import RequestError
from clearance_runtime.text.chat_template import Message
from clearance_runtime.text.json_size import MAX_VALUES, count_values

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_IMAGE_KEYS = {"image_url": "image_url", "input_image": "image_url", "image": "image", "image_pil": "image_pil"}
_SHORT_TEXT = 1024

MALFORMED = "malformed_arguments"  # under which a template gets the text of arguments that do not parse


def normalize(messages: Iterable[Mapping[str, Any]]) -> tuple[list[Message], list[Any]]:
    """The messages, each with a list of text and image parts as its content, and the images (URLs or PIL) in order."""
    normalized = []
    images: list[Any] = []
    argument_values = 0
    for index, message in enumerate(messages):
        path = f"messages[{index}]"
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise RequestError(f"{path} must be an object with a role", f"{path}.role")
        shaped = {key: value for key, value in message.items() if value is not None and value != []}
        shaped["content"] = _parts(message.get("content"), f"{path}.content", images)
        if "tool_calls" in shaped:
            argument_values += _count_arguments(shaped["tool_calls"])
            if argument_values > MAX_VALUES:
                reason = f"the arguments of all calls may hold at most {MAX_VALUES} JSON values"
                raise RequestError(f"{path}.tool_calls is too large: {reason}", f"{path}.tool_calls")
            shaped["tool_calls"] = [_tool_call(call, f"{path}.tool_calls") for call in shaped["tool_calls"]]
        if "reasoning" in shaped:
            shaped.setdefault("reasoning_content", shaped["reasoning"])
        normalized.append(shaped)
    if not normalized:
        raise RequestError("messages must not be empty", "messages")
    return normalized, images


def has_images(content: object) -> bool:
    kinds = [part.get("type") for part in content if isinstance(part, Mapping)] if isinstance(content, list) else []
    return any(isinstance(kind, str) and kind in _IMAGE_KEYS for kind in kinds)


def _parts(content: object, path: str, images: list[Any]) -> list[dict[str, str]]:
    if content is None:
        return []
    listed = content if isinstance(content, list) else [content]
    return [_part(part, f"{path}[{index}]", images) for index, part in enumerate(listed)]


def _part(part: object, path: str, images: list[Any]) -> dict[str, str]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, Mapping) or not isinstance(kind := part.get("type"), str):
        raise RequestError(f"{path} must be a string, or an object with a type", path)
    if kind in _TEXT_KEYS:
        if not isinstance(text := part.get(_TEXT_KEYS[kind]), str):
            raise RequestError(f"{path}.{_TEXT_KEYS[kind]} must be a string", path)
        return {"type": "text", "text": text}
    if kind in _IMAGE_KEYS:
        image = part.get(_IMAGE_KEYS[kind])
        images.append(image.get("url") if isinstance(image, Mapping) else image)
        return {"type": "image"}
    raise RequestError(f"{path} has the type {kind!r}, which is not supported", path)


def _count_arguments(calls: Iterable[object]) -> int:
    """JSON within a string, which the body's own count has passed over."""
    functions = [call.get("function") for call in calls if isinstance(call, Mapping)]
    arguments = [function.get("arguments") for function in functions if isinstance(function, Mapping)]
    # Each on its own, since one that leaves a string open would hide the next.
    return sum(_most_values(text) for text in arguments if isinstance(text, str))


def _most_values(text: str) -> int:
    """A short text's marks are counted within its strings too, which is far quicker."""
    return sum(map(text.count, ",[{")) if len(text) < _SHORT_TEXT else count_values(text.encode(errors="replace"))


def _tool_call(call: Mapping[str, Any], path: str) -> dict[str, Any]:
    """The API carries a call's arguments as JSON text, and templates expect the object."""
    try:
        arguments = call["function"].get("arguments") or {}
        if isinstance(arguments, str):
            arguments = _parse_arguments(arguments)
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        raise RequestError(f"each of {path} needs a function whose arguments are valid JSON", path) from None
    return {**call, "function": {**call["function"], "arguments": arguments}}


def _parse_arguments(text: str) -> Any:
    """Our own replies can hold an object that is cut off or malformed. The model is shown what it wrote."""
    try:
        return json.loads(text)
    except ValueError:
        if not text.lstrip().startswith("{"):
            raise
        return {MALFORMED: text}
