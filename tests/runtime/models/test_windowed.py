"""Mistral, Mixtral, Gemma 3 and Phi-3 against transformers, in the forms in which they are published."""

import json
import shutil
from contextlib import closing

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from clearance_kernels.gpu.graph import CudaCapturer
from clearance_kernels.op import fallbacks
from clearance_runtime.devices.device import Device
from clearance_runtime.errors import StartupError
from clearance_runtime.layers.named import linear_layers
from tests.kernels.gpu.interpreter import rewire_language_once
from tests.kernels.gpu.stand_in import StandInDriver
from tests.runtime.checkpoints import (
    SHAPES,
    assert_matches,
    generate,
    give_teeth,
    open_engine,
    random_prompts,
    save_tiny,
)
from tests.runtime.formats.quantise import edit_config, quantise
from tests.runtime.models.windowed import FULL, GEMMA, SLIDING, WINDOW, WINDOWED

PROMPTS = random_prompts(60, 7)  # the first is chunked, and the second leaves its window as it decodes
TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 28}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 10.0, "original_max_position_embeddings": 10}
MINISTRAL3 = {"head_dim": 16, "rope_parameters": YARN | {"llama_4_scaling_beta": 0.5}, "max_position_embeddings": 100}
ORIGINAL = 32
FACTORS = {"short_factor": [1.0, 1.1, 1.3, 1.5, 2.0, 2.5], "long_factor": [1.2, 2.0, 3.0, 5.0, 8.0, 13.0]}

rewire_language_once()


def check(folder, model, prompts=PROMPTS, mode="NONE", count=5, **settings):
    with closing(open_engine(folder, mode, (2,), **settings)) as engine:
        assert_matches(model, prompts, generate(engine, prompts, count, stagger=1))
    return engine


def rewrite_config(folder, drop, **changes):
    """Returns what transformers makes of the folder then."""
    path = folder / "config.json"
    config = {key: value for key, value in json.loads(path.read_text()).items() if key not in drop}
    path.write_text(json.dumps(config | changes))
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def rename_tensors(folder, rename):
    tensors = load_file(folder / "model.safetensors")
    save_file({rename(name): tensor for name, tensor in tensors.items()}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("mistral", "mlp.gate_proj"),
        ("mixtral", "block_sparse_moe.experts.3.w3"),
        ("gemma3", "pre_feedforward_layernorm"),
        ("phi3", "self_attn.qkv_proj"),
    ],
)
def test_each_runs_wholly_in_c_and_needs_its_window(tmp_path, name, tensor):
    model, before = WINDOWED[name](tmp_path), fallbacks.total()
    assert f"model.layers.0.{tensor}.weight" in load_file(tmp_path / "model.safetensors")
    check(tmp_path, model, mode="FULL", attention_backend="CPU")
    assert fallbacks.total() == before
    with pytest.raises(AssertionError, match="not close"):
        check(tmp_path, model, hf_overrides={"sliding_window": WINDOW + 1})


