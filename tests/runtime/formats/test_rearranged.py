"""The libraries' dense samples, rearranged as a Phi-3 and as a Mixtral that must give the same logits."""

import copy
import json
import re

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.runtime.checkpoints import assert_matches
from tests.runtime.formats.test_published import PROMPTS, SAMPLES, read_json, reference, run

STACKS = {"self_attn.qkv_proj": ("q_proj", "k_proj", "v_proj"), "mlp.gate_up_proj": ("gate_proj", "up_proj")}
EXPERT = {"gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}


def stack(kind, parts):
    if kind in ("g_idx", "weight_g_idx"):  # of the columns, which the parts share
        assert all(torch.equal(part, parts[0]) for part in parts)
        return parts[0]
    if kind == "weight_shape":
        return torch.stack([sum(part[0] for part in parts), parts[0][1]])
    return torch.cat(parts, dim=0 if kind.startswith("weight") else 1)


def as_phi3(tensors):
    for stacked, names in STACKS.items():
        block = stacked.split(".")[0]
        for found in filter(None, [re.fullmatch(rf"(.*)\.{block}\.{names[0]}\.(\w+)", key) for key in tensors]):
            layer, kind = found.groups()
            parts = [tensors.pop(f"{layer}.{block}.{name}.{kind}") for name in names]
            tensors[f"{layer}.{stacked}.{kind}"] = stack(kind, parts)
    return {"architectures": ["Phi3ForCausalLM"], "model_type": "phi3"}


def as_mixtral(tensors):
    """Every expert is the MLP, and the router's weights sum to 1."""
    for found in filter(None, [re.fullmatch(r"(.*)\.mlp\.(\w+)\.(\w+)", key) for key in tensors]):
        tensor, block = tensors.pop(found[0]), f"{found[1]}.block_sparse_moe"
        tensors |= {f"{block}.experts.{index}.{EXPERT[found[2]]}.{found[3]}": tensor.clone() for index in range(3)}
        tensors[f"{block}.gate.weight"] = torch.randn(3, 64, generator=torch.Generator().manual_seed(0))
    return {"architectures": ["MixtralForCausalLM"], "model_type": "mixtral", "num_local_experts": 3}


@pytest.mark.parametrize(
    ("name", "rearrange"),
    [
        ("awq", as_phi3),
        ("gptq-act-order", as_phi3),
        ("compressed-act-order", as_phi3),
        ("awq", as_mixtral),
        ("gptq-asymmetric", as_mixtral),
    ],
)
def test_they_stay_in_integers_and_match_transformers(tmp_path, name, rearrange):
    tensors, model = load_file(SAMPLES / name / "model.safetensors"), copy.deepcopy(reference(name))
    for key in [key for key in tensors if key.endswith(".bias")]:  # AWQ's sample is a Qwen2
        del tensors[key]
        model.get_parameter(key).data.zero_()
    config = read_json(SAMPLES / name, "config.json") | rearrange(tensors)
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(tensors, tmp_path / "model.safetensors")
    results, in_integers = run(tmp_path)
    assert_matches(model, PROMPTS, results)
    assert sum(in_integers) == sum(run(SAMPLES / name)[1]) > 0
