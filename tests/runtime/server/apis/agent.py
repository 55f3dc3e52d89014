"""A scripted model that thinks and calls two tools in Mistral's format, and answers once it has their results."""

import json

import anthropic
import pytest

from clearance_runtime.prepare import Preparer
from tests.runtime.server.live import live_server
from tests.runtime.server.scripted import save_scripted
from tests.runtime.text.vocabularies import CHAT_TEMPLATE, save_byte_tokenizer
from tests.runtime.vision.tiny import file_of, picture

KEY = "secret"
THOUGHT = ["<think>", "Hmm, ", "tools.", "</think>"]
FIRST_CALL = ["[TOOL_CALLS]", "weather", "[ARGS]", '{"city": ', '"Ber', 'gen"}']
SECOND_CALL = ["[TOOL_", "CALLS]clock__time[AR", 'GS]{"input": "now"}']
ASKING = ["\n", *THOUGHT, "Let me ", "look.", *FIRST_CALL, *SECOND_CALL, "<|end|>"]
ANSWERING = ["~", "It is ", "snowing.", "<|end|>"]
WITHIN_FIRST_CALL = ASKING.index('"Ber')  # tokens
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Bergen"]}}, "required": ["city"]}
PNG = file_of(picture(2, 3))

_TEMPLATE = CHAT_TEMPLATE.replace("{{ message.content }}", "{{ message.reasoning_content }}{{ message.content }}")
_TEMPLATE += "{% if messages[-1].role == 'tool' %}~{% endif %}"


def agent_server(folder):
    special = ["[TOOL_CALLS]", "[ARGS]"]
    words = [word for word in ASKING + ANSWERING if len(word) > 1 and word[0] != "<" and word not in special]
    save_scripted(save_byte_tokenizer(folder, words, special), ASKING, ANSWERING)
    parsers = {"enable_auto_tool_choice": True, "tool_call_parser": "mistral", "reasoning_parser": "qwen3"}
    return live_server(folder, chat_template=_TEMPLATE, **parsers)


def anthropic_client(server, **keywords):
    options = {"api_key": "unused", "max_retries": 0, "timeout": 600}
    return anthropic.Anthropic(base_url=server.url, **options | keywords)


def prompt_of(server, path, body):
    """The text that the model gets for a request."""
    prompts, chat_prompt = [], Preparer.chat_prompt

    def recorded(*arguments, **keywords):
        prompts.append(chat_prompt(*arguments, **keywords))
        return prompts[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Preparer, "chat_prompt", recorded)
        response = server.http.post(path, json=body)
    assert response.status_code == 200, response.text
    return prompts[0].text


def events_of(response):
    """Each event is named after its type, and nothing else is in the stream."""
    assert response.text.endswith("\n\n")
    events = []
    for lines in response.text.split("\n\n")[:-1]:
        name, data = lines.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events
