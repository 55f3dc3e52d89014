"""GGUF models at admission."""

from dataclasses import replace

import httpx
import numpy
import pytest

from clearance.facts.hub import HubConfig
from clearance.facts.model import Gap
from clearance.loader import FactLoader, from_config_map, to_config_map
from clearance.resolve import resolve
from tests.gguf_files import blank, write_blank
from tests.plan import shapes
from tests.plan.resolving import VLLM, denied, found, ours, rules, workload
from tools import hub_mirror

OFFLINE = HubConfig(offline=True)


def admit(source, hub=OFFLINE, local=True, **fields):
    served = workload(model={"source": str(source)}, **fields)
    return resolve(served, FactLoader(hub, local=local).facts_for(served))


def test_the_plan_comes_from_the_header(tmp_path):
    path = write_blank(tmp_path / "m.gguf")
    resolution = admit(path, args=["--load-format", "gguf"])
    plan = resolution.plan
    assert (resolution.findings, plan.quantization, plan.max_model_len, plan.dtype) == ((), "gguf", 256, "bfloat16")
    assert "256" in denied(admit(path, args=["--max-model-len", "300"]), "context-too-long").message
    assert ours(from_config_map(to_config_map(FactLoader(OFFLINE, local=True).load(str(path))), "m")).plan == plan


@pytest.mark.parametrize(
    ("change", "rule", "name"),
    [
        ({"architecture": "gemma3"}, "engine-model", "the GGUF architecture gemma3"),
        ({"architecture": "qwen3moe"}, "engine-model", "the GGUF architecture qwen3moe"),
        ({"tensors": {"blk.0.ffn_up_exps.weight": blank("Q8_0", 8, 32)}}, "engine-model", "a mixture of experts"),
        ({"tensors": {"rope_factors_long.weight": numpy.ones(8, "f")}}, "engine-model", "rope_factors_long.weight"),
        ({"tensors": {"blk.0.attn_q_norm.weight": numpy.ones(8, "f")}}, "engine-model", "blk.N.attn_q_norm.weight"),
        ({"sizes": {"rope.dimension_count": 8}}, "engine-model", "llama.rope.dimension_count 8"),
        ({"sizes": {"rope.scaling.type": "longrope"}}, "engine-model", "longrope RoPE"),
        ({"sizes": {"attention.causal": False}}, "engine-model", "is_causal"),
        ({"tensors": {"blk.1.attn_q.weight": blank("IQ4_XS", 8, 256)}}, "engine-quantization", "IQ4_XS"),
        ({"tensors": {"output.weight": blank("MXFP4", 128, 64)}}, "engine-quantization", "MXFP4"),
        ({"metadata": {"tokenizer.ggml.pre": "falcon"}}, "engine-gguf-tokenizer", "pre-tokenizer falcon"),
        ({"metadata": {"tokenizer.ggml.pre": None}}, "engine-gguf-tokenizer", "no tokenizer.ggml.pre"),
        ({"metadata": {"tokenizer.ggml.model": "t5"}}, "engine-gguf-tokenizer", "tokenizer t5"),
    ],
)
def test_what_we_lack_is_denied_by_name(tmp_path, change, rule, name):
    path = write_blank(tmp_path / "m.gguf", **change)
    assert name in denied(admit(path), rule).message
    assert admit(path, args=["--tokenizer", "org/model"]).admitted == (rule == "engine-gguf-tokenizer")


def test_a_load_format_is_honoured_or_refused(tmp_path):
    for asked in ("dummy", "safetensors", "hf"):
        denied(admit("org/m:Q8_0", args=["--load-format", asked]), "engine-load-format")
    denied(ours(args=["--load-format", "gguf"]), "engine-load-format")
    assert admit("pvc://ollama/blobs/sha256-1", local=False, args=["--load-format", "gguf"]).admitted


def test_a_file_out_of_sight_is_unchecked_unless_its_name_shows_a_fault(tmp_path):
    assert "only the pod" in found(admit("pvc://m/m.gguf", local=False), "model-facts-missing", "unchecked").message
    assert admit("hf://org/m-GGUF:Q4_K_M").admitted
    assert "UD-IQ2_M" in denied(admit("hf://org/m-GGUF:UD-IQ2_M"), "engine-quantization").message
    (tmp_path / "m.gguf").write_text("version https://git-lfs.github.com/spec/v1")
    assert "GGUF file (it is a Git LFS pointer" in found(admit(tmp_path / "m.gguf"), "model-facts-missing").message


def test_the_original_models_config_denies_no_file():
    original, model = (
        shapes.DENSE | {"architectures": ["InternLM3ForCausalLM"]},
        {"source": "pvc://m/m.gguf", "id": "org/m"},
    )
    resolution = ours(original, model=model, args=["--quantization", "gguf"])
    assert resolution.admitted
    assert "InternLM3ForCausalLM" in found(resolution, "engine-model", "warning").message


def test_vllm_is_not_judged_by_the_header(tmp_path):
    resolution = admit(write_blank(tmp_path / "m.gguf", "gemma3"), engine=VLLM)
    assert resolution.admitted
    assert "model-facts-missing" in rules(resolution)


def test_the_header_is_read_from_the_hub(tmp_path):
    write_blank(tmp_path / "m-Q4_0.gguf", split_max_tensors=1)
    write_blank(tmp_path / "m-Q8_0.gguf", "phi3")
    (tmp_path / "m-Q6_K.gguf").write_bytes((tmp_path / "m-Q8_0.gguf").read_bytes()[:-40])
    with hub_mirror.running({"org/m-GGUF": tmp_path}) as mirror:
        hub = HubConfig(mirror.url, deadline=60)
        assert admit("hf://org/m-GGUF:Q4_0", hub, local=False).plan.max_model_len == 256
        assert "phi3" in denied(admit("org/m-GGUF/m-Q8_0.gguf", hub, local=False), "engine-model").message
        for source, cause in {"org/m-GGUF:Q2_K": "it has m-Q4_0-00001", "org/m-GGUF:Q6_K": "cut short"}.items():
            assert cause in found(admit(source, hub), "model-facts-missing", "unchecked").message


@pytest.mark.parametrize(
    ("storage", "follows", "is_read"),
    [
        ("https://cdn.hf.co/1", True, True),
        ("https://cdn.hf.co/1", False, False),
        ("http://cdn.hf.co/1", True, False),
        ("https://storage.example/1", True, False),
    ],
)
def test_only_the_command_follows_to_the_hubs_storage_and_with_no_token(
    tmp_path, monkeypatch, storage, follows, is_read
):
    data, tokens = write_blank(tmp_path / "m.gguf").read_bytes(), {}

    def answer(transport, request):
        tokens[request.url.host] = request.headers.get("authorization")
        is_hub = request.url.host == "hub.example"
        return httpx.Response(302, headers={"location": storage}) if is_hub else httpx.Response(200, content=data)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", answer)
    hub = replace(HubConfig("https://hub.example", "secret", deadline=60), follows_to_storage=follows)
    facts = FactLoader(hub).load("org/m/m.gguf")
    assert facts.num_layers == 2 if is_read else facts.gap is Gap.HUB_DOWN
    assert tokens == {"hub.example": "Bearer secret"} | ({"cdn.hf.co": None} if is_read else {})
