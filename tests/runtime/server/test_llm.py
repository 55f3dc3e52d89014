import pytest

from clearance_runtime import LLM, SamplingParams, StructuredOutputsParams
from clearance_runtime.errors import RequestError
from tests.runtime.checkpoints import reference_logits, save_tiny
from tests.runtime.server.live import HELLO
from tests.runtime.text.vocabularies import save_byte_tokenizer

GREEDY = SamplingParams(temperature=0, ignore_eos=True)


@pytest.fixture(scope="module")
def llm(folder):
    with LLM(folder, max_num_seqs=4, max_model_len=64) as opened:
        yield opened


def test_every_form_of_prompt_gives_the_tokens_of_transformers(llm, random_model):
    results = llm.generate(["ab", {"prompt": "ab"}, {"prompt_token_ids": [64, 65]}], GREEDY)
    results += llm.generate("ab", GREEDY) + llm.generate([64, 65], GREEDY)
    [tokens] = {tuple(result.outputs[0].token_ids) for result in results}
    assert list(tokens) == reference_logits(random_model[1], [64, 65], list(tokens)).argmax(-1).tolist()
    assert results[0].outputs[0].text == llm.get_tokenizer().decode(tokens, skip_special_tokens=True)
    assert (results[0].prompt, results[0].prompt_token_ids, len(tokens)) == ("ab", [64, 65], 16)


def test_chat_agrees_with_the_server(llm, live):
    served = live.chat(seed=5, n=2, max_tokens=12)
    for result in llm.chat([HELLO, HELLO], SamplingParams(seed=5, n=2, max_tokens=12)):
        assert [each.text for each in result.outputs] == [each.message.content for each in served.choices]


def test_each_prompt_may_have_its_own_parameters(llm):
    choice = SamplingParams(structured_outputs=StructuredOutputsParams(choice=["yes"]))
    chosen, scored, long = llm.generate(
        ["a", "b", "c"], [choice, SamplingParams(logprobs=2), SamplingParams(max_tokens=500, ignore_eos=True)]
    )
    assert (chosen.outputs[0].text, chosen.outputs[0].finish_reason) == ("yes", "stop")
    [output] = scored.outputs
    sampled = [position[token].logprob for position, token in zip(output.logprobs, output.token_ids, strict=True)]
    assert output.cumulative_logprob == pytest.approx(sum(sampled))
    assert all({1, 2} <= {each.rank for each in position.values()} for position in output.logprobs)
    assert (len(long.outputs[0].token_ids), long.outputs[0].finish_reason) == (63, "length")


@pytest.mark.parametrize("prompt", ["x" * 64, "\ud800", {"prompt_token_ids": [1.5]}, {"text": "a"}, {}])
def test_a_bad_prompt_is_refused_before_any_runs(llm, prompt):
    with pytest.raises(RequestError, match="prompt"):
        llm.generate(["fine", prompt])
    assert not llm.engine.has_work()


def test_text_with_a_token_that_only_the_tokenizer_knows_is_refused(tmp_path):
    save_tiny(save_byte_tokenizer(tmp_path, ["<image>"]), vocab_size=260)
    with LLM(tmp_path, enforce_eager=True) as small, pytest.raises(RequestError, match="id 260, outside the vocab"):
        small.generate("a <image>")


def test_an_interrupted_call_leaves_nothing_behind(llm, monkeypatch):
    step = llm.engine.step

    def interrupt():
        step()
        raise KeyboardInterrupt

    monkeypatch.setattr(llm.engine, "step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        llm.generate(["a", "b"], GREEDY)
    assert (llm.engine.has_work(), llm.engine.kv_usage) == (False, 0)


def test_a_prefix_that_was_interrupted_half_way_is_not_reused(llm, random_model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    prompt = list(range(100, 140))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(llm.engine.ranks.worker, "execute", interrupt)
        llm.generate(prompt, GREEDY)
    tokens = llm.generate(prompt, GREEDY)[0].outputs[0].token_ids
    assert tokens == reference_logits(random_model[1], prompt, tokens).argmax(-1).tolist()


def test_the_engines_seed_repeats_unseeded_requests(folder):
    def tokens(seed):
        with LLM(folder, seed=seed, enforce_eager=True) as llm:
            return llm.generate("a")[0].outputs[0].token_ids

    assert tokens(1) == tokens(1) != tokens(2)
