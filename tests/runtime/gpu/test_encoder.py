"""The vision encoder as a GPU runs it."""

import pytest

from clearance_kernels.gpu.graph import CudaCapturer
from clearance_runtime import LLM, SamplingParams
from clearance_runtime.devices.device import Device
from tests.kernels.gpu.stand_in import StandInDriver
from tests.runtime.checkpoints import open_engine
from tests.runtime.gpu.fake_gpu import fake_gpu
from tests.runtime.vision.tiny import IMAGE, answer, assert_sees_like_transformers, picture, save_vision_model

GRAPHS = {"cudagraph_mode": "NONE", "cudagraph_mm_encoder": True, "encoder_cudagraph_token_budgets": [3]}


@pytest.fixture(scope="module")
def qwen3_vl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen3_vl")
    return folder, save_vision_model(folder, "qwen3_vl", num_hidden_layers=2)


def test_a_graph_of_triton_kernels_sees_like_transformers(qwen3_vl, monkeypatch):
    folder, model = qwen3_vl
    monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    engine = open_engine(folder, attention_backend="TRITON", compilation_config=GRAPHS)
    galleries = [[picture(1, 2)]]
    assert_sees_like_transformers(model, galleries, answer(engine, galleries, count=1))
    assert engine.stats.encoder["replays"] == engine.stats.encoder["padding_tokens"] == 1


def test_images_add_no_wait_whether_replayed_or_eager(qwen3_vl):
    prompt = {"prompt_token_ids": [5, IMAGE, 7, IMAGE], "multi_modal_data": {"image": [picture(1, 2), picture(3, 3)]}}
    with fake_gpu() as gpu:
        llm = LLM(qwen3_vl[0], skip_tokenizer_init=True, max_num_seqs=2, compilation_config=GRAPHS)
        gpu.waits.clear()
        llm.generate(prompt, SamplingParams(max_tokens=2, temperature=0), use_tqdm=False)
    assert gpu.waits == ["event"] * 2
    assert "packed_attention_kernel" in gpu.kernels
    assert llm.engine.stats.encoder["replays"] == llm.engine.stats.encoder["eager"] == 1
