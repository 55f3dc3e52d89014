"""/v1/messages, through the `anthropic` client."""

import itertools
from typing import Literal

import anthropic
import pydantic
import pytest
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent

from tests.runtime.server.apis.agent import ASKING, CITY, WITHIN_FIRST_CALL, anthropic_client, events_of, prompt_of
from tests.runtime.server.live import HELLO, MODEL

PATH = "/v1/messages"
TOOLS = [{"name": "weather", "input_schema": CITY}, {"name": "clock__time", "input_schema": {"type": "object"}}]
BODY = {"model": MODEL, "max_tokens": 100, "messages": HELLO}
EVENT = pydantic.TypeAdapter(RawMessageStreamEvent)


@pytest.fixture(scope="module")
def client(agent):
    with anthropic_client(agent) as opened:
        yield opened


@pytest.fixture(params=["whole", "streamed"])
def ask(request, client):
    def whole(**arguments):
        return Message.model_validate(client.messages.with_raw_response.create(**BODY | arguments).json(), strict=True)

    def streamed(**arguments):
        with client.messages.stream(**BODY | arguments) as stream:
            return stream.get_final_message()

    return whole if request.param == "whole" else streamed


def blocks_of(message):
    fields = {"thinking": ["thinking"], "text": ["text"], "tool_use": ["name", "input"]}
    return [tuple(getattr(block, field) for field in fields[block.type]) for block in message.content]


def test_a_thought_some_text_and_two_calls(ask):
    message = ask(tools=TOOLS)
    calls = [("weather", {"city": "Bergen"}), ("clock__time", {"input": "now"})]
    assert blocks_of(message) == [("Hmm, tools.",), ("Let me look.",), *calls]
    assert (message.stop_reason, message.usage.output_tokens) == ("tool_use", len(ASKING) - 1)
    assert message.usage.output_tokens_details.thinking_tokens == 4
    assert all(len(block.id) == 9 and block.id.isalnum() for block in message.content[2:])


def test_the_events(agent):
    events = events_of(agent.http.post(PATH, json=BODY | {"tools": TOOLS, "stream": True}))
    for event in events:
        EVENT.validate_python(event, strict=True)
    steps = [step for step, _ in itertools.groupby((event["type"], event.get("index")) for event in events)]
    blocks = [(f"content_block_{step}", index) for index in range(4) for step in ("start", "delta", "stop")]
    assert steps == [("message_start", None), *blocks, ("message_delta", None), ("message_stop", None)]
    pieces = [event["delta"]["partial_json"] for event in events if event.get("index") == 2 and "delta" in event]
    assert pieces == ['{"city": ', '"Ber', 'gen"}']


@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_results_go_back_with_the_thought(agent, ask, display):
    first = ask(tools=TOOLS, thinking={"type": "adaptive", "display": display})
    assert bool(first.content[0].thinking) == (display == "summarized")
    results = [
        {"type": "tool_result", "tool_use_id": first.content[2].id, "content": [{"type": "text", "text": "snow"}]},
        {"type": "tool_result", "tool_use_id": first.content[3].id, "content": "no clock", "is_error": True},
    ]
    said = {"role": "assistant", "content": first.model_dump(warnings=False)["content"]}
    messages = [*HELLO, said, {"role": "user", "content": results}]
    second = ask(tools=TOOLS, messages=messages)
    assert (blocks_of(second), second.stop_reason) == ([("It is snowing.",)], "end_turn")
    prompt = prompt_of(agent, PATH, BODY | {"messages": messages})
    assert 'assistant\nHmm, tools.Let me look.{"name": "weather", "arguments": {"city": "Bergen"}}' in prompt
    assert "tool\nsnow<|end|>\n<|start|>tool\nError:\nno clock<|end|>" in prompt


def test_the_clients_own_tool_loop(client):
    cities = []

    @anthropic.beta_tool
    def weather(city: str) -> str:
        cities.append(city)
        return "snow"

    choice = {"type": "auto", "disable_parallel_tool_use": True}
    final = client.beta.messages.tool_runner(**BODY, tools=[weather], tool_choice=choice).until_done()
    assert (cities, final.content[0].text) == (["Bergen"], "It is snowing.")


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ({"type": "auto", "disable_parallel_tool_use": True}, ["weather"]),
        ({"type": "tool", "name": "weather"}, ["weather"]),
        ({"type": "any", "disable_parallel_tool_use": True}, ["weather"]),
        ({"type": "none"}, []),
    ],
    ids=str,
)
def test_tool_choice(ask, choice, names):
    message = ask(tools=TOOLS[:1], tool_choice=choice, extra_body={"seed": 0})
    calls = [block for block in message.content if block.type == "tool_use"]
    assert ([call.name for call in calls], message.stop_reason) == (names, "tool_use" if names else "end_turn")
    assert all(call.input in ({"city": "Oslo"}, {"city": "Bergen"}) for call in calls)


def test_stop_reasons(ask):
    stopped = ask(stop_sequences=["ook"], thinking={"type": "disabled"})
    assert (blocks_of(stopped), stopped.stop_reason, stopped.stop_sequence) == ([("Let me l",)], "stop_sequence", "ook")
    cut = ask(max_tokens=2)
    assert (blocks_of(cut), cut.stop_reason) == ([("Hmm, ",)], "max_tokens")
    assert cut.usage.output_tokens_details.thinking_tokens == 2
    full = ask(max_tokens=32000, system="x" * 2008)
    assert (full.stop_reason, full.usage.output_tokens) == ("model_context_window_exceeded", 6)


