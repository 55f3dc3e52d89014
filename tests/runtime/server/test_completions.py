import json
import shutil

import openai
import pytest
import torch

from tests.runtime.checkpoints import reference_logits
from tests.runtime.server.live import MODEL, live_server
from tests.runtime.text.vocabularies import END

PROMPT = [5, 40, 41, 200, 7]
IDS = {"return_token_ids": True, "ignore_eos": True}
LETTERS = {"allowed_token_ids": list(range(64, 90)), **IDS}


def test_greedy_tokens_and_logprobs_match_transformers(live, random_model):
    reply = live.complete(PROMPT, IDS | {"return_tokens_as_token_ids": True}, temperature=0, logprobs=3)
    [choice] = reply.choices
    expected = reference_logits(random_model[1], PROMPT, choice.token_ids).log_softmax(dim=-1)
    assert choice.token_ids == expected.argmax(dim=-1).tolist()
    for row, top in zip(expected, choice.logprobs.top_logprobs, strict=True):
        values, tokens = (each.tolist() for each in row.topk(3))
        assert top == pytest.approx({f"token_id:{t}": v for t, v in zip(tokens, values, strict=True)}, abs=1e-3)
    assert (reply.object, reply.model, choice.finish_reason) == ("text_completion", MODEL, "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (5, 16, 21)


def test_the_repetition_penalty_matches_transformers(live, random_model):
    plain = live.complete(PROMPT, IDS, temperature=0, max_tokens=60).choices[0]
    penalised = live.complete(PROMPT, IDS | {"repetition_penalty": 1.8}, temperature=0, max_tokens=60).choices[0]
    expected = random_model[1].generate(torch.tensor([PROMPT]), max_new_tokens=60, repetition_penalty=1.8)
    assert plain.token_ids != penalised.token_ids == expected[0, len(PROMPT) :].tolist()


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}], ids=str)
def test_each_filter_can_narrow_sampling_to_the_best_token(live, narrow):
    greedy = live.complete(PROMPT, IDS, temperature=0).choices[0].token_ids
    assert live.complete(PROMPT, IDS | narrow, temperature=2).choices[0].token_ids == greedy


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_a_negative_penalty_makes_tokens_repeat(live, penalty):
    def variety(value):
        return len(
            set(live.complete(PROMPT, IDS, temperature=0, max_tokens=80, **{penalty: value}).choices[0].token_ids)
        )

    assert variety(-2) < variety(0) < variety(2)


def test_a_seed_repeats_and_its_absence_does_not(live):
    def tokens(**arguments):
        return [choice.token_ids for choice in live.complete(PROMPT, IDS, n=3, **arguments).choices]

    first, second, third = seeded = tokens(seed=7)
    assert first != second != third
    assert tokens(seed=7) == seeded
    assert tokens() != tokens()


