"""FP8 checkpoints that declare FP8 activations, against transformers with each linear layer's input rounded."""

import logging

import pytest
import torch
from safetensors.torch import load_file, save_file

from clearance_kernels.gpu.graph import CudaCapturer
from clearance_kernels.gpu.ops import fp8 as launcher
from clearance_kernels.ops.fp8 import Fp8Activations, rounded, without_fp8_products
from clearance_runtime import LLM, SamplingParams
from clearance_runtime.devices.device import Device
from clearance_runtime.formats import fp8
from tests.kernels.gpu.stand_in import StandInDriver
from tests.runtime.checkpoints import assert_matches, generate, open_engine, random_prompts, save_tiny
from tests.runtime.formats.quantise import FORMATS, SPARED, edit_config, quantise
from tests.runtime.gpu.fake_gpu import fake_gpu
from tests.runtime.models.tiny import TINY

PROMPTS = random_prompts(3)
STATIC = FORMATS["blocks-32"][0] | {"activation_scheme": "static"}
INPUT_SCALES = {"q_proj": 0.002, "k_proj": 0.005, "v_proj": 0.003, "o_proj": 0.02, "down_proj": 0.03}
INPUT_SCALES |= {"gate_proj": 0.006, "up_proj": 0.004}


@pytest.fixture
def log(caplog):
    fp8._log_once.cache_clear()
    caplog.set_level(logging.INFO, fp8.logger.name)
    return caplog


@pytest.fixture
def reference_rounds(monkeypatch):
    """Lets the TORCH backend stand in for the kernels, which are slow to interpret."""
    monkeypatch.setitem(without_fp8_products.versions, "TORCH", lambda *_: None)


def checkpoint(folder, form):
    save_tiny(folder, num_hidden_layers=1)
    return quantise(folder, folder, form)


def round_inputs(model, scheme_of):
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear) and not SPARED.search(name):
            scheme = scheme_of(name.rpartition(".")[2])
            layer.register_forward_pre_hook(lambda _, inputs, scheme=scheme: rounded(inputs[0], scheme))
    return model


def results(folder, backend="TORCH"):
    return generate(open_engine(folder, "NONE", attention_backend=backend), PROMPTS, 2)


def test_the_kernels_round_by_group_in_a_full_graph(tmp_path, monkeypatch, log):
    monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    model = checkpoint(tmp_path, "blocks-32")
    engine = open_engine(tmp_path, "FULL", (3,), attention_backend="TRITON", max_num_seqs=1, max_model_len=16)
    found = generate(engine, PROMPTS, 2)
    assert set(engine.stats.steps) == {"full"}
    assert log.text.count("multiply FP8 activations, with a scale for each 32 features") == 1
    with pytest.raises(AssertionError):
        assert_matches(model, PROMPTS, found)
    assert_matches(round_inputs(model, lambda name: Fp8Activations(32)), PROMPTS, found)


def test_fbgemms_ceiling(tmp_path, reference_rounds):
    model = round_inputs(checkpoint(tmp_path, "fbgemm"), lambda name: Fp8Activations(ceiling=1.5))
    edit_config(tmp_path, quantization_config={"quant_method": "fbgemm_fp8", "activation_scale_ub": 1.5})
    assert_matches(model, PROMPTS, results(tmp_path))


def add_input_scales(folder, scale_of):
    tensors = load_file(folder / "model.safetensors")
    layers = [name.removesuffix(".weight_scale_inv") for name in tensors if name.endswith("scale_inv")]
    scales = {f"{layer}.input_scale": torch.tensor(scale_of(layer)) for layer in layers}
    save_file(tensors | scales, folder / "model.safetensors")
    edit_config(folder, quantization_config=STATIC)


def test_layers_that_run_as_one_take_their_largest_static_scale(tmp_path, reference_rounds):
    model = checkpoint(tmp_path, "blocks-32")
    add_input_scales(tmp_path, lambda layer: INPUT_SCALES[layer.rpartition(".")[2]])
    used = INPUT_SCALES | {"q_proj": 0.005, "v_proj": 0.005, "up_proj": 0.006}
    assert_matches(round_inputs(model, lambda name: Fp8Activations(scale=used[name])), PROMPTS, results(tmp_path))


def test_so_do_a_layers_experts(tmp_path, reference_rounds, monkeypatch):
    TINY["qwen3_5_moe"](tmp_path, num_hidden_layers=1, layer_types=["full_attention"])
    quantise(tmp_path, tmp_path, "blocks-32")
    add_input_scales(tmp_path, lambda layer: [0.5 if ".experts.1.up" in layer else 0.25])
    seen, multiply = [], fp8.grouped_linear
    monkeypatch.setattr(fp8, "grouped_linear", lambda *args: seen.append(args[1].activations.scale) or multiply(*args))
    results(tmp_path)
    assert seen[:2] == [0.5, 0.25]


@pytest.mark.parametrize("scale", [None, 0.0, torch.nan])
def test_a_static_scheme_without_usable_scales_keeps_precision(tmp_path, reference_rounds, log, scale):
    model = checkpoint(tmp_path, "blocks-32")
    edit_config(tmp_path, quantization_config=STATIC)
    if scale is not None:
        add_input_scales(tmp_path, lambda layer: scale)
    assert_matches(model, PROMPTS, results(tmp_path))
    assert "no positive input_scale" in log.text


@pytest.mark.parametrize(
    ("form", "capability", "changes", "reason"),
    [
        ("blocks-32", 89, {}, None),
        ("blocks-32", 86, {}, "need capability 8.9, and this GPU has 8.6"),
        ("compressed-channels", 90, {}, "declares no scheme"),
        ("blocks-32", 90, {"weight_block_size": [32, 16]}, "take 32 features at once"),
    ],
)
def test_the_log_says_which_runs_and_serving_compiles_nothing(
    tmp_path, monkeypatch, log, form, capability, changes, reason
):
    monkeypatch.setattr(launcher, "capability", lambda device: capability)
    save_tiny(tmp_path, num_hidden_layers=1, intermediate_size=96)
    edit_config(tmp_path, quantization_config=FORMATS[form][0] | changes)
    settings = {"load_format": "dummy", "max_num_seqs": 4, "max_num_batched_tokens": 400}
    with fake_gpu() as gpu:
        llm = LLM(tmp_path, skip_tokenizer_init=True, enforce_eager=True, **settings)
        compiled = set(gpu.variants)
        for length in (1, 48, 130):
            llm.generate([[length] * length], SamplingParams(max_tokens=1, temperature=0), use_tqdm=False)
    assert gpu.variants == compiled
    assert ("round_activations_kernel" in gpu.kernels) == (reason is None)
    assert (reason or "multiply FP8 activations") in log.text
