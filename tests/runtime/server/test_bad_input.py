import json
import socket

import openai
import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from clearance_runtime.server import gate
from tests.runtime.pooling import tiny as pooled
from tests.runtime.server.live import HELLO, MODEL, live_server
from tests.runtime.text.vocabularies import END

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
POOLED = {
    "/v1/embeddings": {"input": "Hi"},
    **{path: {"queries": "Hi", "documents": "Ho"} for path in ("/score", "/v1/score")},
    **{path: {"query": "Hi", "documents": ["Ho"]} for path in ("/rerank", "/v1/rerank", "/v2/rerank")},
}
VALID = {**POOLED, COMPLETIONS: {"prompt": "Hi", "max_tokens": 2}, CHAT: {"messages": HELLO, "max_tokens": 2}}
VALID |= {"/v1/messages": VALID[CHAT], "/v1/messages/count_tokens": VALID[CHAT], "/v1/responses": {"input": "Hi"}}
TOOL = {"type": "function", "function": {"name": "f"}}
NAN = float("nan")


def schema_format(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}}


def said(content, **fields):
    return {"messages": [{"role": "user", "content": content, **fields}]}


REFERENCE_CHAIN = {"$ref": "#/$defs/0", "$defs": {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(6000)}}
RULE_CHAIN = "start: A0\n" + "".join(f"A{i}: A{i + 1}\n" for i in range(15000)) + 'A15000: "x"'

