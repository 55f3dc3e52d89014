"""The engine as it starts and steps on a GPU, with meta tensors posing as CUDA's."""

from functools import partial
from unittest import mock

import pytest
import torch

from clearance_runtime import LLM, SamplingParams
from clearance_runtime.devices import device
from clearance_runtime.errors import StartupError
from clearance_runtime.layers.rope import Rope
from tests.runtime.checkpoints import save_tiny
from tests.runtime.gpu.fake_gpu import fake_gpu
from tests.runtime.models import tiny

EVERYTHING = SamplingParams(
    max_tokens=3, top_k=5, top_p=0.9, presence_penalty=0.5, repetition_penalty=1.1, logit_bias={1: 2.0}, logprobs=2
)
ONE_WAIT_A_STEP = [[], *[["event"]] * 4]  # each for the step before, once the next has been queued


def waits_of_each_step(folder, **keywords):
    keywords.setdefault("compilation_config", {"cudagraph_capture_sizes": [4]})
    with fake_gpu() as gpu:
        llm = LLM(folder, skip_tokenizer_init=True, max_num_seqs=2, **keywords)
        engine, step, waits = llm.engine, llm.engine.step, []
        assert (engine.device.type, engine.plan.attention_backend) == ("cuda", "TRITON")
        assert all(cache.data.is_cuda for cache in engine.ranks.worker.caches)

        def watched_step():
            gpu.waits.clear()
            advanced = step()
            waits.append(list(gpu.waits))
            return advanced

        engine.step = watched_step
        llm.generate([[1, 2, 3], [4] * 40], [EVERYTHING, SamplingParams(max_tokens=4, temperature=0)], use_tqdm=False)
        assert gpu.kernels
    return waits, engine.plan


def test_a_step_keeps_to_the_device_and_waits_for_it_once(qwen3):
    waits, plan = waits_of_each_step(qwen3[0], load_format="dummy")
    assert waits == ONE_WAIT_A_STEP
    memory = plan.to_json()["memory"]
    assert memory["measuredCacheBytes"] == pytest.approx(memory["estimatedCacheBytes"], rel=0.1)


def test_a_tensor_made_on_the_host_is_noticed(qwen3, monkeypatch):
    angles = Rope.__call__
    monkeypatch.setattr(Rope, "__call__", lambda rope, batch: torch.zeros(angles(rope, batch).shape))
    with pytest.raises(AssertionError, match="rope_kv_write_kernel got host memory"):
        waits_of_each_step(qwen3[0])


def test_a_copy_that_blocks_is_noticed(qwen3, monkeypatch):
    angles = Rope.__call__
    monkeypatch.setattr(Rope, "__call__", lambda rope, batch: torch.zeros(angles(rope, batch).shape).to("cuda:0"))
    assert waits_of_each_step(qwen3[0])[0] == [["to"], *[["to", "event"]] * 3, ["event"]]


def test_a_draft_model_adds_one_wait_however_many_tokens_it_drafts(qwen3):
    speculation = {"method": "draft_model", "model": str(qwen3[0]), "num_speculative_tokens": 3}
    waits, _ = waits_of_each_step(qwen3[0], speculative_config=speculation)
    assert waits[:2] == [["event"], ["event", "event"]]
    assert max(map(len, waits)) == 2


@pytest.mark.parametrize(
    "save",
    [partial(save_tiny, model_type="opt", ffn_dim=88, num_key_value_heads=4), tiny.llama4],
    ids=["opt", "llama4"],
)
def test_other_architectures_wait_once_too(tmp_path, save):
    save(tmp_path)
    assert waits_of_each_step(tmp_path)[0] == ONE_WAIT_A_STEP


@pytest.mark.parametrize("save", [tiny.deepseek_v32, tiny.qwen3_5_moe])
def test_an_mtp_layer_adds_one_wait(tmp_path, save):
    save(tmp_path)
    waits, _ = waits_of_each_step(tmp_path, speculative_config={"method": "mtp", "num_speculative_tokens": 2})
    assert waits[:2] == [["event"], ["event", "event"]]


@pytest.mark.parametrize("save", [tiny.deepseek_v32, tiny.qwen3_5_moe])
def test_no_batch_compiles_a_kernel_after_start_up(tmp_path, save):
    save(tmp_path)
    with fake_gpu() as gpu:
        llm = LLM(tmp_path, skip_tokenizer_init=True, enforce_eager=True, max_num_seqs=8, max_num_batched_tokens=1024)
        compiled = set(gpu.variants)
        for count, length in ((1, 1), (3, 16), (1, 200), (7, 140)):
            prompts = [[index] * length for index in range(count)]
            llm.reset_prefix_cache()
            llm.generate(prompts, SamplingParams(max_tokens=1, top_k=count, presence_penalty=1), use_tqdm=False)
        assert gpu.variants == compiled


def test_a_gpu_that_cuda_cannot_use_is_not_swapped_for_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(device, "NVIDIA_DEVICE", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", mock.Mock(side_effect=RuntimeError("The NVIDIA driver is too old")))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert device.detect_hardware().is_cpu
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    with pytest.raises(StartupError, match=r"DriverMismatch: CUDA 13\.0 .* too old"):
        device.detect_hardware()