@pytest.mark.parametrize("prompts", [["ab", "xyz"], [[64, 65], [87, 88, 89]]])
def test_several_prompts_times_n_come_back_in_order(live, prompts):
    reply = live.complete(prompts, IDS, n=2, temperature=0, max_tokens=4)
    solo = [live.complete(prompt, IDS, temperature=0, max_tokens=4).choices[0].token_ids for prompt in ("ab", "xyz")]
    assert [(choice.index, choice.token_ids) for choice in reply.choices] == list(
        enumerate(solo[i // 2] for i in range(4))
    )
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (5, 16)


def test_a_stream_adds_up_to_the_whole_reply(live):
    arguments = {"n": 2, "seed": 1, "max_tokens": 120, "logprobs": 1, "extra": IDS}
    whole = live.complete(**arguments)
    *chunks, last = live.complete(stream=True, stream_options={"include_usage": True}, **arguments)
    for choice in whole.choices:
        pieces = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "".join(piece.text for piece in pieces) == choice.text
        assert [offset for piece in pieces for offset in piece.logprobs.text_offset] == choice.logprobs.text_offset
        assert [piece.finish_reason for piece in pieces] == [None] * 119 + ["length"]
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert all(chunk.usage is None for chunk in chunks)


def test_continuous_usage_counts_up(live):
    options = {"include_usage": True, "continuous_usage_stats": True}
    chunks = live.complete(extra=IDS, max_tokens=3, stream=True, stream_options=options)
    assert [chunk.usage.completion_tokens for chunk in chunks] == [1, 2, 3, 3]


def test_multi_byte_characters_are_streamed_whole(live):
    chunks = live.complete(extra={"structured_outputs": {"choice": ["é日🙂"]}}, stream=True)
    assert [chunk.choices[0].text for chunk in chunks] == ["", "é", "", "", "日", "", "", "", "🙂", ""]


@pytest.mark.parametrize("keep", [False, True])
def test_a_stop_string_that_spans_tokens(live, keep):
    text = live.complete(extra=LETTERS, seed=2, max_tokens=30).choices[0].text
    stop = text[10:15]
    arguments = {"extra": LETTERS | {"include_stop_str_in_output": keep}, "seed": 2, "max_tokens": 30, "stop": [stop]}
    [choice] = live.complete(**arguments).choices
    assert (choice.text, choice.finish_reason, choice.stop_reason) == (text[: 15 if keep else 10], "stop", stop)
    assert "".join(chunk.choices[0].text for chunk in live.complete(stream=True, **arguments)) == choice.text


def test_stop_tokens_the_end_token_and_min_tokens(live):
    def run(token, **extra):
        [choice] = live.complete(extra={"return_token_ids": True, **extra}, logit_bias={str(token): 100}).choices
        return choice.token_ids.count(token), len(choice.token_ids), choice.finish_reason, choice.stop_reason

    assert run(END) == (1, 1, "stop", None)
    assert run(END, min_tokens=5) == (1, 6, "stop", None)
    assert run(END, ignore_eos=True) == (16, 16, "length", None)
    assert run(70, stop_token_ids=[70]) == (1, 1, "stop", 70)


def test_special_tokens_are_shown_only_on_request(live):
    arguments = {"logit_bias": {str(END + 1): 100}, "max_tokens": 1}
    assert live.complete(**arguments).choices[0].text == ""
    assert live.complete(extra={"skip_special_tokens": False}, **arguments).choices[0].text == "<|start|>"


def test_echo_puts_the_prompt_first(live):
    plain = live.complete([64, 65], temperature=0).choices[0].text
    assert live.complete([64, 65], temperature=0, echo=True).choices[0].text == "ab" + plain


def test_a_repeated_prompt_is_cached_but_only_under_its_own_salt(live):
    def cached(salt):
        return live.complete([3] * 40, {"cache_salt": salt}, max_tokens=1).usage.prompt_tokens_details.cached_tokens

    assert [cached("one"), cached("one"), cached("two")] == [0, 32, 0]


def test_the_generation_config_gives_the_defaults(live, folder, tmp_path):
    greedy = live.complete(PROMPT, IDS, temperature=0).choices[0].token_ids
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    config = {"top_k": 1, "max_new_tokens": 9, "eos_token_id": [greedy[3]]}
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    with live_server(tmp_path) as server:
        assert server.complete(PROMPT, IDS).choices[0].token_ids == greedy[:9]
        assert server.complete(PROMPT, IDS, max_tokens=12).choices[0].token_ids == greedy[:12]
        assert server.complete(PROMPT, IDS | {"top_k": -1}, seed=0).choices[0].token_ids != greedy[:9]
        assert server.complete(PROMPT).usage.completion_tokens == greedy.index(greedy[3]) + 1
    with live_server(tmp_path, generation_config="vllm", override_generation_config={"max_new_tokens": 11}) as server:
        tokens = server.complete(PROMPT, IDS, seed=0, max_tokens=50).choices[0].token_ids
        assert len(tokens) == 11
        assert tokens != greedy[:11]


def test_without_a_tokenizer_only_token_ids_are_served(folder):
    with live_server(folder, skip_tokenizer_init=True) as server:
        [choice] = server.complete(PROMPT, IDS, logprobs=0, max_tokens=1).choices
        assert (choice.text, choice.logprobs.tokens) == ("", [f"token_id:{choice.token_ids[0]}"])
        for request in (server.complete, server.chat):
            with pytest.raises(openai.BadRequestError, match="skip_tokenizer_init"):
                request()
