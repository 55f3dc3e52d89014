"""Which models embed or score, and what their Plans say."""

import json
from dataclasses import replace

import pytest

from clearance.engines.native.drafter import MISMATCH
from clearance.facts.hub import HubConfig
from clearance.facts.model import ModelFacts
from clearance.facts.modules import read_modules
from clearance.loader import FactLoader, from_config_map, to_config_map
from tests.plan import shapes
from tests.plan.resolving import denied, found, ours, rules
from tests.plan.shapes import BERT, sentence_files
from tools import hub_mirror

PARAMETERS = 22_565_376  # of all-MiniLM-L6-v2, which has these shapes, without the pooler that it never runs
RERANKER = BERT | {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}}
ROBERTA = BERT | {"architectures": ["XLMRobertaModel"], "model_type": "xlm-roberta", "max_position_embeddings": 8194}
POOLING, TRANSFORMER = "1/config.json", "sentence_bert_config.json"
MODEL, DENSE = "config_sentence_transformers.json", {"in_features": 384, "out_features": 8}


def published(config=BERT, files=None):
    raw = {name: json.dumps(content).encode() for name, content in (sentence_files() | (files or {})).items()}
    return ModelFacts(config, "org/model", has_pooling_modules=True, module_files=read_modules(raw.get))


def test_an_encoder_has_no_cache():
    resolution = ours(published(), on="cpu-x86_64")
    plan = resolution.plan
    assert not resolution.findings
    assert (plan.max_model_len, plan.enable_prefix_caching, plan.graphs.mode) == (256, False, "FULL")
    assert (plan.memory.kv_bytes_per_token, plan.memory.kv_blocks, plan.memory.request_bytes) == (0, 0, 0)
    assert plan.memory.estimated_cache_bytes == 0
    assert plan.memory.weights_bytes == pytest.approx(4 * PARAMETERS, rel=0.02)
    wanted = {"task": "embed", "modes": ["mean"], "width": 384, "dimensions": 384, "useActivation": True}
    assert wanted.items() <= plan.to_json()["pooling"].items()
    quantised = ours(published(), on="cpu-x86_64", quantization="int8").plan
    assert quantised.memory.weights_bytes == pytest.approx(8.5 / 8 * PARAMETERS, rel=0.04)


def test_a_step_holds_an_encoders_longest_text():
    plan = ours(ROBERTA, on="cpu-x86_64").plan
    assert (plan.max_model_len, plan.max_num_batched_tokens) == (8192, 8192)
    denied(ours(ROBERTA, args=["--max-num-batched-tokens", "4096"]), "engine-token-budget")
    assert "8,192" in denied(ours(ROBERTA, maxModelLen=8194), "context-too-long").message
    assert ours(published(), maxModelLen=512).plan.max_model_len == 512


def test_a_decoder_is_pooled_if_its_files_or_the_flags_say_so():
    untied = shapes.DENSE | {"tie_word_embeddings": False}
    generating = ours(untied).plan
    assert generating.pooling is None
    for flag in ("--runner=pooling", "--convert=embed", "--task=embed", "--task=embedding", "--task=score"):
        plan = ours(untied, args=[flag]).plan
        assert (plan.pooling.modes, plan.enable_prefix_caching) == (("lasttoken",), True)
        assert plan.memory.kv_bytes_per_token == generating.memory.kv_bytes_per_token
    head = 2 * untied["vocab_size"] * untied["hidden_size"]
    assert generating.memory.weights_bytes - plan.memory.weights_bytes == head
    plan = ours(published(untied)).plan
    assert (plan.pooling.modes, plan.enable_prefix_caching) == (("mean",), False)
    assert ours(published(untied), args=["--runner", "generate"]).plan.pooling is None
    assert ours(published(untied, sentence_files("LogitScore"))).plan.pooling is None


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (sentence_files("Pooling", "LayerNorm"), "module LayerNorm"),
        (sentence_files("Normalize", "Pooling"), "module Normalize"),
        (sentence_files("Normalize"), "no Pooling module"),
        (sentence_files("Pooling", "Dense"), "no config.json"),
        (sentence_files("Pooling", "Dense") | {"2/config.json": DENSE | {"use_residual": True}}, "use_residual"),
        (
            sentence_files("Pooling", "Dense") | {"2/config.json": DENSE | {"activation_function": "own.Tanh"}},
            "own.Tanh",
        ),
        ({"modules.json": [{"type": "custom_st.Transformer"}]}, "custom_st.Transformer"),
        (
            {
                "modules.json": [
                    {"type": "sentence_transformers.Transformer"},
                    {"type": "sentence_transformers.Pooling", "path": ".."},
                ]
            },
            "'..'",
        ),
        ({"modules.json": {}}, "modules.json must hold a JSON list"),
        ({"modules.json": [1]}, "each with its type"),
        ({POOLING: {"pooling_mode": ["mean", {}]}}, "pooling_mode"),
        ({POOLING: {"pooling_mode_cls_token": "false"}}, "true or false"),
        ({TRANSFORMER: {"max_seq_length": "256"}}, "max_seq_length"),
        ({TRANSFORMER: {"transformer_task": "fill-mask"}}, "fill-mask"),
        ({MODEL: {"model_type": "SparseEncoder"}}, "SparseEncoder"),
        ({MODEL: {"default_prompt_name": "query"}}, "not among its prompts"),
        (
            {MODEL: {"default_prompt_name": "q", "prompts": {"q": "a"}}, POOLING: {"include_prompt": False}},
            "include_prompt",
        ),
    ],
)
def test_what_the_files_ask_for_is_refused_by_name(files, named):
    assert named in denied(ours(published(files=files)), "engine-model").message


