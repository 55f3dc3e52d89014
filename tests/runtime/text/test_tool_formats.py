"""The parsers that stream arguments, against what each model's own template writes."""

# ruff: noqa: RUF001 (DeepSeek's markers have a full-width bar)

import json
import re
from typing import Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clearance.engines.native.flags import TOOL_PARSERS
from clearance_runtime.text.tools import TOOL_FORMATS
from tests.runtime.text.published import END, assistant_message, render
from tools.fuzz import growth


class Place(pydantic.BaseModel):
    city: str
    within: "Place | None" = None


class Note(pydantic.BaseModel):
    text: str
    code: str
    empty: str
    count: int
    ratio: float
    urgent: bool
    label: str | None
    absent: str | None
    level: Literal["1", "2"]
    place: Place
    tags: list[str]


TEXT = 'def f():\n    return {"a": "}\\\\"} < 2 # Tromsø 🙂 </parameter> [TOOL_CALLS] ``` <｜tool▁call▁end｜>\n'
NOTE = {"text": TEXT, "code": "007", "empty": "", "count": -12, "ratio": 1.5, "urgent": True, "label": "12"}
NOTE |= {"absent": None, "level": "2", "place": {"city": "Longyearbyen", "within": {"city": "x"}}, "tags": ["a", "b"]}
CALLS = [("save_note", NOTE), ("get-time", {})]
FUNCTIONS = {"save_note": Note.model_json_schema(), "get-time": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": each}} for name, each in FUNCTIONS.items()]
QUESTION = [{"role": "user", "content": "Go."}]

# The template, its parser, and as much as it can write: content beside calls, and several calls.
PUBLISHED = {
    "qwen2_5": ("hermes", "", 2),
    "llama3_1": ("llama3_json", "", 1),
    "llama3_2": ("llama3_json", "", 1),
    "mistral_7b_v0_3": ("mistral", "", 2),
    "mistral_nemo": ("mistral", "", 2),
    "mistral_medium_3_5": ("mistral", "On it.", 2),
    "qwen3_coder": ("qwen3_coder", "On it.", 2),
    "qwen3_coder_next": ("qwen3_coder", "On it.", 2),
    "qwen3_5_nothink": ("qwen3_coder", "On it.", 2),
    "deepseekv3_v3": ("deepseek_v3", "", 2),  # V3
    "deepseekv3_v4": ("deepseek_v3", "On it.", 2),  # V3-0324
    "deepseekv3_v2": ("deepseek_v3", "On it.", 2),  # R1-0528
    "deepseekv3_v5": ("deepseek_v31", "On it.", 2),  # V3.1
    "deepseekv3_v6": ("deepseek_v31", "On it.", 2),  # V3.2-Exp
    "deepseek_v32": ("deepseek_v32", "On it.", 2),
}
ONE_FOR_EACH = ["llama3_1", "mistral_nemo", "mistral_medium_3_5", "qwen3_coder"]
ONE_FOR_EACH += ["deepseekv3_v4", "deepseekv3_v5", "deepseek_v32"]
STREAMING = sorted({parser for parser, _, _ in PUBLISHED.values()})


def written(template, calls=CALLS):
    """The parser, what the model would write after its prompt, and what that stands for."""
    parser, content, most = PUBLISHED[template]
    prompt = render(template, QUESTION, TOOLS, True)
    whole = render(template, [*QUESTION, assistant_message(content, calls[:most])], TOOLS, False)
    assert whole.startswith(prompt)
    reply = re.split(rf"{END}|<\|eot_id\|>|<\|im_end\|>|<｜end▁of▁sentence｜>", whole.removeprefix(prompt))[0]
    return parser, reply, (content, calls[:most])


def parse(name, pieces, final=True):
    parser, content, calls = TOOL_FORMATS[name].parser(FUNCTIONS), "", []
    for index, piece in enumerate(pieces, start=1):
        text, found = parser.feed(piece, final and index == len(pieces))
        content += text
        for call in found:
            calls.append((call.name, call.arguments) if call.name else (calls[-1][0], calls.pop()[1] + call.arguments))
    return content, calls


def decoded(content, calls):
    return content, [(name, json.loads(arguments)) for name, arguments in calls]


def test_admission_knows_exactly_the_parsers_that_exist():
    assert sorted(TOOL_PARSERS) == sorted(TOOL_FORMATS)


@pytest.mark.parametrize("template", PUBLISHED)
def test_the_special_tokens_in_a_call_are_kept_for_its_parser(template):
    parser, reply, _ = written(template, CALLS[1:])
    special = re.findall(r"\[[A-Z_]+]|<\|\w+\|>|<｜\w[^｜]*｜>|｜DSML｜|</?tool_call>", reply)
    assert set(special) <= set(TOOL_FORMATS[parser].markers)
    assert special or parser == "llama3_json"


@pytest.mark.parametrize("template", PUBLISHED)
def test_calls_come_back_wherever_the_stream_is_cut(template):
    parser, reply, expected = written(template)
    whole = parse(parser, [reply])
    assert json.dumps(decoded(*whole)) == json.dumps(expected)  # where 1 is not true
    assert parse(parser, [*reply, ""]) == whole
    for cut in range(len(reply)):
        assert parse(parser, [reply[:cut], reply[cut:]]) == whole


@pytest.mark.parametrize("template", PUBLISHED)
def test_a_call_and_its_result_can_be_sent_back(template):
    result = {"role": "tool", "tool_call_id": "call_0", "content": "Saved it"}
    prompt = render(template, [*QUESTION, assistant_message(None, CALLS[:1]), result], TOOLS, True)
    assert prompt.index("Longyearbyen") < prompt.index("Saved it")


def test_mistrals_templates_get_ids_of_nine_characters():
    own = TOOL_FORMATS["mistral"].new_id()
    message = assistant_message(None, CALLS)
    message["tool_calls"][1]["id"] = own
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in message["tool_calls"]]
    ids = re.findall(r'id": "([a-zA-Z0-9]{9})"', render("mistral_nemo", [*QUESTION, message, *results], TOOLS, True))
    assert ids == [ids[0], own] * 2