def test_a_call_that_is_cut_off_is_text_in_a_whole_reply(client):
    message = client.messages.create(**BODY | {"max_tokens": WITHIN_FIRST_CALL}, tools=TOOLS)
    assert (message.content[-1].text, message.stop_reason) == ('weather({"city": "Ber', "max_tokens")


def test_counted_tokens_are_those_of_the_usage(client, ask, request):
    fields = {"messages": HELLO, "system": f"{request.node.name:.>80}", "tools": TOOLS}
    count = client.messages.count_tokens(model=MODEL, **fields).input_tokens
    first, second = (ask(**fields).usage for _ in range(2))
    assert second.cache_read_input_tokens > first.cache_read_input_tokens
    assert [usage.input_tokens + usage.cache_read_input_tokens for usage in (first, second)] == [count] * 2


def test_a_last_message_from_the_assistant_is_continued(live):
    messages = [*HELLO, {"role": "assistant", "content": "Let me "}]
    assert prompt_of(live, PATH, BODY | {"messages": messages, "max_tokens": 1}).endswith("assistant\nLet me ")


def test_structured_output(client):
    class Sky(pydantic.BaseModel, extra="forbid"):
        is_clear: bool
        unit: Literal["C", "F"]

    schema = {"type": "json_schema", "schema": Sky.model_json_schema()}
    message = client.messages.create(**BODY, output_config={"format": schema})
    assert message.content[0].thinking == "Hmm, tools."
    Sky.model_validate_json(message.content[1].text, strict=True)


def test_what_claude_code_sends(agent):
    def text(words):
        return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}

    def tool(name, **fields):
        return {"name": name, "input_schema": {"type": "object"}, **fields}

    search = {"type": "tool_use", "id": "a", "name": "Search", "input": {}}
    found = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "Found"}]}
    added = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "Added"}}
    body = {
        "system": [text("x-anthropic-billing-header: cc_version=1"), text("Be brief.")],
        "messages": [
            *HELLO,
            {"role": "system", "content": [text("In /tmp.")]},
            {"role": "system", "content": "Only for now.", "clear_at": "next_user_message"},
            {"role": "assistant", "content": [search]},
            {"role": "user", "content": [found]},
            {"role": "system", "content": [text("Hurry."), added]},
        ],
        "tools": [tool("Search"), *(tool(name, defer_loading=True) for name in ("Found", "Added", "Hidden"))],
        "metadata": {"user_id": "{}"},
        "max_tokens": 32000,
        "thinking": {"type": "adaptive", "display": "omitted"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "high"},
    }
    before = agent.metric("clearance:ignored_request_fields_total")
    tools, rest = prompt_of(agent, f"{PATH}?beta=true", body).split("<|start|>", 1)
    assert [name for name in ("Search", "Found", "Added", "Hidden") if name in tools] == ["Search", "Found", "Added"]
    assert rest.startswith("system\nBe brief.<|end|>\n<|start|>user\nHello\nIn /tmp.<|end|>")
    assert "tool\nThe tool Found is available.\nHurry.<|end|>" in rest
    assert agent.metric("clearance:ignored_request_fields_total") == before
    agent.http.post(PATH, json=body | {"thinking": {"type": "enabled", "budget_tokens": 31999}}).raise_for_status()
    assert agent.metric("clearance:ignored_request_fields_total") == before + 1


def user(block):
    return {"messages": [{"role": "user", "content": [block]}]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"max_tokens": None}, "max_tokens: Field required"),
        ({"messages": []}, "messages: List should have at least 1"),
        ({"messages": [{"role": "assistant", "content": [{"type": "thinking"}]}]}, "messages: List should have at"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0]: Input tag 'tool'"),
        (user({"type": "text"}), "messages[0].content[0].text: Field required"),
        (user({"type": "text", "text": 1}), "messages[0].content[0].text: Input should be a valid string"),
        (user({"type": "container_upload"}), "messages[0].content[0]: the type 'container_upload'"),
        (user({"type": "document", "source": {"type": "base64", "data": ""}}), "content[0].source.type"),
        (user({"type": "image", "source": {"type": "file", "file_id": "a"}}), "content[0].source: the type 'file'"),
        (user({"type": "image", "source": {"type": "url", "url": "data:,"}}), "served for text only"),
        ({"tools": [{"type": "web_search_20250305", "name": "a"}]}, "tools[0]: the type 'web_search_20250305'"),
        ({"tools": [{"name": "a"}]}, "tools[0].input_schema: Field required"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool"}}, "tool_choice.name is required"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "b"}}, "'b', which is not among the tools"),
        ({"stop_sequences": ["a"] * 65}, "stop_sequences"),
        ({"stop_sequences": ["a"], "stop": "b"}, "stop and stop_sequences cannot be used together"),
        ({"output_config": {"format": {"type": "json_schema", "schema": {"type": 1}}}}, "output_config.format"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, "context_management.edits[0].type"),
        ({"mcp_servers": [{}]}, "mcp_servers: this parameter is not supported"),
        ({"n": 2}, "n: Input should be 1"),
        ({"max_completion_tokens": 5}, "max_completion_tokens: only /v1/chat/completions"),
        ({"temperature": -1}, "temperature"),
        ({"stop_sequence": ["a"]}, "did you mean stop_sequences?"),
        ({"system": "x" * 3000}, "prompt is too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(agent, fields, cause):
    response = agent.http.post(PATH, json=BODY | fields)
    error = ErrorResponse.model_validate(response.json(), strict=True).error
    assert (response.status_code, error.type) == (400, "invalid_request_error")
    assert cause in error.message


def test_an_unknown_model(client):
    with pytest.raises(anthropic.NotFoundError, match="this server has tiny") as raised:
        client.messages.count_tokens(model="other", messages=HELLO)
    assert raised.value.body["error"]["type"] == "not_found_error"
