import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearance_runtime.text.reasoning import ReasoningParser, thinking_after
from clearance_runtime.text.tools.forced import RequiredCallsParser
from clearance_runtime.text.tools.hermes import HermesParser
from clearance_runtime.text.tools.pythonic import PythonicParser
from tools.fuzz import growth

CALL = '<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>'
F = ("f", {"a": 1})


def feed(parser, pieces):
    return [parser.feed(piece, final=False) for piece in pieces] + [parser.feed("", final=True)]


def joined(results):
    calls = []
    for call in (call for _, found in results for call in found):
        calls.append((call.name, call.arguments) if call.name else (calls[-1][0], calls.pop()[1] + call.arguments))
    return "".join(content for content, _ in results), calls


def calls_in(parser, pieces):
    content, calls = joined(feed(parser, pieces))
    return content, [(name, json.loads(arguments)) for name, arguments in calls]


@pytest.mark.parametrize("split", [list, lambda text: [text]], ids=["by character", "whole"])
@pytest.mark.parametrize(
    ("parser", "text", "content", "calls"),
    [
        (HermesParser, "a < b <tool", None, []),
        (HermesParser, f"Look. {CALL}\n{CALL}\nDone", "Look. Done", [F, F]),
        (HermesParser, CALL.removesuffix("</tool_call>"), "", [F]),
        (HermesParser, '<tool_call>{"name": "f", "arguments": "{\\"a\\": 1}"}</tool_call>', "", [F]),
        (HermesParser, CALL.replace("1", '"</tool_call>"'), "", [("f", {"a": "</tool_call>"})]),
        (HermesParser, "<tool_call>oops</tool_call>" + CALL, "<tool_call>oops</tool_call>", [F]),
        (HermesParser, '<tool_call>{"open' + CALL, '<tool_call>{"open', [F]),
        (HermesParser, "<<tool_call>" + CALL, "<<tool_call>", [F]),
        (HermesParser, "<tool_call>[1]</tool_call>", None, []),
        (HermesParser, '<tool_call>{"arguments": {"a": 1}, "name": "f"}</tool_call>', "", [F]),
        (HermesParser, CALL.replace("}}", '}, "id": {"b": 2}}'), "", [F]),
        (HermesParser, "<tool_call>" + "[" * 2000, None, []),
        (
            PythonicParser,
            " [f(a=1), m.g(b=[true, None, -1.5], c={'d': 'é'})]\n",
            "",
            [F, ("m.g", {"b": [True, None, -1.5], "c": {"d": "é"}})],
        ),
        (PythonicParser, "<|python_start|>[f(a=1)]<|python_end|>", "", [F]),
        (PythonicParser, "[1] is a citation", None, []),
        (PythonicParser, "[f(a=1)] and more", None, []),
        (PythonicParser, "[f(a=" + "9" * 400 + "+1j)]", None, []),
        (PythonicParser, "[f(1)]", None, []),
        (PythonicParser, "[f(a=print(1))]", None, []),
        (PythonicParser, "[f(a={1})]", None, []),
        (PythonicParser, "[f(a=" + "(" * 500, None, []),
        (RequiredCallsParser, '[{"name": "f", "arguments": {"a": 1}}, {"name": "f", "argu', "", [F]),
        (PythonicParser, " " * 300 + "[f(a=1)]", "", [F]),
        (RequiredCallsParser, r'[{"name": "f", "arguments": {"a": "}\"{\\"}}]', "", [("f", {"a": '}"{\\'})]),
        (RequiredCallsParser, '[{"name": "f", "argu', None, []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_tool_calls(parser, text, content, calls, split):
    assert calls_in(parser(), split(text)) == (text if content is None else content, calls)


@pytest.mark.parametrize(
    ("text", "content", "calls"),
    [
        (CALL.replace("1", "NaN"), "", ['{"a": NaN}']),
        (CALL.replace("1", '"\\ud800"'), "", ['{"a": "\\ud800"}']),
        (CALL[: CALL.index("1")], "", ['{"a": ']),
        (CALL.replace("}}", "}"), "", ['{"a": 1}']),
        (CALL.replace("}}", "}}} oops"), "oops\n", ['{"a": 1}']),
    ],
)
def test_a_malformed_hermes_call_is_content_unless_a_stream_has_begun_it(text, content, calls):
    assert HermesParser().feed(text, final=True) == (text, [])
    for pieces in (list(text), [text]):
        assert joined(feed(HermesParser(), pieces)) == (content, [("f", each) for each in calls])


def test_a_hermes_call_may_begin_within_one_that_was_given_up():
    text = CALL[: CALL.index("1")] + CALL
    assert joined(feed(HermesParser(), text)) == ("", [("f", '{"a": '), ("f", '{"a": 1}')])


@pytest.mark.parametrize("parser", [HermesParser, PythonicParser])
def test_ordinary_text_is_not_held_back(parser):
    assert parser().feed("Hello [there]", final=False) == ("Hello [there]", [])


FRAGMENTS = [
    "<tool_call>",
    "</tool_call>",
    '{"name": "f"}',
    CALL,
    "<think>",
    "</think>",
    "[",
    "]",
    "f(a=1)",
    " ",
    "<",
    "x",
]
replies = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)


@given(text=replies, size=st.integers(1, 9))
def test_how_a_reply_is_split_never_changes_what_is_found(text, size):
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    for parser in (HermesParser, PythonicParser):
        content, calls = parser().feed(text, final=True)
        assert calls_in(parser(), pieces) == (content, [(call.name, json.loads(call.arguments)) for call in calls])
    for thinking in ("begun", "possible", "no"):
        streamed = tuple("".join(parts) for parts in zip(*feed(ReasoningParser(thinking), pieces), strict=True))
        assert streamed == ReasoningParser(thinking).feed(text, final=True)


@pytest.mark.parametrize(
    ("parser", "prompt", "reply", "expected"),
    [
        ("qwen3", "assistant\n", "<think>a</think>b", ("a", "b")),
        ("qwen3", "assistant\n", "b", ("", "b")),
        ("qwen3", "assistant\n<think>\n", "a</think>b</think>", ("a", "b</think>")),
        ("qwen3", "assistant\n<think>\n\n</think>\n\n", "b", ("", "b")),
        ("deepseek_r1", "assistant\n", "a</think>b", ("a", "b")),
        ("deepseek_r1", "assistant\n", "<think>cut o", ("cut o", "")),
        (None, "assistant\n", "<think>a</think>b", ("", "<think>a</think>b")),
    ],
)
def test_reasoning(parser, prompt, reply, expected):
    assert ReasoningParser(thinking_after(prompt, parser)).feed(reply, final=True) == expected


def cpu_seconds(parser, pieces):
    return growth.cpu_seconds(lambda _: feed(parser, pieces), "")


@pytest.mark.parametrize(
    ("parser", "start", "piece"),
    [
        (HermesParser, "<tool_call>", "word "),
        (HermesParser, '<tool_call>["', "</tool_call>"),
        (HermesParser, "", "<tool_call>"),
        (HermesParser, '<tool_call>{"name": "f", "arguments": {"a": [', "{}, "),
        (HermesParser, '<tool_call>{"name": "f", "arguments": {}', "{}, "),
        (HermesParser, "", '<tool_call>\\"'),
        (HermesParser, "", '<tool_call>"'),
        (PythonicParser, "[", " " * 16),
        (PythonicParser, "[", "name"),
        (RequiredCallsParser, '[{"name": "f", "arguments": {"a": [', "{}, "),
        (lambda: ReasoningParser("possible"), "", " " * 16),
    ],
)
def test_a_long_stream_costs_no_more_for_each_piece_than_short_ones(parser, start, piece):
    short = sum(cpu_seconds(parser(), [start, *[piece] * 100]) for _ in range(100))
    assert any(cpu_seconds(parser(), [start, *[piece] * 10_000]) < 5 * short + 0.05 for _ in range(3))
