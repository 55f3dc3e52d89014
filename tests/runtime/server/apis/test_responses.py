"""/v1/responses, through the `openai` client."""

import itertools
from typing import Literal

import openai
import pydantic
import pytest
from openai.types import ErrorObject
from openai.types.responses import Response, ResponseStreamEvent

from tests.runtime.server.apis.agent import ASKING, CITY, WITHIN_FIRST_CALL, events_of, prompt_of
from tests.runtime.server.live import HELLO, MODEL

PATH = "/v1/responses"
WEATHER = {"type": "function", "name": "weather", "parameters": CITY}
CLOCK = {"type": "namespace", "name": "clock", "description": "", "tools": [{"type": "custom", "name": "time"}]}
TOOLS = [WEATHER, CLOCK]
BODY = {"model": MODEL, "input": "Hello"}
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


@pytest.fixture(params=["whole", "streamed"])
def ask(request, agent):
    def whole(**arguments):
        raw = agent.client.responses.with_raw_response.create(**BODY | arguments)
        return Response.model_validate(raw.http_response.json(), strict=True)

    def streamed(**arguments):
        with agent.client.responses.stream(**BODY | arguments) as stream:
            return list(stream)[-1].response

    return whole if request.param == "whole" else streamed


def test_a_thought_some_text_and_two_calls(ask):
    response = ask(tools=TOOLS, metadata={"a": "b"})
    thought, _, weather, time = response.output
    assert (thought.content[0].text, response.output_text) == ("Hmm, tools.", "Let me look.")
    assert (weather.type, weather.name, weather.arguments) == ("function_call", "weather", '{"city": "Bergen"}')
    assert (time.type, time.namespace, time.name, time.input) == ("custom_tool_call", "clock", "time", "now")
    assert (response.status, response.metadata, response.tools[0].parameters) == ("completed", {"a": "b"}, CITY)
    assert (response.usage.output_tokens, response.usage.output_tokens_details.reasoning_tokens) == (len(ASKING) - 1, 4)


def test_the_events(agent):
    events = events_of(agent.http.post(PATH, json=BODY | {"tools": TOOLS, "stream": True}))
    assert [EVENT.validate_python(event, strict=True).sequence_number for event in events] == list(range(len(events)))

    def item(text, has_part):
        part = [["content_part.added"], ["content_part.done"]] if has_part else [[], []]
        return ["output_item.added", *part[0], f"{text}.delta", f"{text}.done", *part[1], "output_item.done"]

    items = item("reasoning_text", True) + item("output_text", True)
    items += item("function_call_arguments", False) + item("custom_tool_call_input", False)
    steps = [step for step, _ in itertools.groupby(event["type"].removeprefix("response.") for event in events)]
    assert steps == ["created", "in_progress", *items, "completed"]
    output = events[-1]["response"]["output"]
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == output
    assert all(event["item_id"] == output[event["output_index"]]["id"] for event in events if "item_id" in event)
    pieces = [event["delta"] for event in events if event.get("output_index") == 2 and "delta" in event]
    assert pieces == ['{"city": ', '"Ber', 'gen"}']


def test_output_goes_back_as_input_with_the_results(agent, ask):
    output = ask(tools=TOOLS).model_dump(warnings=False)["output"]
    results = [
        {"type": "function_call_output", "call_id": output[2]["call_id"], "output": "snow"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "noon"}]},
    ]
    fields = {"input": [*HELLO, *output, *results], "tools": TOOLS}
    first, second = ask(**fields), ask(**fields)
    assert first.output_text == "It is snowing."
    assert 0 < second.usage.input_tokens_details.cached_tokens < second.usage.input_tokens
    calls = '{"name": "weather", "arguments": {"city": "Bergen"}}{"name": "clock__time", "arguments": {"input": "now"}}'
    expected = f"assistant\nHmm, tools.Let me look.{calls}<|end|>\n<|start|>tool\nsnow<|end|>\n<|start|>tool\nnoon"
    assert expected in prompt_of(agent, PATH, fields)


def test_a_call_that_is_cut_off_is_incomplete_and_can_go_back(agent, ask):
    response = ask(tools=TOOLS, max_output_tokens=WITHIN_FIRST_CALL)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [item.status for item in response.output] == ["completed", "completed", "incomplete"]
    assert response.output[-1].arguments == '{"city": "Ber'
    assert "Ber" in prompt_of(agent, PATH, {"input": [*HELLO, response.output[-1].model_dump(warnings=False)]})


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"parallel_tool_calls": False}, ["weather"]),
        ({"tool_choice": {"type": "function", "name": "weather"}}, ["weather"]),
        (
            {
                "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [WEATHER]},
                "parallel_tool_calls": False,
            },
            ["weather"],
        ),
        ({"tool_choice": "none"}, []),
    ],
    ids=str,
)
def test_tool_choice(ask, fields, names):
    calls = [item for item in ask(tools=TOOLS, **fields).output if item.type.endswith("call")]
    assert [call.name for call in calls] == names
    assert all(call.arguments in ('{"city": "Oslo"}', '{"city": "Bergen"}') for call in calls)