@pytest.mark.parametrize(
    ("config", "line", "rule", "named"),
    [
        (BERT | {"position_embedding_type": "relative_key"}, "", "engine-model", "relative_key"),
        (BERT | {"auto_map": {"AutoModel": "own.Model"}}, "", "engine-model", "auto_map"),
        (RERANKER | {"id2label": {"0": "no", "1": "yes"}}, "", "engine-model", "2 labels"),
        (BERT, "--runner generate", "engine-task", "generates no text"),
        (shapes.DENSE | {"architectures": ["Qwen3Model"]}, "--task generate", "engine-task", "generates no text"),
        (BERT, "--convert classify", "engine-task", "no head"),
        (shapes.DENSE, "--runner generate --convert embed", "engine-task", "different things"),
        (shapes.DENSE, "--runner pooling --convert none", "engine-task", "converted"),
        (BERT, "-sc.method=ngram -sc.num_speculative_tokens=2", "engine-task", "--speculative-config"),
        (BERT, "--enable-lora", "engine-task", "--enable-lora"),
        (shapes.DENSE, "--pooler-config.pooling_type=MEAN", "engine-pooler", "nothing is pooled"),
        (shapes.DENSE, "--runner pooling --pooler-config.pooling_type=CLS", "engine-pooler", "same vector"),
        (RERANKER, "--pooler-config.pooling_type=MEAN", "engine-pooler", "first token"),
        (BERT, "--pooler-config.dimensions=385", "engine-pooler", "1 to 384"),
        (BERT | {"matryoshka_dimensions": [64]}, "--pooler-config.dimensions=32", "engine-pooler", "[64, 384]"),
        (BERT, "--pooler-config.normalize=true --pooler-config.use_activation=false", "engine-pooler", "disagree"),
    ],
)
def test_denials(config, line, rule, named):
    assert named in denied(ours(config, args=line.split()), rule).message


@pytest.mark.parametrize("odd", [None, True, -1, 0, 1.5, 1e400, 10**30, "", "text", [], [[]], {}, {"a": {}}])
def test_no_odd_value_raises(odd):
    files = sentence_files("Pooling", "Dense") | {"2/config.json": DENSE, MODEL: {"truncate_dim": 4, "prompts": {}}}
    assert ours(published(files=files)).plan.pooling.dimensions == 4
    for name, content in files.items():
        for changed in (odd, *(content | {key: odd} for key in content if isinstance(content, dict))):
            ours(published(files=files | {name: changed}))
    for key in (*RERANKER, "pad_token_id", "type_vocab_size", "matryoshka_dimensions", "sentence_transformers"):
        ours(RERANKER | {key: odd}, quantization="int8")
        ours(ROBERTA | {key: odd})
    for key in ("task", "pooling_type", "normalize", "dimensions"):
        ours(BERT, args=["--pooler-config", json.dumps({key: odd})])


def test_the_older_flag_and_keys():
    pooling = ours(BERT, args=["--override-pooler-config", '{"pooling_type": "MEAN", "normalize": false}']).plan.pooling
    assert (pooling.modes, pooling.use_activation) == (("mean",), False)
    assert not ours(BERT, args=["--pooler-config", '{"enable_chunked_processing": true}']).admitted
    assert not ours(BERT, args=["--pooler-config", '{"pooling_type": "ALL"}']).admitted


def test_settings_that_change_nothing_say_so():
    assert "no KV cache" in found(ours(BERT, kvCacheDtype="fp8"), "engine-flag-no-effect", "adjustment").message
    assert "prefix-caching-off" in rules(ours(BERT, args=["--enable-prefix-caching"]))


def test_an_encoder_is_no_draft_model():
    draft = BERT | {"vocab_size": shapes.DENSE["vocab_size"]}
    resolution = ours(draft=draft, speculative={"method": "draft_model", "model": "org/draft", "numTokens": 2})
    assert "generates no text" in denied(resolution, MISMATCH.id).message


def test_files_that_were_not_read_leave_the_pooling_open():
    resolution = ours(replace(published(), module_files=None))
    found(resolution, "pooling-unchecked", "unchecked")
    assert (resolution.plan.pooling.modes, resolution.plan.max_model_len) == (None, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_files_come_from_a_folder_or_the_hub_and_through_a_config_map(tmp_path, encoding):
    (tmp_path / "1").mkdir()
    for name, content in (sentence_files() | {"config.json": BERT}).items():
        (tmp_path / name).write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    facts = FactLoader(local=True).load(str(tmp_path))
    with hub_mirror.running({"org/model": tmp_path}) as mirror:
        assert FactLoader(HubConfig(mirror.url, deadline=60)).load("org/model").module_files == facts.module_files
    assert ours(from_config_map(to_config_map(facts), "org/model")).plan == ours(published()).plan
