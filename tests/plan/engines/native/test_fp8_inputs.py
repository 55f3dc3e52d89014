"""Which FP8 checkpoints ask for FP8 activations."""

import pytest

from clearance.engines.native.formats.fp8 import Fp8Inputs, fp8_inputs
from clearance.facts.model import ModelFacts

BLOCKS = {"quant_method": "fp8", "weight_block_size": [64, 128]}
FLOAT = {"type": "float", "num_bits": 8, "symmetric": True}
BY_TOKEN = FLOAT | {"dynamic": True, "strategy": "token", "group_size": None}


def compressed(*inputs):
    weights = FLOAT | {"strategy": "channel"}
    groups = {str(index): {"weights": weights, "input_activations": each} for index, each in enumerate(inputs)}
    return {"quant_method": "compressed-tensors", "format": "float-quantized", "config_groups": groups}


def read(section):
    return fp8_inputs(ModelFacts({"quantization_config": section}))


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        (BLOCKS | {"activation_scheme": "dynamic"}, Fp8Inputs(group=128)),
        (BLOCKS | {"activation_scheme": "dynamic", "scale_fmt": "ue8m0"}, Fp8Inputs(group=128, power_of_two=True)),
        (BLOCKS | {"activation_scheme": "static"}, Fp8Inputs(static=True)),
        ({"quant_method": "fbgemm_fp8"}, Fp8Inputs(ceiling=1200)),
        ({"quant_method": "fbgemm_fp8", "activation_scale_ub": 30}, Fp8Inputs(ceiling=30)),
        (compressed(BY_TOKEN, BY_TOKEN | {"strategy": "tensor"}), Fp8Inputs()),
        (compressed(BY_TOKEN | {"strategy": "group", "group_size": 128}), Fp8Inputs(group=128)),
        (compressed(FLOAT | {"strategy": "tensor", "dynamic": False}), Fp8Inputs(static=True)),
    ],
)
def test_declared_schemes(section, expected):
    assert read(section) == expected


@pytest.mark.parametrize(
    ("section", "reason"),
    [
        (BLOCKS, "declares no scheme"),
        (compressed(None), "declares no scheme"),
        (compressed(BY_TOKEN, None), "groups differ"),
        (BLOCKS | {"activation_scheme": ["dynamic"]}, "activation_scheme list"),
        (compressed(BY_TOKEN | {"type": "int"}), "only symmetric FP8"),
        (compressed(BY_TOKEN | {"symmetric": False}), "only symmetric FP8"),
        (compressed(BY_TOKEN | {"dynamic": False}), "only symmetric FP8"),
        (compressed(BY_TOKEN | {"strategy": "group", "group_size": "128"}), "only symmetric FP8"),
        *(({"quant_method": "fbgemm_fp8", "activation_scale_ub": bad}, "no usable") for bad in (0, None, 10**400)),
    ],
)
def test_anything_else_keeps_their_precision(section, reason):
    assert reason in read(section)
