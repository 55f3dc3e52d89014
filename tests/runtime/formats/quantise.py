"""Turning a tiny checkpoint into an FP8 one, as the published ones are laid out."""

import json
import re

import torch
import transformers
from safetensors.torch import load_file, save_file

SPARED = re.compile(r"embed_tokens|lm_head|\.gate\.|router|expert_gate|in_proj_[ab]\.|weights_proj|eh_proj|mtp\.fc")


def _compressed(**weights):
    group = {"targets": ["Linear"], "weights": {"type": "float", "num_bits": 8, "symmetric": True, **weights}}
    return {"quant_method": "compressed-tensors", "format": "float-quantized", "config_groups": {"group_0": group}}


def _blocks(*size):
    return {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": list(size)}


# The quantization_config, the name of the scales, and the block. Small blocks give a tiny matrix several of them.
FORMATS = {
    "blocks-128": (_blocks(128, 128), "weight_scale_inv", (128, 128)),
    "blocks-32": (_blocks(32, 32), "weight_scale_inv", (32, 32)),
    "compressed-blocks": (_compressed(strategy="block", block_structure=[16, 32]), "weight_scale", (16, 32)),
    "compressed-channels": (_compressed(strategy="channel"), "weight_scale", None),
    "fbgemm": ({"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0}, "weight_scale", None),
}


def round_to_fp8(weight, block):
    """The FP8 values, their scales, and what they stand for. Neighbouring scales differ enough to tell apart."""
    height, width = block or (1, weight.shape[1])
    values, rounded = torch.empty_like(weight, dtype=torch.float8_e4m3fn), torch.empty_like(weight)
    scales = torch.empty(-(-weight.shape[0] // height), -(-weight.shape[1] // width))
    for row in range(scales.shape[0]):
        for column in range(scales.shape[1]):
            place = slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width)
            scales[row, column] = scale = weight[place].abs().max() / 448 * (1 + (row + 2 * column) % 5)
            values[place] = (weight[place] / scale).to(torch.float8_e4m3fn)
            rounded[place] = values[place].float() * scale
    return values, scales, rounded


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _llama4_experts(name, tensor, block, stored):
    """Quantised, Llama 4's [experts, in, out] tensors become a linear layer for each expert."""
    prefix, _, kind = name.removesuffix("_proj").rpartition(".")
    kinds, rounded = kind.split("_"), tensor.clone()
    for index, expert in enumerate(rounded):
        for each, weight in zip(kinds, expert.T.chunk(len(kinds)), strict=True):
            values, scales, exact = round_to_fp8(weight.contiguous(), block)
            stored[f"{prefix}.{index}.{each}_proj."] = values, scales
            weight.copy_(exact)
    return rounded


def quantise(source, folder, form, weights_only=False):
    """Write the FP8 form of `source` into `folder`. Returns transformers' model with the same rounded weights."""
    scheme, scale_name, block = FORMATS[form]
    if weights_only:
        scheme = {key: value for key, value in scheme.items() if key != "activation_scheme"}
    plain, stored, rounded = {}, {}, {}
    for name, tensor in load_file(source / "model.safetensors").items():
        if "feed_forward.experts" in name:
            rounded[name] = _llama4_experts(name, tensor, block, stored)
        elif tensor.ndim == 2 and not SPARED.search(name):
            *stored[name.removesuffix("weight")], rounded[name] = round_to_fp8(tensor, block)
        else:
            plain[name] = rounded[name] = tensor
    for module, (values, scales) in stored.items():
        plain |= {f"{module}weight": values, f"{module}{scale_name}": scales}
    for place, tensors in ((folder, plain), (folder / "rounded", rounded)):
        place.mkdir(exist_ok=True)
        (place / "config.json").write_text((source / "config.json").read_text())
        save_file(tensors, place / "model.safetensors", {"format": "pt"})
    edit_config(folder, quantization_config=scheme)
    return transformers.AutoModelForCausalLM.from_pretrained(folder / "rounded")
