"""Bodies as common clients send them to vLLM."""

import logging

import pytest

from tests.runtime.server.live import HELLO, MODEL

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
USAGE = {"stream": True, "stream_options": {"include_usage": True}}
CACHED = {"cache_control": {"type": "ephemeral"}}
TOOL = {"type": "function", "function": {"name": "f", "strict": True}, **CACHED}
PENALTIES = {"temperature": 0.7, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "n": 1}

BODIES = {
    "vllm-bench": (COMPLETIONS, {"repetition_penalty": 1.0, "logprobs": None, "ignore_eos": True, **USAGE}),
    "vllm-bench-chat": (CHAT, {"max_completion_tokens": 2, **USAGE}),
    "langchain": (COMPLETIONS, {"prompt": ["Hi"], "logit_bias": {}, "seed": None, "best_of": 1, **PENALTIES}),
    "langchain-chat": (CHAT, {"stream": False, "stop": [], "tools": [], **PENALTIES}),
    "litellm": (CHAT, {"tools": [TOOL], "tool_choice": "none", "metadata": {"a": 1}, "user": "u", "extra_body": {}}),
    "litellm-parts": (CHAT, {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi", **CACHED}]}]}),
    "open-webui": (CHAT, {"chat_id": "c", "session_id": "s", "num_ctx": 2048, "repeat_penalty": 1.1, "stream": True}),
    "lm-eval": (COMPLETIONS, {"prompt": [[1, 2, 3]], "temperature": 0, "logprobs": 1, "echo": True, "seed": 1234}),
    "lm-eval-chat": (CHAT, {"messages": [HELLO[0] | {"type": "text"}], "stop": ["Q:"], "do_sample": False}),
    "openai": (CHAT, {"stream": True, "stream_options": {"include_obfuscation": True}, "store": False}),
    "best-of-all": (COMPLETIONS, {"n": 2, "best_of": 2}),
    "vllm-classes": (CHAT, {"structured_outputs": {"choice": ["a"], "regex": None, "disable_any_whitespace": False}}),
    "older-vllm": (CHAT, {"guided_decoding_backend": "outlines", "use_beam_search": False, "early_stopping": False}),
}


@pytest.mark.parametrize("client", BODIES)
def test_it_is_served(live, client):
    path, body = BODIES[client]
    usual = {"model": MODEL, "max_tokens": 2} | ({"messages": HELLO} if path == CHAT else {"prompt": "Hi"})
    response = live.http.post(path, json=usual | body)
    assert response.status_code == 200, response.text
    assert '"finish_reason":"' in response.text


def test_an_unknown_field_is_counted_and_logged_once_without_its_value(live, caplog):
    before = live.metric("clearance:ignored_request_fields_total")
    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            live.complete(extra={"favourite\ncolour": "private", "user": "u"}, max_tokens=1)
    assert live.metric("clearance:ignored_request_fields_total") == before + 2
    warnings = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert warnings == [r"a request has the field 'favourite\ncolour', which is unknown or unsupported, and is ignored"]


def test_the_number_of_unknown_fields_is_bounded(live):
    response = live.http.post(COMPLETIONS, json={"prompt": "Hi"} | {f"x{index}": 1 for index in range(65)})
    assert response.json()["error"]["message"] == "the body has more than 64 unknown fields"


def test_max_completion_tokens_counts_in_completions_too(live):
    assert live.complete(extra={"max_completion_tokens": 3, "ignore_eos": True}).usage.completion_tokens == 3


def test_the_reply_carries_a_gateways_request_id(live):
    assert live.chat(max_tokens=1, extra_headers={"X-Request-Id": "abc"}).id == "chatcmpl-abc"
