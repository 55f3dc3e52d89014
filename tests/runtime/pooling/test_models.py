"""Tiny checkpoints beside transformers."""

import itertools
import string

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from clearance.engines.native.architecture import all_architectures
from clearance.graphs import GraphMode
from clearance_runtime import PoolingParams
from clearance_runtime.errors import RequestError, StartupError
from tests.runtime.checkpoints import random_prompts
from tests.runtime.models.tiny import TINY
from tests.runtime.pooling import tiny
from tests.runtime.pooling.tiny import TEXTS, assert_close, embed, open_llm, score

ENCODERS = [name for name, record in all_architectures().items() if not record.causal]
QUERY, DOCUMENTS = "who sat", ["a cat sat", "dogs", "the sky is blue"]


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reranker")
    return folder, *tiny.save(folder, "BertForSequenceClassification")


@pytest.mark.parametrize("name", ENCODERS)
def test_every_encoder(tmp_path, name):
    model, tokenizer = tiny.save(tmp_path, name)
    llm = open_llm(tmp_path)
    assert llm.engine.plan.max_model_len == (40 if "Roberta" in name else 42)
    if name.endswith("Classification"):
        assert_close(score(llm, QUERY, DOCUMENTS), tiny.pair_logits(model, tokenizer, QUERY, DOCUMENTS).sigmoid())
    else:
        longest = "x" * (llm.engine.plan.max_model_len - 2)
        assert_close(embed(llm, [*TEXTS, longest]), tiny.unit_rows(model, tokenizer, [*TEXTS, longest], 0))


def slow_unless(cases, *quick):
    return [pytest.param(*case, marks=() if case in quick else pytest.mark.exhaustive) for case in cases]


MODES = [mode.value for mode in GraphMode]


@pytest.mark.parametrize(
    ("backend", "mode"),
    [
        *itertools.product(["CPU"], MODES),
        ("TORCH", "PIECEWISE"),
        *slow_unless(itertools.product(["TRITON"], MODES), ("TRITON", "FULL")),
    ],
)
def test_every_backend_and_graph_mode(reranker, backend, mode):
    folder, model, tokenizer = reranker
    llm = open_llm(folder, mode, attention_backend=backend)
    found = score(llm, QUERY, DOCUMENTS, pooling_params=PoolingParams(use_activation=False))
    assert_close(found, tiny.pair_logits(model, tokenizer, QUERY, DOCUMENTS))
    ran = {"NONE": "eager", "FULL_DECODE_ONLY": "eager", "FULL": "full"}.get(mode, "piecewise")
    assert llm.engine.stats.steps[ran] == 2  # of 16 + 13 tokens, and of 21


def test_two_ranks(reranker):
    folder, model, tokenizer = reranker
    with open_llm(folder, tensor_parallel_size=2) as llm:
        assert_close(score(llm, QUERY, DOCUMENTS), tiny.pair_logits(model, tokenizer, QUERY, DOCUMENTS).sigmoid())


@pytest.mark.parametrize(("method", "least"), [("int8", 0.999), ("int4", 0.9)])
def test_quantised_on_load(tmp_path, method, least):
    model, tokenizer = tiny.save(tmp_path)
    found = embed(open_llm(tmp_path, quantization=method), TEXTS)
    cosines = (found * tiny.unit_rows(model, tokenizer, TEXTS, 0)).sum(1)
    assert least < cosines.min() < 1 - 1e-6


def test_the_first_checkpoints_names_for_a_norm(tmp_path):
    model, tokenizer = tiny.save(tmp_path, "BertForMaskedLM", hidden_act="gelu_new")
    tensors = load_file(file := tmp_path / "model.safetensors")
    older = {name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): name for name in tensors}
    save_file({name: tensors[newer].clone() for name, newer in older.items()}, file)
    assert_close(embed(open_llm(tmp_path), TEXTS), tiny.unit_rows(model, tokenizer, TEXTS, 0))


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("Qwen3Model", {}),
        ("MistralModel", {}),
        ("Qwen2ForCausalLM", {"runner": "pooling"}),
        ("LlamaForCausalLM", {"task": "embed"}),
        *slow_unless([("Qwen3Model", {"attention_backend": "TRITON"}), ("Qwen3Model", {"tensor_parallel_size": 2})]),
    ],
)
def test_a_decoder_gives_its_last_token_in_chunks_and_from_the_prefix_cache(tmp_path, name, keywords):
    model, tokenizer = tiny.save(tmp_path, name, head_dim=16)
    with open_llm(tmp_path, max_num_batched_tokens=12, **keywords) as llm:
        for _ in range(2):
            assert_close(embed(llm, TEXTS), tiny.unit_rows(model, tokenizer, TEXTS, -1))
        assert llm.engine.stats.prefix_cache_hits >= 32
        assert llm.engine.kv_usage == 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", TINY)