def test_reasoning_can_be_turned_off(ask):
    response = ask(reasoning={"effort": "none"})
    assert [item.type for item in response.output] == ["message"]
    assert response.usage.output_tokens_details.reasoning_tokens == 0


def test_structured_output(agent):
    class Sky(pydantic.BaseModel):
        is_clear: bool
        unit: Literal["C", "F"]

    assert isinstance(agent.client.responses.parse(**BODY, text_format=Sky).output_parsed, Sky)
    with agent.client.responses.stream(**BODY, text_format=Sky) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Sky)


def test_what_codex_sends(agent):
    def message(role, text):
        return {"type": "message", "id": "msg_1", "role": role, "content": [{"type": "input_text", "text": text}]}

    body = {
        "instructions": "One.",
        "input": [message("developer", "Two."), message("user", "In /tmp."), message("user", "Hello")],
        "tools": [WEATHER | {"strict": False}, CLOCK, {"type": "web_search", "external_web_access": False}],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "a",
        "client_metadata": {"turn_id": "b"},
    }
    before = agent.metric("clearance:ignored_request_fields_total")
    tools, rest = prompt_of(agent, PATH, body).split("<|start|>", 1)
    assert "search" not in tools
    assert rest == "system\nOne.\nTwo.<|end|>\n<|start|>user\nIn /tmp.\nHello<|end|>\n<|start|>assistant\n"
    assert agent.metric("clearance:ignored_request_fields_total") == before + 1


def user(part):
    return {"input": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": "conv_1"}, "conversation", "stores nothing"),
        ({"store": True}, "store", "stores nothing"),
        ({"background": True}, "background", "stores nothing"),
        ({"prompt": {"id": "a"}}, "prompt", "stores nothing"),
        ({"input": [{"id": "msg_1"}]}, "input[0]", "item_reference"),
        (user({"type": "input_image", "file_id": "a"}), "input[0].content[0].file_id", "stores nothing"),
        (user({"type": "input_file"}), "input[0].content[0]", "'input_file'"),
        (user({"type": "input_image", "image_url": "data:,"}), "input", "input has an image"),
        ({"input": None}, "input", "required"),
        ({"input": []}, "input", "at least 1"),
        ({"input": [{"type": "reasoning"}]}, "input", "at least 1"),
        ({"input": [{"content": "a"}]}, "input[0].role", "required"),
        ({"input": [{"type": "function_call", "name": "f", "arguments": ""}]}, "input[0].call_id", "required"),
        ({"tools": [{"type": "code_interpreter"}]}, "tools[0]", "'code_interpreter'"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools[0].name", "required"),
        ({"tools": [WEATHER, WEATHER]}, "tools", "two have the name 'weather'"),
        ({"tools": TOOLS, "tool_choice": {"type": "web_search"}}, "tool_choice", "web_search"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "g"}}, "tool_choice", "not among the tools"),
        ({"text": {"format": {"type": "json_schema", "schema": {"type": 1}}}}, "text.format", "text.format"),
        ({"include": ["message.output_text.logprobs"]}, "include", "/v1/chat/completions"),
        ({"max_completion_tokens": 5}, "max_completion_tokens", "/v1/chat/completions"),
        ({"top_logprobs": 2}, "top_logprobs", "/v1/chat/completions"),
        ({"truncation": "auto"}, "truncation", "'disabled'"),
        ({"max_output_tokens": 0}, "max_output_tokens", "greater than or equal to 1"),
        ({"input": "x" * 3000}, "input", "maximum context length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(agent, fields, param, cause):
    response = agent.http.post(PATH, json=BODY | fields)
    error = ErrorObject.model_validate(response.json()["error"], strict=True)
    assert (response.status_code, error.type, error.param) == (400, "invalid_request_error", param)
    assert cause in error.message
    assert (error.code == "context_length_exceeded") == ("context" in cause)


def test_no_response_can_be_fetched_again(agent):
    with pytest.raises(openai.NotFoundError, match="stores nothing"):
        agent.client.responses.retrieve(agent.client.responses.create(**BODY).id)
