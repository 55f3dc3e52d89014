"""Most events are made by putting text into the bytes of an earlier one."""

import re

import pytest

from clearance_runtime.server.chat import ChatReply
from clearance_runtime.server.completions import CompletionReply
from tests.runtime.server.live import HELLO

STREAM = {"stream": True, "max_tokens": 12, "seed": 0, "request_id": '"\0', "stream_options": {"include_usage": True}}


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"n": 2, "stop": "e"},
        {"logprobs": 1},
        {"return_token_ids": True},
        {"stream_options": {"include_usage": True, "continuous_usage_stats": True}},
    ],
    ids=lambda asked: ",".join(asked),
)
@pytest.mark.parametrize(
    ("kind", "path", "prompt"),
    [
        (CompletionReply, "completions", {"prompt": "Hi", "echo": True}),
        (ChatReply, "chat/completions", {"messages": HELLO}),
    ],
    ids=["completion", "chat"],
)
def test_they_are_the_bytes_that_encoding_each_chunk_whole_gives(live, monkeypatch, kind, path, prompt, asked):
    if kind is ChatReply and "logprobs" in asked:
        asked = {"logprobs": True}

    def events():
        response = live.http.post(f"/v1/{path}", json=STREAM | prompt | asked).raise_for_status()
        lines = re.sub(rb'"(created|cached_tokens)":\d+', b"", response.content).split(b"\n\n")
        return sorted(lines, key=lambda line: b'"index":1' in line)  # choices may take turns in any order

    quick = events()
    monkeypatch.setattr(kind, "text_field", None)
    assert quick == events()
    assert len(quick) > 8
