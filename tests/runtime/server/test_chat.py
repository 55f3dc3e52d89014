"""Chat, through a model whose weights spell out one reply: a thought, some words and two tool calls."""

import json
import re
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.runtime.server.live import HELLO, MODEL, live_server
from tests.runtime.server.scripted import save_scripted
from tests.runtime.text.vocabularies import save_byte_tokenizer

ANSWER = ["Let me look.", "<tool_", 'call>{"name": "weather", "arguments": {"city": ', '"Tromsø"}}</tool', "_call>\n"]
ANSWER += ['<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>']
SCRIPT = ["\n", "<think>", "Hmm, ", "tools.", "</think>", *ANSWER, "<|end|>"]

CITY = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/city"}},
    "required": ["city"],
    "additionalProperties": False,
    "$defs": {"city": {"enum": ["Oslo", "Tromsø"]}},
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY}},
    {"type": "function", "function": {"name": "time"}},
]
CALLS = [("weather", {"city": "Tromsø"}), ("time", {})]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    folder = save_byte_tokenizer(tmp_path_factory.mktemp("scripted"), ["Hmm, ", "tools.", *ANSWER])
    save_scripted(folder, SCRIPT)
    parsers = {"enable_auto_tool_choice": True, "tool_call_parser": "hermes", "reasoning_parser": "qwen3"}
    with live_server(folder, speculative_config={"method": "ngram", "num_speculative_tokens": 2}, **parsers) as server:
        yield server


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    """The first choice, from one response or as the openai client puts it together from a stream."""

    def whole(server, extra=None, **arguments):
        return server.chat(extra=extra, **arguments).choices[0]

    def streamed(server, extra=None, **arguments):
        state = ChatCompletionStreamState()
        for chunk in server.chat(extra=extra, stream=True, **arguments):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot.choices[0]

    return whole if request.param == "whole" else streamed


def calls_of(choice):
    return [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or ()]


def prompt_of(server, messages, **arguments):
    tokens = server.chat(messages, {"return_token_ids": True}, max_tokens=1, **arguments).prompt_token_ids
    return server.http.post("/detokenize", json={"tokens": tokens}).json()["prompt"]


def test_reasoning_is_kept_apart_from_the_answer(scripted, ask):
    choice = ask(scripted)
    assert choice.message.reasoning_content == choice.message.reasoning == "Hmm, tools."
    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", "".join(ANSWER), "stop")


@pytest.mark.parametrize(
    "extra",
    [{"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}, {"include_reasoning": False}],
)
def test_reasoning_can_be_turned_off_or_left_out(scripted, ask, extra):
    message = ask(scripted, extra).message
    assert message.content == "".join(ANSWER)
    assert not message.model_extra.get("reasoning")


def test_hermes_tool_calls(scripted, ask):
    choice = ask(scripted, tools=TOOLS)
    assert (choice.message.content, calls_of(choice), choice.finish_reason) == ("Let me look.", CALLS, "tool_calls")
    assert len({call.id for call in choice.message.tool_calls}) == 2


def test_parallel_calls_can_be_forbidden(scripted, ask):
    assert calls_of(ask(scripted, tools=TOOLS, parallel_tool_calls=False)) == CALLS[:1]


def test_tool_choice_none_parses_nothing(scripted, ask):
    choice = ask(scripted, tools=TOOLS, tool_choice="none")
    assert (choice.message.content, calls_of(choice)) == ("".join(ANSWER), [])


def test_a_streamed_call_that_was_cut_off_can_be_sent_back(scripted):
    state = ChatCompletionStreamState()
    for chunk in scripted.chat(tools=TOOLS, max_completion_tokens=7, stream=True):
        state.handle_chunk(chunk)
    [choice] = state.current_completion_snapshot.choices
    [call] = choice.message.tool_calls
    assert (call.function.name, call.function.arguments, choice.finish_reason) == ("weather", '{"city": ', "length")
    result = {"role": "tool", "tool_call_id": call.id, "content": "cut off"}
    prompt = prompt_of(scripted, [*HELLO, choice.message, result], tools=TOOLS)
    assert r'"arguments": {"malformed_arguments": "{\"city\": "}' in prompt


def test_in_a_whole_reply_a_call_cut_off_by_max_tokens_stays_content(scripted):
    [choice] = scripted.chat(tools=TOOLS, max_completion_tokens=7).choices
    assert (choice.message.content, calls_of(choice), choice.finish_reason) == ("".join(ANSWER[:3]), [], "length")


def test_a_named_tool_is_called_after_the_reasoning(scripted, ask):
    choice = ask(scripted, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "weather"}})
    [(name, arguments)] = calls_of(choice)
    jsonschema.validate(arguments, CITY)
    assert (name, choice.message.reasoning, choice.finish_reason) == ("weather", "Hmm, tools.", "stop")