VARIANTS = {
    "mistral-nemo": ("mistral", {"sliding_window": None, "head_dim": 8}),
    "ministral": ("ministral", {"head_dim": 16, "sliding_window": WINDOW, "layer_types": [FULL, SLIDING]}),
    "ministral3": ("ministral3", MINISTRAL3 | {"tie_word_embeddings": True}),
    "gemma3-1b": ("gemma3_text", GEMMA | {"sliding_window": WINDOW, "head_dim": 256, "num_key_value_heads": 1}),
    "gemma3-biases": ("gemma3_text", GEMMA | {"attention_bias": True, "tie_word_embeddings": False}),
    "phi3-mini": ("phi3", {"hidden_size": 192, "num_attention_heads": 2, "sliding_window": 31}),
    "phi4-mini": ("phi3", {"partial_rotary_factor": 0.75, "tie_word_embeddings": True, "sliding_window": 262144}),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants(tmp_path, variant):
    model_type, overrides = VARIANTS[variant]
    check(tmp_path, save_tiny(tmp_path, model_type, **overrides))


@pytest.mark.parametrize("name", WINDOWED)
def test_a_config_that_leaves_its_options_to_transformers(tmp_path, name):
    WINDOWED[name](
        tmp_path, **{"head_dim": 256, "num_hidden_layers": 6, "layer_types": None} if name == "gemma3" else {}
    )
    options = ("rope_parameters", "rms_norm_eps", "tie_word_embeddings", "hidden_act", "hidden_activation")
    options += ("partial_rotary_factor", "num_experts_per_tok", "query_pre_attn_scalar", "layer_types")
    drop = (*options, "head_dim") if name == "gemma3" else options
    check(tmp_path, rewrite_config(tmp_path, drop))


def test_gemmas_older_spelling(tmp_path):
    model = WINDOWED["gemma3"](tmp_path)
    older = {"rope_theta": 300.0, "rope_local_base_freq": 50.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    rewrite_config(tmp_path, ("rope_parameters", "layer_types"), sliding_window_pattern=2, **older)
    check(tmp_path, model)


def test_mixtral_under_the_names_of_transformers_modules(tmp_path):
    model = WINDOWED["mixtral"](tmp_path)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    assert "model.layers.0.mlp.experts.gate_up_proj" in model.state_dict()
    check(tmp_path, model)


def save_with_tower(folder, kind, text, **outer):
    config = kind.config_class(text_config=SHAPES | text, vision_config=TOWER, **outer)
    model = give_teeth(kind(config))
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("body", ["language_model.model.", "model.language_model."])
def test_gemma_beside_its_tower_serves_text(tmp_path, body):
    model = save_with_tower(tmp_path, transformers.Gemma3ForConditionalGeneration, GEMMA | {"sliding_window": WINDOW})
    assert "language_model.model.embed_tokens.weight" in load_file(tmp_path / "model.safetensors")
    rename_tensors(tmp_path, lambda name: name.replace("language_model.model.", body))
    assert check(tmp_path, model).plan.encoder is None


@pytest.mark.parametrize(("tied", "said"), [(False, None), (False, True), (True, None)])
def test_mistral_small_has_the_head_that_its_checkpoint_has(tmp_path, tied, said):
    kind = transformers.Mistral3ForConditionalGeneration
    model = save_with_tower(tmp_path, kind, {"head_dim": 16, "model_type": "mistral"}, tie_word_embeddings=tied)
    assert ("language_model.lm_head.weight" in load_file(tmp_path / "model.safetensors")) != tied
    text = json.loads((tmp_path / "config.json").read_text())["text_config"]
    edit_config(tmp_path, tie_word_embeddings=said, text_config=text | {"tie_word_embeddings": None})
    check(tmp_path, model)


def test_a_stored_copy_of_a_tied_embedding_is_held_once(tmp_path):
    model = WINDOWED["gemma3"](tmp_path)
    save_file({name: tensor.clone() for name, tensor in model.state_dict().items()}, tmp_path / "model.safetensors")
    assert "lm_head.weight" in model.state_dict()
    ours = open_engine(tmp_path, "NONE").ranks.worker.model
    assert ours.head is ours.embedding


def test_a_stored_head_is_not_loaded_for_pooling(tmp_path):
    WINDOWED["mistral"](tmp_path)
    engine = open_engine(tmp_path, "NONE", runner="pooling")
    names = [each.name for layer in linear_layers(engine.ranks.worker.model) for each in layer.projections]
    assert "model.embed_tokens" in names and not any("head" in name for name in names)


def test_mistrals_own_weight_file_is_passed_over(tmp_path):
    model = WINDOWED["mistral"](tmp_path)
    (tmp_path / "consolidated.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    shutil.move(tmp_path / "model.safetensors", tmp_path / "model-00001-of-00001.safetensors")
    check(tmp_path, model)
    (tmp_path / "model-00001-of-00001.safetensors").unlink()
    with pytest.raises(StartupError, match=r"only consolidated.safetensors, in Mistral's own format"):
        open_engine(tmp_path)


def save_long_rope(folder, **more):
    rope = {"rope_type": "longrope", "rope_theta": 100.0, **FACTORS, **more}
    return WINDOWED["phi3"](
        folder, rope_parameters=rope, original_max_position_embeddings=ORIGINAL, sliding_window=None
    )


@pytest.mark.parametrize("more", [{}, {"factor": 3.0}, {"attention_factor": 1.5}])
def test_longrope_keeps_to_its_short_factors_by_default(tmp_path, more):
    engine = check(tmp_path, save_long_rope(tmp_path, **more), random_prompts(ORIGINAL - 5, 2))
    assert engine.plan.max_model_len == ORIGINAL


@pytest.mark.parametrize("spelling", ["longrope", "su", "yarn"])
def test_a_longer_context_gives_every_request_the_long_factors(tmp_path, spelling):
    save_long_rope(tmp_path)
    model = rewrite_config(tmp_path, ["rope_parameters"], rope_theta=100.0, rope_scaling={"type": spelling, **FACTORS})
    prompt = random_prompts(ORIGINAL - 3)[0]
    engine = open_engine(tmp_path, "NONE", max_model_len=64)
    ((output, logits),) = generate(engine, [prompt], 8)
    # In one pass that ends beyond the original length, transformers too has the long factors at every position.
    assert_matches(model, [prompt], [(output, logits)])
    with pytest.raises(AssertionError, match="not close"):
        assert_matches(model, [prompt], [(output[:2], logits[:2])])


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.exhaustive) for name in names]


@pytest.mark.parametrize("name", ["phi3", *slow("mistral", "mixtral", "gemma3")])
def test_two_ranks_with_fp8_weights(tmp_path, name):
    """With one KV head, both ranks hold it."""
    WINDOWED[name](tmp_path, num_key_value_heads=1 if name == "gemma3" else 2)
    check(tmp_path, quantise(tmp_path, tmp_path, "blocks-32"), tensor_parallel_size=2, attention_backend="TORCH")


@pytest.mark.parametrize("name", ["gemma3", *slow(*(name for name in VARIANTS if name != "gemma3-biases"))])
def test_full_graphs_of_triton_kernels(tmp_path, monkeypatch, name):
    monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    model_type, overrides = VARIANTS.get(name, ("gemma3_text", GEMMA))
    model = save_tiny(tmp_path, model_type, **overrides | {"sliding_window": 3})
    settings = {"attention_backend": "TRITON", "max_num_seqs": 2, "max_model_len": 32}
    assert check(tmp_path, model, random_prompts(12), "FULL", 2, **settings).stats.steps["full"]


def test_gemma_in_bfloat16_rounds_its_embeddings_scale(tmp_path):
    """The root of 1152, the width of Gemma 3 1B, is 33.94."""
    model = WINDOWED["gemma3"](tmp_path, hidden_size=1152).to(torch.bfloat16)
    model.save_pretrained(tmp_path)
    ours = open_engine(tmp_path, "NONE").ranks.worker.model
    assert ours.embedding_scale == float(model.model.embed_tokens.embed_scale) == 34
