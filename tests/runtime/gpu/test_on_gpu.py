"""The whole engine on real GPUs."""

from contextlib import closing

import pytest
import torch

from tests.runtime.checkpoints import assert_matches, generate, open_engine, random_prompts, reference_logits
from tests.runtime.models.tiny import TINY

pytestmark = pytest.mark.gpu

PROMPTS = random_prompts(3, 60, 17)


def open_on_gpu(folder, mode=None, dtype="float32", **keywords):
    engine = open_engine(folder, mode, dtype=dtype, num_gpu_blocks_override=64, **keywords)
    assert (engine.device.type, engine.plan.attention_backend) == ("cuda", "TRITON")
    return closing(engine)


@pytest.mark.parametrize("mode", ["NONE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE"])
def test_every_mode_generates_the_tokens_of_transformers(qwen3, mode):
    folder, model = qwen3
    with open_on_gpu(folder, mode) as engine:
        assert_matches(model, PROMPTS, generate(engine, PROMPTS, 12, stagger=2))


@pytest.mark.parametrize("name", ["llama4", "deepseek_v32", "qwen3_5_moe"])
def test_other_architectures_generate_the_tokens_of_transformers(tmp_path, name):
    model = TINY[name](tmp_path)
    with open_on_gpu(tmp_path) as engine:
        assert_matches(model, PROMPTS, generate(engine, PROMPTS, 12, stagger=2))


def test_encoder_graphs_see_like_transformers(tmp_path):
    pytest.importorskip("PIL")
    from tests.runtime.vision.tiny import answer, assert_sees_like_transformers, picture, save_vision_model

    model = save_vision_model(tmp_path, "qwen3_vl")
    galleries = [[picture(2, 3), picture(1, 2)], [picture(5, 5)]]
    compilation = {"cudagraph_mm_encoder": True, "encoder_cudagraph_token_budgets": [4, 16]}
    with open_on_gpu(tmp_path, compilation_config=compilation) as engine:
        assert_sees_like_transformers(model, galleries, answer(engine, galleries))
    assert engine.stats.encoder["replays"] and engine.stats.encoder["eager"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_stays_near_transformers(qwen3, dtype):
    folder, model = qwen3
    with open_on_gpu(folder, dtype=dtype) as engine:
        results = generate(engine, PROMPTS, 12, stagger=2)
    for prompt, (tokens, logits) in zip(PROMPTS, results, strict=True):
        expected = reference_logits(model, prompt, tokens)
        assert (logits - expected).norm() < 10 * torch.finfo(getattr(torch, dtype)).eps * expected.norm()


@pytest.mark.parametrize(("name", "quantization"), [("llama4", "int8"), ("qwen3_5_moe", "int4")])
def test_integer_weights_give_the_logits_of_the_reference(tmp_path, name, quantization):
    TINY[name](tmp_path)
    settings = {"quantization": quantization, "num_gpu_blocks_override": 64}
    with closing(open_engine(tmp_path, "NONE", dtype="float32", attention_backend="TORCH", **settings)) as engine:
        expected = generate(engine, PROMPTS, 12, stagger=2)
    with open_on_gpu(tmp_path, quantization=quantization) as engine:
        torch.testing.assert_close(generate(engine, PROMPTS, 12, stagger=2), expected, atol=2e-4, rtol=2e-4)


def test_an_fp8_cache_stays_near_transformers(qwen3):
    folder, model = qwen3
    with open_on_gpu(folder, dtype="bfloat16", kv_cache_dtype="fp8") as engine:
        results = generate(engine, PROMPTS, 12, stagger=2)
    for prompt, (tokens, logits) in zip(PROMPTS, results, strict=True):
        expected = reference_logits(model, prompt, tokens)
        assert (logits - expected).norm() < 0.2 * expected.norm()


def test_a_draft_model_changes_no_token(qwen3):
    folder, model = qwen3
    speculation = {"method": "draft_model", "model": str(folder), "num_speculative_tokens": 2}
    with open_on_gpu(folder, speculative_config=speculation) as engine:
        results = generate(engine, PROMPTS, 12, stagger=2)
    assert_matches(model, PROMPTS, [(tokens, logits[: len(tokens)]) for tokens, logits in results])
    assert engine.stats.accepted_tokens


@pytest.mark.parametrize("name", ["deepseek_v32", "qwen3_5_moe"])
def test_mtp_runs_from_graphs_in_bfloat16(tmp_path, name):
    model = TINY[name](tmp_path)
    speculation = {"method": "mtp", "num_speculative_tokens": 2}
    with open_on_gpu(tmp_path, dtype="bfloat16", speculative_config=speculation) as engine:
        results = generate(engine, PROMPTS, 12, stagger=2)
    assert engine.verified and engine.stats.drafter_steps["full"]
    for prompt, (tokens, logits) in zip(PROMPTS, results, strict=True):
        expected = reference_logits(model, prompt, tokens)
        # Loose, since rounding changes some tokens' experts. Unrelated logits would be 1.4 lengths apart.
        assert (logits[: len(tokens)] - expected).norm() < 0.6 * expected.norm()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_ranks_over_nccl_generate_the_tokens_of_transformers(qwen3):
    folder, model = qwen3
    with open_on_gpu(folder, tensor_parallel_size=2) as engine:
        assert_matches(model, PROMPTS, generate(engine, PROMPTS, 12, stagger=2))
    assert not torch.distributed.is_initialized()