def test_required_forces_valid_calls_from_a_model_that_knows_no_tools(live, ask):
    valid = [("weather", {"city": "Oslo"}), *CALLS]
    choices = [ask(live, tools=TOOLS, tool_choice="required", seed=seed, temperature=20) for seed in range(8)]
    assert all(choice.finish_reason == "tool_calls" and not choice.message.content for choice in choices)
    assert all(call in valid for choice in choices for call in calls_of(choice))
    assert max(len(calls_of(choice)) for choice in choices) > 1


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "f"}}], ids=str)
@pytest.mark.parametrize("parameters", [{}, {"type": "object"}, {"properties": {"on": {"type": "boolean"}}}], ids=str)
def test_a_forced_call_has_only_the_listed_arguments(live, choice, parameters):
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters}}]
    reply = live.chat(tools=tools, tool_choice=choice, parallel_tool_calls=False, n=6, seed=0, temperature=20)
    calls = [call for each in reply.choices for call in calls_of(each)]
    assert len(calls) == 6
    assert {name for _, arguments in calls for name in arguments} == set(parameters.get("properties", ()))


def test_pythonic_tool_calls(folder, ask):
    forced = {"structured_outputs": {"choice": ['[weather(city="Tromsø"), time()]']}}
    with live_server(folder, enable_auto_tool_choice=True, tool_call_parser="pythonic") as server:
        choice = ask(server, forced, tools=TOOLS)
    assert (calls_of(choice), choice.finish_reason) == (CALLS, "tool_calls")
    assert not choice.message.content


def test_a_reply_with_calls_can_be_sent_back_with_their_results(scripted):
    message = scripted.chat(tools=TOOLS).choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "snow"}
    prompt = prompt_of(scripted, [*HELLO, message, result], tools=TOOLS)
    assert prompt.startswith('Tools: [{"type": "function", "function": {"name": "weather"')
    assert '"arguments": {"city": "Tromsø"}' in prompt
    assert prompt.endswith("<|start|>tool\nsnow<|end|>\n<|start|>assistant\n")


def test_content_as_a_list_of_parts(live):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    assert (
        prompt_of(live, [{"role": "user", "content": parts}]) == "<|start|>user\none\ntwo<|end|>\n<|start|>assistant\n"
    )


