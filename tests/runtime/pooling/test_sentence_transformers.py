"""Beside sentence-transformers itself: published models, and tiny ones in the layout that it writes today."""

import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from clearance.engines.native.modules import MODES
from clearance_runtime import LLM
from tests.runtime.pooling import tiny
from tests.runtime.pooling.tiny import TEXTS, assert_close, embed, open_llm, score

PROSE = ["How many people live in Berlin?", " Ünïcode, 東京 and\ttabs \n", "", "Berlin has 3.5 million people. " * 70]
SMALL = {"compilation_config": {"max_cudagraph_capture_size": 32}}


@pytest.mark.parametrize(
    ("name", "length"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", 256),
        ("intfloat/e5-small-v2", 512),
        pytest.param("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 128, marks=pytest.mark.exhaustive),
    ],
)
def test_published_embeddings(name, length):
    llm = LLM(name, **SMALL)
    assert llm.engine.plan.max_model_len == length
    assert_close(embed(llm, PROSE, truncate_prompt_tokens=-1), SentenceTransformer(name).encode(PROSE))


def test_a_published_cross_encoder():
    name, documents = "cross-encoder/ms-marco-MiniLM-L6-v2", [PROSE[1], PROSE[3], "Paris is in France."]
    expected = CrossEncoder(name).predict([(PROSE[0], document) for document in documents])
    assert_close(score(LLM(name, **SMALL), PROSE[0], documents, truncate_prompt_tokens=-1), expected, 1e-4)
    assert expected.max() > 1  # its config turns the sigmoid off


@pytest.mark.parametrize("name", ["BertModel", "Qwen3Model"])
def test_every_pooling_mode_with_dense_layers_and_a_prompt(tmp_path, name):
    tiny.save(tmp_path / "bare", name)
    torch.manual_seed(0)
    stages = [
        modules.Transformer(str(tmp_path / "bare"), max_seq_length=20),
        modules.Pooling(64, list(reversed(MODES.values()))),
        modules.Dense(6 * 64, 24),
        modules.Dropout(),
        modules.Dense(24, 10, bias=False, activation_function=torch.nn.GELU()),
        modules.Normalize(),
    ]
    SentenceTransformer(modules=stages, prompts={"ask": "find "}, default_prompt_name="ask").save(
        str(tmp_path / "whole"), create_model_card=False
    )
    expected = SentenceTransformer(str(tmp_path / "whole")).encode(TEXTS)
    assert_close(embed(open_llm(tmp_path / "whole"), TEXTS, truncate_prompt_tokens=-1), expected)


def test_the_older_layout_with_lower_case_and_no_normalising(tmp_path):
    tiny.save(tmp_path)
    tiny.save_modules(tmp_path, "mean_sqrt_len_tokens", "cls_token", max_seq_length=16, do_lower_case=True)
    expected = SentenceTransformer(str(tmp_path)).encode(TEXTS)
    assert_close(embed(open_llm(tmp_path), TEXTS, truncate_prompt_tokens=-1), expected)


def test_a_cross_encoder_that_it_saved(tmp_path):
    tiny.save(tmp_path / "bare", "BertForSequenceClassification")
    model = CrossEncoder(str(tmp_path / "bare"), activation_fn=torch.nn.Tanh(), max_length=24)
    model.save(str(tmp_path / "whole"), create_model_card=False)
    found = score(open_llm(tmp_path / "whole"), "who sat", TEXTS, truncate_prompt_tokens=-1)
    assert_close(found, model.predict([("who sat", text) for text in TEXTS]))
