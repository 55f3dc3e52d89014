"""Choosing an adapter: by a request's `model`, and by `lora_request`."""

import shutil

import pytest
import torch

from clearance_runtime import LLM, LoRARequest, SamplingParams
from clearance_runtime.errors import RequestError, StartupError
from tests.runtime.adapters.peft_files import generate_with, open_with, save_adapter
from tests.runtime.checkpoints import assert_matches, reference_logits, save_tiny
from tests.runtime.loading import test_download
from tests.runtime.loading.test_download import hub  # noqa: F401
from tests.runtime.server.live import HELLO, MODEL, live_server
from tests.runtime.text.vocabularies import save_byte_tokenizer

PROMPT = list(range(3, 40))
GREEDY = SamplingParams(temperature=0, max_tokens=5, prompt_logprobs=0)


def assert_greedy(model, prompt, output):
    assert output == reference_logits(model, prompt, output).argmax(-1).tolist()


def test_a_request_names_its_adapter(tmp_path):
    folder = save_byte_tokenizer(tmp_path)
    models = {MODEL: save_tiny(folder, vocab_size=264)}
    models |= {name: save_adapter(tmp_path / name, models[MODEL], len(name)) for name in ("sql", "a/chat")}
    as_json = f'{{"name": "a/chat", "path": "{tmp_path}/a/chat", "base_model_name": "org/base"}}'
    with live_server(folder, enable_lora=True, lora_modules=[f"sql={tmp_path}/sql", as_json]) as live:
        cards = live.http.get("/v1/models").json()["data"]
        assert [(card["id"], card["root"], card["parent"], card["max_model_len"]) for card in cards] == [
            (MODEL, str(folder), None, 256),
            ("sql", f"{tmp_path}/sql", MODEL, None),
            ("a/chat", f"{tmp_path}/a/chat", "org/base", None),
        ]
        assert live.http.get("/v1/models/a/chat").json() == cards[2]
        texts = set()
        for name, model in models.items():
            body = {"model": name, "messages": HELLO, "max_tokens": 5, "temperature": 0}
            reply = live.http.post("/v1/chat/completions", json=body | {"return_token_ids": True}).json()
            assert reply["model"] == name
            assert_greedy(model, reply["prompt_token_ids"], reply["choices"][0]["token_ids"])
            message = live.http.post("/v1/messages", json=body).json()
            assert (message["model"], message["content"][0]["text"]) == (
                name,
                reply["choices"][0]["message"]["content"],
            )
            asked = {"model": name, "input": HELLO, "max_output_tokens": 5, "temperature": 0}
            response = live.http.post("/v1/responses", json=asked).json()
            assert response["output"][0]["content"][0]["text"] == message["content"][0]["text"]
            texts.add(message["content"][0]["text"])
        assert len(texts) == 3
        unknown = live.http.post("/v1/completions", json={"model": "sqll", "prompt": "a"})
        assert unknown.status_code == 404 and "sql, a/chat" in unknown.json()["error"]["message"]


@pytest.fixture(scope="module")
def llm(family):
    return LLM(family.folder, skip_tokenizer_init=True, enable_lora=True, max_lora_rank=20, max_num_seqs=4)


def test_the_class_takes_one_request_or_one_for_each_prompt(family, llm):
    requests = [None, *(LoRARequest(path.name, number, path) for number, path in enumerate(family.paths, 1))]
    order = [3, 0, 1, 3, 2]
    results = llm.generate([PROMPT] * 5, GREEDY, lora_request=[requests[number] for number in order])
    results += llm.generate([PROMPT], GREEDY, lora_request=requests[1])
    for number, result in zip([*order, 1], results, strict=True):
        assert_greedy(family.models[number], PROMPT, result.outputs[0].token_ids)
        expected = reference_logits(family.models[number], PROMPT[:1], PROMPT[1:]).log_softmax(-1)
        found = [scores[token].logprob for scores, token in zip(result.prompt_logprobs[1:], PROMPT[1:], strict=True)]
        torch.testing.assert_close(torch.tensor(found), expected[range(36), PROMPT[1:]], atol=2e-4, rtol=2e-4)


def test_an_adapter_that_is_loaded_again_takes_nothing_from_the_prefix_cache(family, llm, tmp_path):
    params = SamplingParams(temperature=0, max_tokens=5)
    for seed in (1, 2):
        model = save_adapter(tmp_path, family.models[0], seed)
        [first] = llm.generate(PROMPT, params, lora_request=LoRARequest("new", 9, tmp_path, load_inplace=seed == 2))
        [again] = llm.generate(PROMPT, params, lora_request=LoRARequest("new", 9, tmp_path))
        assert (first.num_cached_tokens, again.num_cached_tokens) == (0, 32)
        assert_greedy(model, PROMPT, again.outputs[0].token_ids)


def test_a_bad_request_leaves_the_engine_usable(family, llm, tmp_path):
    save_adapter(tmp_path, family.models[0], use_dora=True)
    good = LoRARequest("good", 1, family.paths[1])
    for bad, cause in ((LoRARequest("bad", 2, tmp_path), "bad sets use_dora"), ([good] * 2, "for each prompt")):
        with pytest.raises(RequestError, match=cause):
            llm.generate(PROMPT, GREEDY, lora_request=bad)
    with pytest.raises(RequestError, match="takes one LoRARequest"):
        llm.generate(PROMPT, GREEDY, lora_request=["good"])
    assert_greedy(family.models[2], PROMPT, llm.generate(PROMPT, GREEDY, lora_request=good)[0].outputs[0].token_ids)
    with pytest.raises(RequestError, match="without enable_lora"):
        LLM(family.folder, skip_tokenizer_init=True, enforce_eager=True).generate(PROMPT, lora_request=good)


class Binary(bytes):
    """The test's hub serves the `encode()` of each file."""

    def encode(self):
        return self


@pytest.mark.parametrize("number", [1, 2], ids=["safetensors", "bin"])
def test_an_adapter_comes_from_the_hub_and_then_from_its_cache(family, hub, monkeypatch, tmp_path, number):  # noqa: F811
    files = {path.name: Binary(path.read_bytes()) for path in family.paths[number - 1].iterdir()}
    monkeypatch.setitem(test_download.REPOSITORIES, "org/adapter", files)
    with pytest.raises(StartupError, match="ModelNotFound: the adapter adapter-1"):
        open_with(family.folder, ["org/absent"])
    for _ in ("online", "behind a proxy that refuses"):
        engine = open_with(family.folder, ["org/adapter"])
        assert_matches(family.models[number], [PROMPT], generate_with(engine, [PROMPT], [1]))
        hub.proxy = test_download.page(403)
    shutil.rmtree(tmp_path / "models--org--adapter")
    with pytest.raises(StartupError, match="HubUnreachable"):
        open_with(family.folder, ["org/adapter"])