@pytest.mark.parametrize("template", [*ONE_FOR_EACH, "qwen2_5"])
@pytest.mark.parametrize("key", ["text", "label", "place", "tags"])
def test_arguments_are_given_out_as_they_are_written(template, key):
    long = "word " * 20 + "HERE and more"
    parser, reply, _ = written(
        template, [("save_note", {key: {"place": {"city": long}, "tags": [long]}.get(key, long)})]
    )
    _, [(name, arguments)] = parse(parser, list(reply[: reply.index(" and more")]), final=False)
    assert (name, arguments[-9:]) == ("save_note", "word HERE")


@pytest.mark.parametrize("template", ONE_FOR_EACH)
def test_a_reply_that_ends_anywhere_loses_no_text_and_makes_up_no_call(template):
    calls = [("save_note", {"text": "Quick brown fox", "count": 123456, "label": "Zebra"})]
    parser, reply, _ = written(template, calls)
    for cut in range(len(reply)):
        content, found = parse(parser, [reply[:cut]])
        if not found:
            assert content == reply[:cut]
            continue
        [(_, arguments)] = found
        for value in map(str, calls[0][1].values()):
            assert reply[reply.index(value) : cut][: len(value)] in arguments
        assert not arguments.endswith("}") or decoded("", found)[1] == calls


QWEN = "<tool_call>\n<function=save_note>\n{}</function>\n</tool_call>"
V31 = "<｜tool▁call▁begin｜>{}<｜tool▁sep｜>{}<｜tool▁call▁end｜>"
A = ("f", '{"a": 1}')


