"""The engine hears of a stop string late. Here it never does, so it runs as far past as it can."""

import pytest

from clearance_runtime import LLM, SamplingParams
from clearance_runtime.server.engine_loop import EngineLoop
from tests.runtime.server.live import eventually, live_server

A = 64  # the token "a"
ASKED = {"max_tokens": 30, "logit_bias": {A: 100}, "stop": "aaaaa"}
NGRAM = {"method": "ngram", "num_speculative_tokens": 3}


@pytest.mark.parametrize("speculation", [None, NGRAM], ids=["plain", "ngram"])
def test_tokens_past_a_stop_string_count_nowhere(folder, monkeypatch, speculation):
    monkeypatch.setattr(EngineLoop, "_abort", lambda *_: None)
    with live_server(folder, speculative_config=speculation, enforce_eager=True) as server:
        extra = {"return_token_ids": True, "include_stop_str_in_output": True}
        reply = server.complete([A] * 9, extra, logprobs=0, **ASKED)
        [choice] = reply.choices
        assert (choice.text, choice.finish_reason, choice.stop_reason) == ("aaaaa", "stop", "aaaaa")
        assert (choice.token_ids, choice.logprobs.tokens, reply.usage.completion_tokens) == ([A] * 5, ["a"] * 5, 5)

        *chunks, last = server.complete([A] * 9, extra, stream=True, stream_options={"include_usage": True}, **ASKED)
        assert [token for chunk in chunks for token in chunk.choices[0].token_ids] == [A] * 5
        assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("stop", 5)

        eventually(lambda: server.metric("vllm:num_requests_running") == 0)
        assert server.metric("vllm:iteration_tokens_total_sum") >= 2 * (9 + 29)
        assert (
            server.metric("vllm:generation_tokens_total") == server.metric("vllm:request_generation_tokens_sum") == 10
        )
        assert server.metric("vllm:request_success_total", finished_reason="stop") == 2
        assert server.metric("vllm:request_success_total") == 2
        if not speculation:
            assert server.metric("vllm:inter_token_latency_seconds_count") == 8


def test_a_stop_string_on_the_last_token_is_a_stop(live):
    assert live.complete([A], **ASKED | {"max_tokens": 5}).choices[0].finish_reason == "stop"


def test_a_stop_string_aborts_its_own_sequence_in_the_engine(live, monkeypatch):
    live.complete(max_tokens=1)  # any earlier request's abort comes before this
    aborted, abort = [], EngineLoop._abort
    monkeypatch.setattr(EngineLoop, "_abort", lambda loop, ids: (aborted.append(ids), abort(loop, ids)))
    live.complete([A], **ASKED)
    assert [len(ids) for ids in eventually(lambda: aborted)] == [1]


def test_the_llm_class_cuts_a_draft_at_the_stop_string(folder):
    with LLM(folder, speculative_config=NGRAM, enforce_eager=True, max_num_seqs=2) as llm:
        [output] = llm.generate([A] * 9, SamplingParams(**ASKED | {"stop": "aaa"}, logprobs=0))[0].outputs
        assert (output.token_ids, len(output.logprobs), output.finish_reason) == ([A] * 3, 3, "stop")
        assert (llm.engine.stats.accepted_tokens, llm.engine.kv_usage) == (3, 0)