REFUSED = [
    (COMPLETIONS, {"prompt": "x" * 1024}, "prompt"),
    (COMPLETIONS, {"prompt": "x" * 2_000_000}, "prompt"),
    (COMPLETIONS, {"prompt": "x" * 1000, "max_tokens": 25}, "max_tokens"),
    (COMPLETIONS, {"prompt": ""}, "prompt"),
    (COMPLETIONS, {"prompt": []}, "prompt"),
    (COMPLETIONS, {"prompt": None}, "prompt"),
    (COMPLETIONS, {"prompt": [264]}, "prompt"),
    (COMPLETIONS, {"prompt": [[1], [-1]]}, "prompt"),
    (COMPLETIONS, {"prompt": [10**30]}, "prompt"),
    (COMPLETIONS, {"prompt": [1, "a"]}, "prompt[1]"),
    (COMPLETIONS, {"prompt": ["a"] * 9, "n": 128}, "n"),
    (COMPLETIONS, {"temperature": NAN}, "temperature"),
    (COMPLETIONS, {"temperature": -1}, "temperature"),
    (COMPLETIONS, {"top_p": 0}, "top_p"),
    (COMPLETIONS, {"repetition_penalty": 1e-300}, "repetition_penalty"),
    (COMPLETIONS, {"logit_bias": {"5": NAN}}, "logit_bias.5"),
    (COMPLETIONS, {"logit_bias": {"264": 1}}, "logit_bias"),
    (COMPLETIONS, {"logit_bias": {f"x{i}": "y" for i in range(4097)}}, "logit_bias"),
    (COMPLETIONS, {"metadata": [{}] * 2**17 + [0]}, "metadata"),
    (COMPLETIONS, {"prompt": [[]] * 2**18}, "prompt"),
    (COMPLETIONS, {"response_format": {f"x{i}": 1 for i in range(257)}}, "response_format"),
    (COMPLETIONS, {"grammar": "root ::= missing"}, "grammar"),
    (COMPLETIONS, {"grammar": 'root ::= "a"', "json_schema": {}}, "json_schema"),
    (COMPLETIONS, {"grammar": 'root ::= "a"', "grammar_lazy": True}, "grammar_lazy"),
    (CHAT, {"documents": [{f"x{i}": 1 for i in range(257)}]}, "documents[0]"),
    (CHAT, said("", role="x" * 1025), "messages[0].role"),
    (CHAT, said("", tool_calls=[{"function": {"arguments": str([0] * 2**17)}}] * 3), "messages[0].tool_calls"),
    (
        CHAT,
        said("", tool_calls=[{"function": {"name": "f", "arguments": text}} for text in ('{"', str([0] * 2**18))]),
        "messages[0].tool_calls",
    ),
    (COMPLETIONS, {"stop_token_ids": [-1]}, "stop_token_ids"),
    (COMPLETIONS, {"stop": [""]}, "stop"),
    (COMPLETIONS, {"n": 0}, "n"),
    (COMPLETIONS, {"seed": 2**64}, "seed"),
    (COMPLETIONS, {"max_tokens": 0}, "max_tokens"),
    (COMPLETIONS, {"min_tokens": 3}, "min_tokens"),
    (COMPLETIONS, {"min_tokens": 1, "allowed_token_ids": [END]}, "min_tokens"),
    (COMPLETIONS, {"logprobs": 21}, "logprobs"),
    (COMPLETIONS, {"prompt_logprobs": 21}, "prompt_logprobs"),
    (COMPLETIONS, {"truncate_prompt_tokens": 0}, "truncate_prompt_tokens"),
    (COMPLETIONS, {"truncate_prompt_tokens": 1025}, "truncate_prompt_tokens"),
    (CHAT, {"functions": [TOOL["function"]]}, "functions"),
    (CHAT, {"echo": True}, "echo"),
    (CHAT, {"tools": [TOOL], "tool_choice": "required", "guided_regex": "a"}, "guided_regex"),
    (COMPLETIONS, {"stream_options": {"include_usage": True}}, "stream_options"),
    (COMPLETIONS, {"best_of": 2}, "best_of"),
    (COMPLETIONS, {"suffix": "x"}, "suffix"),
    (COMPLETIONS, {"use_beam_search": True}, "use_beam_search"),
    (COMPLETIONS, {"prompt_logprobs": 0, "stream": True}, "prompt_logprobs"),
    (COMPLETIONS, {"temprature": 0}, "temprature"),
    (COMPLETIONS, {"guided_regex": "("}, "guided_regex"),
    (COMPLETIONS, {"guided_regex": "a", "guided_choice": ["a"]}, "guided_regex"),
    (COMPLETIONS, {"guided_regex": "a", "ignore_eos": True}, "ignore_eos"),
    (COMPLETIONS, {"guided_regex": "(" * 5000 + ")" * 5000}, "guided_regex"),
    (COMPLETIONS, {"guided_grammar": "root ::= " + "(" * 5000}, "guided_grammar"),
    (COMPLETIONS, {"guided_grammar": RULE_CHAIN}, "guided_grammar"),  # these two overflow llguidance's stack
    (COMPLETIONS, {"guided_json": REFERENCE_CHAIN}, "guided_json"),
    (COMPLETIONS, {"guided_regex": "a?" * 100_000}, "guided_regex"),  # and this one takes it minutes
    (COMPLETIONS, {"prompt": ["a"] * 8, "n": 128, "logprobs": 20, "max_tokens": 1000}, "logprobs"),
    (COMPLETIONS, {"guided_json": "{"}, "guided_json"),
    (COMPLETIONS, {"structured_outputs": {}}, "structured_outputs"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": [{"content": "x"}]}, "messages[0].role"),
    (CHAT, said(5), "messages[0].content"),
    (CHAT, said("x" * 1024), "messages"),
    (CHAT, said([{"type": "text"}]), "messages[0].content[0]"),
    (CHAT, said([{"type": "input_audio"}]), "messages[0].content[0]"),
    (CHAT, said([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]), "messages"),
    (CHAT, said("", tool_calls=[{"function": {"name": "f", "arguments": "a=1"}}]), "messages[0].tool_calls"),
    (CHAT, {"max_completion_tokens": 1024}, "max_completion_tokens"),
    (CHAT, {"top_logprobs": 1}, "top_logprobs"),
    (CHAT, {"chat_template": "{{ 1 }}"}, "chat_template"),
    (CHAT, {"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
    (CHAT, {"tools": [TOOL]}, "tool_choice"),
    (CHAT, {"documents": [{"text": "x"}]}, "documents"),
    (CHAT, {"tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tools": [TOOL], "tool_choice": {"function": {"name": "g"}}}, "tool_choice"),
    (CHAT, {"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
    (CHAT, schema_format({"type": "nothing"}), "response_format"),
    (CHAT, schema_format({"$ref": "#/$defs/missing"}), "response_format"),
    (CHAT, schema_format({"type": "integer", "minimum": 2, "maximum": 1}), "response_format"),
    (CHAT, schema_format({"type": "number", "minimum": NAN}), "response_format"),
    (CHAT, schema_format({"const": "x" * 300_000}), "response_format"),
]


@pytest.mark.parametrize(("path", "change", "param"), REFUSED, ids=lambda value: str(value)[:50])
def test_a_bad_request_gets_a_400_that_names_its_field(live, path, change, param):
    response = live.http.post(path, content=json.dumps(VALID[path] | change))
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["param"]) == (400, 400, param), error
    assert param in error["message"]
    assert len(error["message"]) < 600


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b'{"prompt": "\\ud800"}', b'{"a":' * 100_000], ids=len)
def test_a_body_that_is_no_json_object_gets_a_400(live, body):
    response = live.http.post(COMPLETIONS, content=body)
    assert response.status_code == 400
    assert "JSON" in response.json()["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_saved_on_windows_is_read(live, encoding):
    assert live.http.post("/tokenize", content='{"prompt": "é"}'.encode(encoding)).json()["count"] == 2


def test_nulls_and_values_that_change_nothing_are_accepted(live):
    idle = {"user": "u", "best_of": 1, "use_beam_search": False, "stop": None, "n": None, "prompt_logprobs": None}
    for path in sorted(VALID.keys() - POOLED.keys()):
        assert live.http.post(path, json=VALID[path] | idle | {"echo": False}).status_code == 200


def test_the_client_raises_its_own_errors(live):
    with pytest.raises(openai.NotFoundError, match=f"this server has {MODEL}"):
        live.client.completions.create(model="other", prompt="x")
    with pytest.raises(openai.NotFoundError):
        live.client.moderations.create(model=MODEL, input="x")
    with pytest.raises(openai.BadRequestError, match="maximum context length is 1024 tokens") as refusal:
        live.complete("x" * 2000, stream=True)
    assert refusal.value.param == "prompt"


def status_line(live, head):
    with socket.create_connection(("127.0.0.1", live.port), timeout=60) as connection:
        connection.sendall(f"POST {COMPLETIONS} HTTP/1.1\r\nHost: x\r\n{head}".encode())
        return connection.makefile().readline().split()[1]


def test_a_body_over_the_limit_gets_a_413_before_it_is_sent(live):
    assert status_line(live, f"Content-Length: {32 * 2**20 + 1}\r\n\r\n") == "413"


def test_a_chunked_body_is_cut_off_at_the_limit(live, monkeypatch):
    monkeypatch.setattr(gate, "MAX_BODY_BYTES", 15)
    assert status_line(live, "Transfer-Encoding: chunked\r\n\r\n10\r\n0123456789abcdef\r\n") == "413"


def test_a_body_that_never_comes_gets_a_408(live, monkeypatch):
    monkeypatch.setattr(gate, "BODY_TIMEOUT_SECONDS", 0.01)
    assert status_line(live, "Content-Length: 5\r\n\r\n{") == "408"


@pytest.mark.parametrize("translated", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_schemathesis_finds_no_server_error(folder, translated):
    parsers = {"enable_auto_tool_choice": True, "tool_call_parser": "hermes", "reasoning_parser": "qwen3"}
    with live_server(folder, override_generation_config={"max_new_tokens": 4}, **parsers) as server:
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        operations = [result.ok() for result in schema.get_all_operations()]
        assert len(operations) >= 13
        for operation in operations:
            if operation.path in POOLED or operation.path.startswith(("/v1/messages", "/v1/responses")) != translated:
                continue
            statuses = fuzz(server, operation)
            assert max(statuses) < 500
            assert 200 in statuses or "{" in operation.path, operation.label
        assert server.http.get("/health").status_code == 200


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("BertModel", "/v1/embeddings"),
        pytest.param("BertModel", "/score", marks=pytest.mark.exhaustive),
        pytest.param("BertForSequenceClassification", "/v1/rerank", marks=pytest.mark.exhaustive),
    ],
)
def test_nor_on_a_pooled_model(tmp_path, name, path):
    pooled.save(tmp_path, name)
    with live_server(tmp_path) as server:
        assert 200 in fuzz(server, schemathesis.openapi.from_url(f"{server.url}/openapi.json")[path]["POST"])


def fuzz(server, operation):
    statuses = set()
    modes = schemathesis.GenerationMode if operation.body else [schemathesis.GenerationMode.POSITIVE]

    @settings(max_examples=40 if operation.body else 3, phases=[Phase.generate])
    @given(case=st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]))
    def call(case):
        response = case.call()
        assert response.status_code < 500, response.text
        statuses.add(response.status_code)
        # Most whole bodies fail an early check, so each field also goes alone into a request that is otherwise valid.
        if isinstance(case.body, dict):
            valid = VALID.get(operation.path, {"prompt": "Hi"} if operation.path == "/tokenize" else {"tokens": [1]})
            for name, value in case.body.items():
                response = server.http.post(operation.path, content=json.dumps(valid | {name: value}))
                assert response.status_code < 500, (name, value, response.text)
                assert response.status_code != 200 or '"InternalServerError"' not in response.text
                statuses.add(response.status_code)

    call()
    return statuses
