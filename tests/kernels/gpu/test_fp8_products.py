"""FP8 weights times FP8 activations."""

from dataclasses import replace

import pytest
import torch

from clearance_kernels.gpu import matmul
from clearance_kernels.gpu.fp8_matmul import round_activations
from clearance_kernels.gpu.sizing import capability
from clearance_kernels.op import use_backend
from clearance_kernels.ops.experts import Experts, grouped_linear
from clearance_kernels.ops.fp8 import Fp8Activations, rounded
from clearance_kernels.ops.linear import Fp8Matrix, fp8_linear
from clearance_kernels.ops.routing import group_pairs
from tests.kernels.gpu.harness import assert_matches_reference, on_every_target, on_fewer_targets
from tests.kernels.ops.calls import ints
from tests.kernels.ops.test_triton_versions import FP8, fp8

SCHEMES = {
    "by token": Fp8Activations(),
    "under a ceiling": Fp8Activations(ceiling=1.5),
    "by group": Fp8Activations(96),
    "powers of two": Fp8Activations(128, power_of_two=True),
    "static": Fp8Activations(scale=0.004),
}


@pytest.fixture(autouse=True)
def needs_the_instructions(request):
    if request.node.get_closest_marker("gpu") and capability(torch.device("cuda", 0)) < 89:
        pytest.skip("needs capability 8.9")


def check(target, op, *args):
    """An H100 sums FP8 products with fewer bits than float32 has."""
    assert_matches_reference(op, *args, tolerance=None if target.device == "cpu" else 3e-2)


def test_what_each_scheme_means():
    x = torch.tensor([[448.0, 17.0, -19.0, 0.0, 0.0, 0.0, 3.0, 1.1]])
    assert rounded(x, Fp8Activations()).tolist() == [[448, 16, -20, 0, 0, 0, 3, 1.125]]  # ties go to even
    assert rounded(x, Fp8Activations(ceiling=14))[0, :3].tolist() == [14, 14, -14]
    assert rounded(x, Fp8Activations(scale=0.5))[0, :2].tolist() == [224, 16]
    assert rounded(x, Fp8Activations(3))[0, 3:].tolist() == pytest.approx([0, 0, 0, 3, 160 * 3 / 448])
    assert rounded(x, Fp8Activations(3, power_of_two=True))[0, 6:].tolist() == [3, 1.125]


@on_every_target
@pytest.mark.parametrize("scheme", SCHEMES)
def test_activations_are_rounded_as_the_reference_does_to_the_bit(target, scheme):
    x = target.randn(2, 2, 2200)[:, :, :2100]
    x[0, 1] = 0
    values, scales = round_activations(x, SCHEMES[scheme])
    spread = scales.repeat_interleave(SCHEMES[scheme].group_in(2100), -1)[..., :2100]
    assert torch.equal(values.float() * spread, rounded(x, SCHEMES[scheme]))


@on_every_target
@pytest.mark.parametrize(
    ("rows", "features", "block", "scheme"),
    [
        (1, 150, (128, 128), "powers of two"),
        (2, 1000, (1, 1000), "by token"),  # in splits
        (2, 1000, (8, 64), "static"),
        (33, 150, (1, 150), "by group"),
    ],
)
def test_linear_layers(target, rows, features, block, scheme):
    data, scales = fp8(target, 70, features, block=block)
    matrix = Fp8Matrix(data, 70, features, FP8, target.randn(70), scales=scales, block=block)
    x = target.randn(rows, features + 10)[:, :features]
    check(target, fp8_linear, x, replace(matrix, activations=SCHEMES[scheme]))


@on_fewer_targets
@pytest.mark.parametrize(("tokens", "inputs"), [(20, 1), (3, 2), pytest.param(200, 1, marks=pytest.mark.exhaustive)])
def test_experts_with_one_input_for_a_token_or_one_for_each_pair(target, tokens, inputs):
    data, scales = fp8(target, 3, 70, 72, block=(64, 32))
    experts = Experts(data, 3, 70, 72, FP8, scales, (64, 32), Fp8Activations(32))
    x = target.randn(tokens, inputs, 72).expand(-1, 2, -1)
    chosen = ints([0, 2, 2], x)[torch.randint(3, (tokens, 2))]
    check(target, grouped_linear, x, experts, *group_pairs.reference(chosen, 3), target.randn(tokens, 2).float())


@on_every_target
def test_weights_alone_are_widened_to_the_same_bits_without_the_type(target, monkeypatch):
    data, scales = fp8(target, 70, 40, block=(8, 12))
    data[:, 0] = torch.arange(70) % 16 | 0x80  # subnormals
    x, matrix = target.randn(3, 40), Fp8Matrix(data, 70, 40, FP8, scales=scales, block=(8, 12))
    with use_backend("TRITON"):
        converted = fp8_linear(x, matrix)
        monkeypatch.setattr(matmul, "capability", lambda device: 80)
        assert torch.equal(fp8_linear(x, matrix), converted)
