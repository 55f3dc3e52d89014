"""What both APIs have from the chat path: images, the key, limits, aborts, failures and metrics."""

import base64
import json
import socket

import anthropic
import openai
import pytest
from anthropic.types import ErrorResponse

from clearance_runtime.server.apis.blocks import Blocks
from clearance_runtime.server.apis.turns import Turns, image_part, text_part
from tests.runtime.server.apis.agent import KEY, PNG, anthropic_client, events_of
from tests.runtime.server.apis.test_responses import EVENT
from tests.runtime.server.live import HELLO, MODEL, eventually, live_server
from tests.runtime.text.published import render
from tests.runtime.text.vocabularies import save_byte_tokenizer
from tests.runtime.vision.tiny import data_url, save_vision_model

BODIES = {
    "/v1/messages": {"messages": HELLO, "max_tokens": 900},
    "/v1/responses": {"input": HELLO, "max_output_tokens": 900},
}
TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ '@' if part.type == 'image' else part.text }}{% endfor %}{% endfor %}"
)


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    folder = save_byte_tokenizer(tmp_path_factory.mktemp("seeing"))
    save_vision_model(folder, "qwen3_vl", image_token_id=ord("@") - 33, vocab_size=264)
    with live_server(folder, chat_template=TEMPLATE, api_key=KEY, root_path="/llm") as server:
        yield server


@pytest.mark.parametrize("parallel", [True, False])
def test_the_chat_route_streams_the_same_calls(agent, parallel):
    tools = [{"type": "function", "function": {"name": "weather"}}]
    chunks = agent.chat(tools=tools, parallel_tool_calls=parallel, stream=True)
    calls = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    pieces = [(call.index, call.function.name, call.function.arguments) for call in calls]
    first = [(0, "weather", '{"city": '), (0, None, '"Ber'), (0, None, 'gen"}')]
    assert pieces == first + [(1, "clock__time", '{"input": "now"}')] * parallel


def test_an_image_gives_the_reply_that_chat_gives(seeing):
    client, options = seeing.client.with_options(api_key=KEY), {"model": MODEL, "extra_body": {"temperature": 0}}
    content = [image_part(data_url(PNG)), text_part("What?")]
    chat = client.chat.completions.create(messages=[{"role": "user", "content": content}], max_tokens=8, **options)
    expected = (chat.choices[0].message.content, chat.usage.prompt_tokens)
    assert chat.usage.prompt_tokens == 6 + len("What?")

    content = [{"type": "input_image", "image_url": data_url(PNG)}, {"type": "input_text", "text": "What?"}]
    response = client.responses.create(input=[{"role": "user", "content": content}], max_output_tokens=8, **options)
    assert (response.output_text, response.usage.input_tokens) == expected

    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(PNG).decode()}
    messages = [{"role": "user", "content": [{"type": "image", "source": source}, text_part("What?")]}]
    with anthropic_client(seeing, api_key=KEY) as other:
        message = other.messages.create(messages=messages, max_tokens=8, **options)
        count = other.messages.count_tokens(messages=messages, model=MODEL)
    assert (message.content[0].text, count.input_tokens) == expected


@pytest.mark.parametrize("template", ["qwen3_5_think", "mistral_medium_3_5"])
def test_strict_templates_take_late_instructions_and_images_from_tools(template):
    turns = Turns()
    turns.instruct([text_part("One.")])
    turns.say("user", [text_part("Two.")])
    turns.instruct([text_part("Three.")])
    for call_id in "ab":
        turns.call(call_id, "look", {})
    turns.result("a", [image_part("data:,")])
    turns.result("b", [text_part("Four.")])
    turns.instruct([text_part("Five.")])
    messages = turns.messages()
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "tool", "user"]
    prompt = render(template, messages, None, True).replace("[IMG]", "<|image_pad|>")
    places = [prompt.index(each) for each in ("One.", "Two.", "Three.", "Four.", "Five.", "<|image_pad|>")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("deltas", "expected"),
    [
        ([{"reasoning": "\n"}, {"content": "\n"}, {"content": "a"}], [("text", "\na")]),
        ([{"content": " "}], [("text", " ")]),
        (
            [
                {"content": "\n", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{"}}]},
                {"content": "Done", "tool_calls": [{"function": {"arguments": "}"}}]},
            ],
            [("call", "{}"), ("text", "Done")],
        ),
    ],
)
def test_blocks_keep_their_order_and_white_space_makes_none(deltas, expected):
    blocks = Blocks()
    changes = [change for delta in deltas for change in blocks.feed(delta)] + list(blocks.finish(False))
    assert [(change.block.kind, change.block.text) for change in changes if change.step == "end"] == expected


def test_the_key_in_either_header(seeing):
    for keywords in ({"api_key": KEY}, {"api_key": None, "auth_token": KEY}):
        with anthropic_client(seeing, **keywords) as client:
            assert client.messages.count_tokens(model=MODEL, messages=HELLO).input_tokens == len("Hello")
    for headers in ({}, {"x-api-key": ""}, {"x-api-key": "wrong"}):
        response = seeing.http.post("/llm/v1/messages", json=BODIES["/v1/messages"], headers=headers)
        error = ErrorResponse.model_validate(response.json()).error
        assert (response.status_code, error.type) == (401, "authentication_error")
    with pytest.raises(openai.AuthenticationError) as raised:
        seeing.client.responses.create(model=MODEL, input="Hello")
    assert raised.value.code == "invalid_api_key"


@pytest.mark.parametrize("path", [*BODIES, "/v1/messages/count_tokens"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [(b'{"tools": ' + b"[" * 300, "recursion limit"), (b'{"tools": [' + b"0," * 300_000 + b"0]}", "JSON values")],
    ids=["deep", "wide"],
)
def test_the_limits_on_a_body_hold_and_refusals_are_counted(live, path, body, cause):
    response = live.http.post(path, content=body)
    assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")
    assert cause in response.json()["error"]["message"]
    assert live.metric("http_requests_total", handler=path, status="4xx") > 0


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_is_aborted(live, path, stream):
    before = live.metric("vllm:request_success_total", finished_reason="abort")
    body = json.dumps(BODIES[path] | {"stream": stream, "ignore_eos": True})
    with live.paused() as held:
        with socket.create_connection(("127.0.0.1", live.port)) as connection:
            connection.sendall(f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            eventually(held.is_set)
        eventually(lambda: live.load() == 0)
    eventually(lambda: live.metric("vllm:request_success_total", finished_reason="abort") == before + 1)


def test_a_failure_within_a_stream_is_its_last_event(live, monkeypatch):
    feed = Blocks.feed

    def failing(blocks, delta):
        if blocks.all:
            raise ArithmeticError("no luck")
        return feed(blocks, delta)

    monkeypatch.setattr(Blocks, "feed", failing)
    forced = {"guided_choice": ["some words"]}
    with anthropic_client(live) as client:
        with pytest.raises(anthropic.APIStatusError, match="no luck"):
            list(client.messages.create(model=MODEL, **BODIES["/v1/messages"], stream=True, extra_body=forced))
        with pytest.raises(openai.APIError, match="no luck"):
            list(live.client.responses.create(model=MODEL, input="Hello", stream=True, extra_body=forced))
        events = events_of(live.http.post("/v1/responses", json={"input": "Hello", "stream": True} | forced))
    *_, error, failed = (EVENT.validate_python(event, strict=True) for event in events)
    assert (error.type, failed.response.status, failed.response.output_text) == ("error", "failed", "s")
