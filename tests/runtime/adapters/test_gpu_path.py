"""Adapters as a GPU would run them: on fake devices, and under the stand-in for CUDA graphs."""

import pytest

from clearance_kernels.gpu.graph import CudaCapturer
from clearance_runtime import LLM, LoRARequest, SamplingParams
from clearance_runtime.devices.device import Device
from tests.kernels.gpu.stand_in import StandInDriver
from tests.runtime.adapters.peft_files import generate_with, open_with
from tests.runtime.checkpoints import assert_matches
from tests.runtime.gpu.fake_gpu import fake_gpu


def test_a_step_with_a_loaded_adapter_keeps_to_the_device_and_waits_no_more(family):
    settings = {"enable_lora": True, "load_format": "dummy", "dtype": "bfloat16", "max_num_seqs": 2}
    adapter = LoRARequest("with-head", 1, family.paths[2])
    with fake_gpu() as gpu:
        graphs = {"cudagraph_capture_sizes": [2]}
        llm = LLM(family.folder, skip_tokenizer_init=True, compilation_config=graphs, **settings)
        waits = []
        for request in (None, adapter, adapter):
            gpu.waits.clear()
            llm.generate([[1] * 9], SamplingParams(max_tokens=3, temperature=0), lora_request=request)
            waits.append(list(gpu.waits))
    assert waits[0] == waits[2]


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["FULL", "PIECEWISE"])
def test_a_graph_serves_adapters_that_were_loaded_after_its_capture(family, monkeypatch, mode):
    monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    settings = {"attention_backend": "TRITON", "max_loras": 1, "max_num_seqs": 2, "max_model_len": 32}
    engine = open_with(family.folder, family.paths, mode, sizes=(4,), **settings)
    for adapter, result in zip((3, 0, 1), generate_with(engine, [[5, 6]] * 3, (3, 0, 1), 2), strict=True):
        assert_matches(family.models[adapter], [[5, 6]], [result])
    assert set(engine.stats.steps) == {mode.lower()}
