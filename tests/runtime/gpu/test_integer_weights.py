"""The engine with integer weights on the Triton kernels."""

import torch

from clearance_kernels.gpu.graph import CudaCapturer
from clearance_runtime import LLM, SamplingParams
from clearance_runtime.devices.device import Device
from clearance_runtime.formats import on_load, second_pass
from tests.kernels.gpu.stand_in import StandInDriver
from tests.kernels.ops.codes import random_codes
from tests.runtime.checkpoints import generate, open_engine, random_prompts, save_tiny
from tests.runtime.gpu.fake_gpu import fake_gpu

EXPERTS = {"num_hidden_layers": 1, "num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 32}


def test_full_and_piecewise_graphs_give_the_logits_of_the_reference(tmp_path, monkeypatch):
    save_tiny(tmp_path, "qwen3_moe", head_dim=8, tie_word_embeddings=True, **EXPERTS)
    settings, prompts = {"quantization": "int4", "max_num_seqs": 2}, random_prompts(2)
    expected = generate(open_engine(tmp_path, "NONE", attention_backend="TORCH", **settings), prompts, 2)
    monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    engine = open_engine(tmp_path, "FULL_AND_PIECEWISE", (2,), attention_backend="TRITON", **settings)
    torch.testing.assert_close(generate(engine, prompts, 2), expected, atol=2e-4, rtol=2e-4)
    assert engine.verified and set(engine.stats.steps) == {"full", "piecewise"}


def test_with_an_fp8_cache_a_step_waits_once_and_compiles_nothing(tmp_path, monkeypatch):
    """Meta tensors hold nothing to quantise. The output head meets each size of tile."""
    monkeypatch.setattr(on_load, "quantise", lambda weights, bits: random_codes(*weights.shape, bits, 32))
    monkeypatch.setattr(second_pass, "quantise", on_load.quantise)
    monkeypatch.setattr(second_pass, "_measure_whole", lambda piece, device: torch.rand(2, piece.shape[1]))
    save_tiny(tmp_path, "qwen3_moe", **EXPERTS)
    settings = {"quantization": "int4", "kv_cache_dtype": "fp8", "max_num_seqs": 130, "max_num_batched_tokens": 400}
    with fake_gpu() as gpu:
        llm = LLM(tmp_path, skip_tokenizer_init=True, enforce_eager=True, **settings)
        compiled = set(gpu.variants)
        for count, length in ((1, 1), (33, 2), (130, 1)):
            gpu.waits.clear()
            prompts = [[index] * length for index in range(count)]
            llm.generate(prompts, SamplingParams(max_tokens=1, temperature=0), use_tqdm=False)
            assert gpu.waits == ["event"]
    assert gpu.variants == compiled
    assert {"int_linear_kernel", "int_grouped_linear_kernel", "int_embedding_kernel"} <= gpu.kernels
