"""Every record under the plan's architectures/, found as admission finds it. A new one is tested without an edit."""

import json
from contextlib import contextmanager
from functools import cache

import pytest
import transformers

from clearance.engines.native.architecture import all_architectures
from clearance.engines.native.buildable import check_plan
from clearance.engines.native.config import Config
from clearance.engines.native.weight_format import all_formats
from clearance.facts.model import ModelFacts
from clearance_runtime.engine.startup import survey_keywords
from clearance_runtime.errors import StartupError
from clearance_runtime.implementations import implementation
from clearance_runtime.worker import Worker, WorkerConfig
from tests.runtime.checkpoints import SHAPES, assert_matches, generate, open_engine, random_prompts, save_tiny
from tests.runtime.models import tiny
from tests.runtime.speculation.heads import Head
from tests.runtime.vision import tiny as vision

DECODERS = [name for name, record in all_architectures().items() if record.causal]  # see ../pooling for the rest
PROMPTS = random_prompts(30, 2)
SIGLIP = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 1, "num_attention_heads": 2}

# By `model_type`, for the configs that SHAPES alone does not make tiny.
SIZES = {
    **{name: {"pad_token_id": 1, "num_labels": 1} for name in ("bert", "roberta", "xlm-roberta")},
    "opt": {"ffn_dim": 88, "word_embed_proj_dim": 64, "num_key_value_heads": None},
    "gemma3_text": {"head_dim": 16},
    "ministral": {"head_dim": 16},
    "llama4_text": tiny.LLAMA4,
    "deepseek_v3": tiny.DEEPSEEK,
    "deepseek_v32": tiny.DEEPSEEK | tiny.INDEXER,
    "qwen3_moe": tiny.QWEN_EXPERTS,
    "qwen3_5_text": tiny.QWEN3_5,
    "qwen3_5_moe_text": tiny.QWEN3_5_MOE,
    "qwen3_vl_text": vision.QWEN3_VL,
    "qwen3_vl_moe_text": vision.QWEN3_VL | tiny.QWEN_EXPERTS,
}
TOWER_SIZES = {
    "llama4": tiny.LLAMA4_VISION,
    "idefics3": SIGLIP,
    "smolvlm": SIGLIP,
    "gemma3": SIGLIP,
    "mistral3": SIGLIP,
}


def tiny_config(kind):
    if "vision_config" not in kind.sub_configs:
        return kind(**SHAPES | SIZES.get(kind.model_type, {}))
    text_type = kind().text_config.model_type
    text = SHAPES | SIZES.get(text_type, {}) | {"model_type": text_type}
    return kind(text_config=text, vision_config=dict(TOWER_SIZES.get(kind.model_type, vision.TOWER)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(name):
        kind, folder = getattr(transformers, name), tmp_path_factory.mktemp(name)
        model = tiny.sharpen(kind(tiny_config(kind.config_class)))
        model.save_pretrained(folder)
        return folder, model

    return save


@pytest.mark.parametrize("name", DECODERS)
def test_text_matches_transformers(saved, name):
    folder, model = saved(name)
    engine = open_engine(folder, "FULL", sizes=(2, 32), language_model_only=True)
    assert_matches(model, PROMPTS, generate(engine, PROMPTS, 4))


@contextmanager
def watching_reads():
    """Gathers (section, key, whether it must be there) for every read of a config."""
    reads, get, index = set(), Config.get, Config.__getitem__

    def watched(read, needed):
        def call(config, key, *default):
            reads.add((config.values.get("model_type"), key, needed))
            return read(config, key, *default)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Config, "get", watched(get, needed=False))
        patch.setattr(Config, "__getitem__", watched(index, needed=True))
        yield reads


def unchecked_reads(folder, **keywords):
    survey = survey_keywords(str(folder), load_format="dummy", **keywords)
    with watching_reads() as checked:
        check_plan(survey.plan, survey.facts.target, survey.facts.draft)
    worker = Worker(WorkerConfig(survey.plan, survey.target, survey.draft, random_weights=True))
    with watching_reads() as built:
        worker.load()
    assert built
    return built - checked


@pytest.mark.parametrize("name", all_architectures())
def test_the_runtime_reads_no_key_that_admission_has_not_checked(saved, name):
    mtp = {"method": "mtp", "num_speculative_tokens": 1} if all_architectures()[name].mtp else None
    assert not unchecked_reads(saved(name)[0], speculative_config=mtp)


def test_nor_does_an_eagle3_head(saved, tmp_path):
    head = {"model": str(Head(64, SHAPES["vocab_size"], [0, 1]).save(tmp_path)), "num_speculative_tokens": 1}
    assert not unchecked_reads(saved("LlamaForCausalLM")[0], speculative_config=head)


def test_every_record_names_code_that_exists():
    names = [record.weight for record in all_formats()]
    for record in all_architectures().values():
        names += [record.model]
        names += [record.mtp.model] if record.mtp else []
        names += [record.vision.tower, record.vision.processor] if record.vision else []
    assert all(callable(implementation(name)) for name in names)


@pytest.mark.parametrize("name", [name for name, record in all_architectures().items() if record.eagle3])
def test_a_record_that_admits_eagle3_has_a_model_that_takes_a_head(saved, tmp_path, name):
    folder, _ = saved(name)
    text = ModelFacts(json.loads((folder / "config.json").read_text()))
    head = Head(text.hidden_size, text.vocab_size, [0, 1]).save(tmp_path)
    draft = {"model": str(head), "num_speculative_tokens": 1}
    engine = open_engine(folder, "NONE", language_model_only=True, speculative_config=draft)
    generate(engine, PROMPTS[1:], 3)
    assert engine.stats.drafts


def test_a_waiver_does_not_get_an_option_past_the_runtime_or_as_far_as_the_weights(tmp_path, monkeypatch):
    save_tiny(tmp_path, hidden_act="gelu")
    (tmp_path / "model.safetensors").unlink()
    monkeypatch.setenv("CLEARANCE_WAIVE", "engine-model")
    with pytest.raises(StartupError, match=r"InvalidModel: .* does not implement hidden_act 'gelu'"):
        open_engine(tmp_path)
