"""A conversation's pieces as chat messages, in an order that strict templates take."""

from clearance_runtime.server.apis.request import Json


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


class Turns:
    """Neighbours of one role become one message, since many templates insist that roles alternate."""

    def __init__(self) -> None:
        self._messages: list[Json] = []
        self._result_images: list[Json] = []

    def messages(self) -> list[Json]:
        self._show_result_images()
        for message in self._messages:
            if thoughts := message.pop("thoughts", None):
                message["reasoning"] = "".join(thoughts)
        return self._messages

    def say(self, role: str, parts: list[Json]) -> None:
        self._message(role)["content"] += parts

    def instruct(self, parts: list[Json]) -> None:
        """Templates allow a system message only at the start. To move a later one there would spoil the cache."""
        if not parts:
            return
        last = self._messages[-1]["role"] if self._messages else "system"
        if last == "tool":
            self._add_to_result(parts)
        else:
            self.say("system" if last == "system" else "user", parts)

    def think(self, thought: str) -> None:
        if thought:
            self._message("assistant").setdefault("thoughts", []).append(thought)

    def call(self, call_id: str, name: str, arguments: str | Json) -> None:
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._message("assistant").setdefault("tool_calls", []).append(call)

    def result(self, call_id: str | None, parts: list[Json]) -> None:
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": []})
        self._add_to_result(parts)

    def _add_to_result(self, parts: list[Json]) -> None:
        for part in parts:
            (self._messages[-1]["content"] if part["type"] == "text" else self._result_images).append(part)

    def _show_result_images(self) -> None:
        """Most templates write a tool's result as text, so its images follow the results, from the user."""
        if self._result_images:
            self._messages.append({"role": "user", "content": self._result_images})
            self._result_images = []

    def _message(self, role: str) -> Json:
        self._show_result_images()
        if not self._messages or self._messages[-1]["role"] != role:
            self._messages.append({"role": role, "content": []})
        return self._messages[-1]
