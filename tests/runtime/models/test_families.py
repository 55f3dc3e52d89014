"""Each architecture against transformers: its options, its checkpoints' layouts, and that the comparison has teeth."""

from dataclasses import replace

import pytest
import torch
import transformers

from clearance_kernels.op import fallbacks
from clearance_runtime.errors import StartupError
from clearance_runtime.layers.rope import Rope
from tests.runtime.checkpoints import assert_matches, generate, open_engine, random_prompts
from tests.runtime.formats.quantise import edit_config
from tests.runtime.models.tiny import CHUNK, TINY

PROMPTS = random_prompts(5 * CHUNK + 3, 2, 2 * CHUNK - 3)
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 16}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 64}
OPTIONS = {
    "llama4-scout": ("llama4", {"rope_parameters": {"rope_type": "llama3", "rope_theta": 100.0, **LLAMA3}}),
    "llama4-maverick": ("llama4", {"use_qk_norm": False, "moe_layers": None, "interleave_moe_layer_step": 2}),
    "llama4-unchunked": ("llama4", {"attention_chunk_size": None, "attn_temperature_tuning": False}),
    "llama4-two-experts": ("llama4", {"num_experts_per_tok": 2, "attention_bias": True, "rope_parameters": YARN}),
    "deepseek-full-rank-queries": ("deepseek_v3", {"q_lora_rank": None, "rope_interleave": False}),
    "deepseek-one-group": ("deepseek_v3", {"n_group": 1, "topk_group": 1, "norm_topk_prob": False}),
    "deepseek-two-shared": ("deepseek_v32", {"n_shared_experts": 2, "rope_parameters": YARN}),
    "qwen3_5-tied": ("qwen3_5", {"tie_word_embeddings": True, "linear_conv_kernel_dim": 2, "attention_bias": True}),
    "qwen3-moe-normalised": ("qwen3_moe", {"norm_topk_prob": True, "mlp_only_layers": [], "decoder_sparse_step": 2}),
}


def check(folder, model, **keywords):
    assert_matches(model, PROMPTS, generate(open_engine(folder, "NONE", **keywords), PROMPTS, 6, stagger=1))


@pytest.mark.parametrize("backend", ["CPU", "TORCH"])
@pytest.mark.parametrize("name", TINY)
def test_matches_transformers(tiny, name, backend):
    check(*tiny(name), attention_backend=backend)


@pytest.mark.parametrize("option", OPTIONS)
def test_options(tmp_path, option):
    name, overrides = OPTIONS[option]
    check(tmp_path, TINY[name](tmp_path, **overrides))


@pytest.mark.parametrize("name", ["llama4", "deepseek_v32", "qwen3_5_moe"])
def test_bfloat16_weights_in_the_layout_that_transformers_keeps_in_memory(tiny, tmp_path, name):
    """There, one tensor holds all the experts."""
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny(name)[0], dtype=torch.bfloat16)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16()  # transformers spares a few
    model.save_pretrained(tmp_path, save_original_format=False)
    check(tmp_path, transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32))


def test_llama4s_published_config_leaves_its_layer_kinds_to_be_worked_out(tmp_path):
    kinds = {"no_rope_layers": [], "moe_layers": None, "interleave_moe_layer_step": 2}
    model = TINY["llama4"](tmp_path, num_hidden_layers=5, **kinds)
    edit_config(tmp_path, layer_types=None, no_rope_layer_interval=None, **kinds)
    check(tmp_path, model)


@pytest.mark.parametrize(
    ("name", "without"),
    [
        ("llama4", {"attention_chunk_size": 4096}),
        ("llama4", {"attn_temperature_tuning": False}),
        ("llama4", {"use_qk_norm": False}),
        ("deepseek_v32", {"index_topk": 256}),
        ("deepseek_v3", {"topk_group": 4}),
    ],
    ids=str,
)
def test_the_comparison_notices_a_missing_feature(tiny, name, without):
    with pytest.raises(AssertionError, match="not close"):
        check(*tiny(name), hf_overrides=without)


@pytest.mark.parametrize("name", TINY)
def test_the_comparison_notices_missing_rope(tiny, name, monkeypatch):
    angles = Rope.__call__
    monkeypatch.setattr(
        Rope, "__call__", lambda rope, batch: angles(rope, replace(batch, positions=0 * batch.positions))
    )
    with pytest.raises(AssertionError, match="not close"):
        check(*tiny(name))


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("deepseek_v3", {"scoring_func": "softmax"}), ("qwen3_5", {"output_gate_type": "sigmoid"})],
    ids=str,
)
def test_an_option_that_is_not_implemented_is_refused(tiny, name, overrides):
    with pytest.raises(StartupError, match=next(iter(overrides))):
        open_engine(tiny(name)[0], hf_overrides=overrides)


@pytest.mark.parametrize("mode", ["FULL", "FULL_AND_PIECEWISE"])
def test_llama4_crosses_chunk_edges_in_mixed_batches_under_graphs(tiny, mode, monkeypatch):
    folder, model = tiny("llama4")
    engine = open_engine(folder, mode, sizes=(2, 4, 16), max_num_batched_tokens=16)
    worker, mixed_crossings = engine.ranks.worker, []

    def watched(step, execute=worker.execute):
        logits, ran = execute(step)
        if max(step.lengths) > 1:
            mixed_crossings.extend(ran for span in zip(step.starts, step.lengths, strict=True) if span == (CHUNK, 1))
        return logits, ran

    monkeypatch.setattr(worker, "execute", watched)
    prompts = random_prompts(CHUNK - 2, 6 * CHUNK + 1, 4 * CHUNK - 1)
    assert_matches(model, prompts, generate(engine, prompts, CHUNK + 4, stagger=1))
    assert mixed_crossings == ["full" if mode == "FULL" else "piecewise"]
    assert engine.verified and "eager" not in engine.stats.steps


@pytest.mark.parametrize("name", ["llama4", "qwen3_5", "qwen3_5_moe", "qwen3_moe"])
def test_wholly_in_c_a_request_gets_the_same_bits_alone_and_eager_as_batched_and_captured(tiny, name):
    folder, before = tiny(name)[0], fallbacks.total()
    eager = open_engine(folder, "NONE", max_num_batched_tokens=128)
    alone = [generate(eager, [prompt], 8)[0] for prompt in PROMPTS]
    together = generate(open_engine(folder, "FULL", max_num_batched_tokens=24), PROMPTS, 8, stagger=1)
    assert all(torch.equal(logits, expected) for (_, logits), (_, expected) in zip(together, alone, strict=True))
    assert fallbacks.total() == before