def test_every_kind_of_decoder(tmp_path, name):
    model, prompts = TINY[name](tmp_path), random_prompts(30, 3, 17)
    pooler = {"pooling_type": "MEAN", "use_activation": False}
    keywords = {"runner": "pooling", "pooler_config": pooler, "language_model_only": True, "skip_tokenizer_init": True}
    found = embed(open_llm(tmp_path, max_num_batched_tokens=20, **keywords), prompts)
    with torch.no_grad():
        rows = [model(input_ids=torch.tensor([one]), output_hidden_states=True).hidden_states[-1] for one in prompts]
    assert_close(found, torch.cat([each.mean(1) for each in rows]))


@pytest.mark.exhaustive
def test_published_roberta():
    name = "FacebookAI/roberta-base"
    reference = transformers.AutoModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    assert_close(embed(open_llm(name, max_model_len=48), TEXTS), tiny.unit_rows(*reference, TEXTS, 0))


@pytest.mark.parametrize("name", ["BertModel", "Qwen3Model"])
def test_a_text_gets_the_same_bits_in_any_batch_graph_or_chunk(tmp_path, name):
    model, tokenizer = tiny.save(tmp_path, name)
    tiny.save_modules(tmp_path, "max_tokens", "mean_tokens", "weightedmean_tokens")
    together = embed(open_llm(tmp_path, max_num_batched_tokens=42 if name == "BertModel" else 7), TEXTS * 2)
    alone = open_llm(tmp_path, "NONE")
    assert np.array_equal(together, np.concatenate([embed(alone, text) for text in TEXTS * 2]))
    rows = tiny.last_layer(model, tokenizer, TEXTS[2])
    assert_close(together[2, :128], torch.cat([rows.amax(0), rows.mean(0)]))


def test_the_pooler_config_replaces_the_models_own(tmp_path):
    model, tokenizer = tiny.save(tmp_path)
    tiny.save_modules(tmp_path, "mean_tokens")
    llm = open_llm(tmp_path, pooler_config={"pooling_type": "LAST", "use_activation": True, "dimensions": 8})
    cut = tiny.last_layer(model, tokenizer, TEXTS[0])[-1, :8]
    assert_close(embed(llm, TEXTS[0])[0], cut / cut.norm())


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_pair_is_cut_as_its_tokenizer_would_cut_it(reranker, side):
    folder, _, tokenizer = reranker
    llm, tokenizer.truncation_side = open_llm(folder), side
    for first, second, most in itertools.product((0, 2, 5, 7), (1, 5, 6, 30), (8, 13, 14)):
        pair = string.ascii_letters[:first], string.ascii_letters[-second:]
        cut = {"truncate_prompt_tokens": most, "truncation_side": side}
        [result] = llm.score(*pair, tokenization_kwargs=cut, use_tqdm=False)
        assert result.prompt_token_ids == tokenizer(*pair, truncation=True, max_length=most).input_ids


def test_each_kind_of_model_refuses_the_others_work(tmp_path, reranker, qwen3):
    with pytest.raises(RequestError, match="cross-encoder"):
        open_llm(reranker[0]).embed("a")
    with pytest.raises(RequestError, match="generates no text"):
        open_llm(reranker[0]).generate("a")
    with pytest.raises(RequestError, match="--runner pooling"):
        open_llm(qwen3[0], skip_tokenizer_init=True).embed([[1, 2]])


def test_a_waiver_does_not_get_a_module_past_the_runtime(tmp_path, monkeypatch):
    tiny.save(tmp_path)
    tiny.save_modules(tmp_path, "mean_tokens", query_length=8)
    monkeypatch.setenv("CLEARANCE_WAIVE", "engine-model")
    with pytest.raises(StartupError, match="query_length 8"):
        open_llm(tmp_path)