@pytest.mark.parametrize("split", [lambda text: [*text, ""], lambda text: [text]], ids=["by character", "whole"])
@pytest.mark.parametrize(
    ("parser", "text", "content", "calls"),
    [
        ("llama3_json", '<|python_tag|>{"name": "f", "parameters": {"a": 1}}; {"name": "g"}', "", [A, ("g", "{}")]),
        ("llama3_json", ' {"type": "function", "name": "get-time", "arguments": {}}\nOK', "OK", [("get-time", "{}")]),
        ("llama3_json", 'So <|python_tag|>{"parameters": "{\\"a\\": 1}", "name": "f"}', "So ", [A]),
        ("llama3_json", '{"name": "get-time", "parameters": "none"}', None, []),
        ("llama3_json", '{"name": "Ada", "parameters": {}}', None, []),
        ("llama3_json", '{"name": "get-time", "age": 3}', None, []),
        ("llama3_json", 'Write {"name": "get-time", "parameters": {}}', None, []),
        ("llama3_json", "<|python_tag|>print(1)", None, []),
        ("llama3_json", '<|python_tag|>{"name": "\\ud800", "parameters": {}}', None, []),
        ("mistral", '[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{"a": 1}[TOOL_CALLS]f{"a": 1}', "", [A, A]),
        ("mistral", '[TOOL_CALLS] [{"arguments": {"a": 1}, "name": "f"}] Done', "Done", [A]),
        ("mistral", '[TOOL_CALLS][{"name": "f", "arguments": {"a": 1}}, oops]', ", oops]", [A]),
        ("mistral", '[TOOL_CALLS][TOOL_CALLS]f[ARGS]{"a": 1}', "[TOOL_CALLS]", [A]),
        ("mistral", '[TOOL_CALLS]f[ARGS]{"a": [TOOL_CALLS]f[ARGS]{"a": 1}', "", [("f", '{"a": '), A]),
        ("mistral", "[TOOL_CALLS]I cannot {do} that", None, []),
        ("mistral", "[TOOL_CALLS]f[ARGS]none", None, []),
        ("deepseek_v31", V31.format("f", "?") + V31.format(*A), V31.format("f", "?"), [A]),
        ("deepseek_v31", V31.format("f", '{"a": 1}}'), "}<｜tool▁call▁end｜>", [A]),
        ("deepseek_v3", V31.format(*A), None, []),
        ("deepseek_v32", "<｜DSML｜function_calls>\nnothing\n</｜DSML｜function_calls>", None, []),
        ("qwen3_coder", '<tool_call>\n{"name": "f"}\n</tool_call>', None, []),
        ("qwen3_coder", "Write <function=f></function>", None, []),
        ("qwen3_coder", "<function=get-time></function>", "", [("get-time", "{}")]),
        (
            "qwen3_coder",
            QWEN.format("<parameter=text>\na\n<parameter=count>\n1\n"),
            "",
            [("save_note", '{"text": "a", "count": 1}')],
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_models_write_beside_their_templates(parser, text, content, calls, split):
    assert parse(parser, split(text)) == (text if content is None else content, calls)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("text", "true", "true"),
        ("text", "  a\n", "  a\n"),
        ("count", "many", "many"),
        ("ratio", "NaN", "NaN"),
        ("ratio", "1e999", "1e999"),
        ("ratio", "9" * 400 + "+1j", "9" * 400 + "+1j"),
        ("urgent", "false", False),
        ("label", "null", None),
        ("tags", "['a', None]", ["a", None]),
        ("tags", "[" * 5000, "[" * 5000),
        ("tags", '["\\ud800"]', '["\\ud800"]'),
        ("unlisted", "[1]", [1]),
        ("unlisted", "a b", "a b"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_schema_gives_a_bare_value_its_type(key, text, value):
    reply = QWEN.format(f"<parameter={key}>\n{text}\n</parameter>\n")
    assert decoded(*parse("qwen3_coder", [reply])) == ("", [("save_note", {key: value})])


@pytest.mark.parametrize("parser", STREAMING)
def test_ordinary_text_is_not_held_back(parser):
    assert parse(parser, ["Hello [there] {a} <b>"], final=False) == ("Hello [there] {a} <b>", [])


@pytest.mark.parametrize("template", ONE_FOR_EACH)
@settings(max_examples=30, derandomize=True)
@given(edits=st.lists(st.tuples(*[st.integers(0, 600)] * 2, st.integers(0, 40)), max_size=4), size=st.integers(1, 9))
def test_how_a_damaged_reply_is_split_never_changes_what_is_found(template, edits, size):
    parser, reply, _ = written(template)
    for place, source, length in edits:
        reply = reply[:place] + reply[source : source + length] + reply[place + length // 2 :]
    whole = parse(parser, [reply])
    assert parse(parser, [reply[start : start + size] for start in range(0, len(reply), size)]) == whole
    assert whole[1] or whole[0] == reply


@pytest.mark.parametrize(
    ("parser", "start", "piece"),
    [
        ("llama3_json", "", "  "),
        ("llama3_json", '{"parameters": {"a": [', "{}, "),
        ("mistral", "", "[TOOL_CALLS]"),
        ("mistral", "[TOOL_CALLS]", "name"),
        ("mistral", '[TOOL_CALLS]f[ARGS]{"a": "', '\\"'),
        ("qwen3_coder", "<tool_call><function=save_note><parameter=count>", "1234"),
        ("qwen3_coder", "<tool_call><function=save_note><parameter=text>", "</parameter> "),
        ("deepseek_v32", '<｜DSML｜invoke name="f">', "\n"),
    ],
)
@pytest.mark.parametrize("whole", [False, True])
def test_the_work_grows_no_faster_than_the_reply(parser, start, piece, whole):
    def cpu_seconds(count):
        feed = TOOL_FORMATS[parser].parser(FUNCTIONS).feed
        pieces = [start + piece * count] if whole else [start, *[piece] * count]
        return growth.cpu_seconds(lambda _: [feed(each, False) for each in pieces], "")

    short = sum(cpu_seconds(100) for _ in range(50))
    assert any(cpu_seconds(5000) < 5 * short + 0.05 for _ in range(3))
