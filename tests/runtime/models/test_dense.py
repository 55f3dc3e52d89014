import json

import pytest
import torch
import transformers

from clearance_runtime.errors import StartupError
from clearance_runtime.layers.rope import Rope
from tests.runtime.checkpoints import assert_matches, generate, open_engine, random_prompts, save_tiny

PROMPTS = random_prompts(3, 70, 16)
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
YARN = {"factor": 4.0, "original_max_position_embeddings": 64}
OPT = {"ffn_dim": 88, "word_embed_proj_dim": 64, "num_key_value_heads": None}
VARIANTS = {
    "llama": ("llama", {}),
    "llama-tied-biased": ("llama", {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True}),
    "llama-odd-heads": ("llama", {"head_dim": 10, "num_key_value_heads": 1}),
    "llama3-rope": ("llama", {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3}}),
    "yarn": ("llama", {"rope_parameters": {"rope_type": "yarn", "rope_theta": 500.0, **YARN}}),
    "linear-rope": ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0}}),
    "qwen2": ("qwen2", {}),
    "qwen2-sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "opt": ("opt", OPT),
    "opt-350m-style": ("opt", OPT | {"word_embed_proj_dim": 40, "do_layer_norm_before": False}),
}


@pytest.mark.parametrize("backend", ["CPU", "TORCH"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_matches_transformers(tmp_path, variant, backend):
    model_type, overrides = VARIANTS[variant]
    model = save_tiny(tmp_path, model_type, **overrides)
    engine = open_engine(tmp_path, attention_backend=backend)
    assert_matches(model, PROMPTS, generate(engine, PROMPTS, 12, stagger=1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("variant", ["llama", "opt"])
def test_16_bit_weights_are_widened_exactly(tmp_path, variant, dtype):
    model_type, overrides = VARIANTS[variant]
    save_tiny(tmp_path, model_type, **overrides).to(dtype).save_pretrained(tmp_path)
    widened = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    engine = open_engine(tmp_path)
    assert getattr(torch, engine.plan.dtype) == dtype
    assert_matches(widened, PROMPTS, generate(engine, PROMPTS, 8))


@pytest.mark.parametrize("variant", ["llama3-rope", "yarn"])
def test_the_older_spelling_of_rope_settings_means_the_same(tmp_path, variant):
    model = save_tiny(tmp_path, "llama", **VARIANTS[variant][1])
    config = json.loads((tmp_path / "config.json").read_text())
    scaling = config.pop("rope_parameters")
    config["rope_theta"], scaling["type"] = scaling.pop("rope_theta"), scaling.pop("rope_type")
    (tmp_path / "config.json").write_text(json.dumps(config | {"rope_scaling": scaling}))
    assert_matches(model, PROMPTS, generate(open_engine(tmp_path), PROMPTS, 4))


def test_the_comparison_notices_missing_rope(tmp_path, monkeypatch):
    model = save_tiny(tmp_path)
    monkeypatch.setattr(Rope, "__call__", lambda self, batch: None)
    with pytest.raises(AssertionError, match="not close"):
        assert_matches(model, PROMPTS, generate(open_engine(tmp_path), PROMPTS, 4))


@pytest.mark.parametrize(
    ("overrides", "named"),
    [({"hidden_act": "gelu"}, "gelu"), ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic")],
)
def test_an_option_that_is_not_implemented_is_refused(tmp_path, overrides, named):
    save_tiny(tmp_path, **overrides)
    with pytest.raises(StartupError, match=named):
        open_engine(tmp_path)