def test_max_completion_tokens_and_usage_in_a_stream(live):
    options = {"max_completion_tokens": 5, "n": 2, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = live.chat(extra={"ignore_eos": True}, **options)
    prompt_tokens = live.http.post("/tokenize", json={"messages": HELLO}).json()["count"]
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (prompt_tokens, 10)
    assert [chunk.choices[0].index for chunk in chunks if chunk.choices[0].delta.role == "assistant"] == [0, 1]


def test_continuous_usage_counts_a_token_in_the_chunk_that_has_it(live):
    options = {"include_usage": True, "continuous_usage_stats": True}
    chunks = live.chat(extra={"ignore_eos": True}, max_tokens=3, stream=True, stream_options=options)
    assert [chunk.usage.completion_tokens for chunk in chunks] == [0, 1, 2, 3, 3]


def test_with_no_max_tokens_a_reply_may_fill_the_context(live):
    reply = live.chat([{"role": "user", "content": "x" * 960}], {"ignore_eos": True})
    assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (1024, "length")


def test_logprobs_carry_the_bytes_of_partial_characters(live, ask):
    entries = ask(live, {"guided_choice": ["é🙂"]}, logprobs=True, top_logprobs=2).logprobs.content
    assert bytes(byte for entry in entries for byte in entry.bytes).decode() == "é🙂<|end|>"
    assert all(len(entry.top_logprobs) == 2 and entry.logprob <= entry.top_logprobs[0].logprob for entry in entries)


class Forecast(pydantic.BaseModel):
    sky: Literal["clear", "cloudy"]
    degrees: int = pydantic.Field(ge=-40, le=50)
    windy: bool


@pytest.mark.parametrize("server", ["live", "scripted"])
def test_a_json_schema_is_kept_by_every_choice(request, server):
    client = request.getfixturevalue(server).client
    reply = client.chat.completions.parse(model=MODEL, messages=HELLO, response_format=Forecast, n=6, seed=0)
    assert all(isinstance(choice.message.parsed, Forecast) for choice in reply.choices)
    assert len({choice.message.content for choice in reply.choices}) > 1


def test_json_object_mode(live):
    closing = {str(ord(char) - 33): 6 for char in '"}'}
    reply = live.chat(response_format={"type": "json_object"}, logit_bias=closing, seed=0, n=3)
    assert all(isinstance(json.loads(choice.message.content), dict) for choice in reply.choices)


@pytest.mark.parametrize(
    "outputs",
    [
        {"regex": r"(ab){2}\d"},
        {"choice": ["abab1", "abab2"]},
        {"grammar": 'start: "ab" "ab" /[0-9]/'},
        {"grammar": 'root ::= "ab" "ab" [0-9]'},
    ],
    ids=str,
)
def test_other_kinds_of_structured_output(live, outputs):
    assert re.fullmatch(r"abab\d", live.chat(extra={"structured_outputs": outputs}, seed=0).choices[0].message.content)


@pytest.mark.parametrize(
    "fields",
    [
        {"grammar": 'root ::= "{\\"a\\": 1}"'},
        {"json_schema": {"const": {"a": 1}}, "grammar": ""},
        {"json_schema": {"const": {"a": 1}}, "guided_json": {"const": {"a": 1}}},
        {"json_schema": {"const": {"a": 1}}, "response_format": {"type": "json_object"}},
        {"response_format": {"type": "json_object", "schema": {"const": {"a": 1}}}},
    ],
    ids=str,
)
def test_the_fields_of_llama_cpp(live, fields):
    assert (
        live.chat(extra=fields).choices[0].message.content == live.complete(extra=fields).choices[0].text == '{"a": 1}'
    )


def test_what_a_schema_does_not_enforce_is_named_logged_and_counted(live, caplog):
    class Tags(pydantic.BaseModel):
        tags: set[int]

    before = live.metric("clearance:unenforced_schemas_total")
    extra = {"guided_json": Tags.model_json_schema()}
    first, *_ = live.chat(extra=extra, max_tokens=2, stream=True)
    names = ["#/properties/tags/uniqueItems"]
    assert live.chat(extra=extra, max_tokens=2).unenforced_keywords == first.unenforced_keywords == names
    assert "unenforced_keywords" not in live.chat(extra={"guided_regex": "a"}).model_extra
    assert live.metric("clearance:unenforced_schemas_total") == before + 2
    assert caplog.text.count(names[0]) == 1


def test_flags_that_shape_prompts_and_replies(folder, tmp_path):
    options = {
        "tokenizer": str(save_byte_tokenizer(tmp_path, ["Hello"])),
        "chat_template": "{{ mark }}{{ messages[0].content }}",
        "default_chat_template_kwargs": {"mark": "a"},
        "response_role": "model",
        "enable_force_include_usage": True,
        "enable_auto_tool_choice": True,
        "tool_call_parser": "hermes",
    }
    with live_server(folder, **options) as server:
        first, *_, last = server.chat(extra={"return_token_ids": True}, max_tokens=1, stream=True)
        assert (first.prompt_token_ids, first.choices[0].delta.role, last.usage.total_tokens) == ([64, 260], "model", 3)
        assert server.chat(extra={"chat_template_kwargs": {"mark": "abc"}}, max_tokens=1).usage.prompt_tokens == 4
        with pytest.raises(openai.BadRequestError, match="never shows tools"):
            server.chat(tools=TOOLS)
