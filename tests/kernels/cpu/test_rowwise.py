"""The kernels that work on each row alone, against their references."""

import pytest
import torch
from torch.testing import assert_close

from clearance_kernels.ops.activation import activate, gated_gelu, gated_silu
from clearance_kernels.ops.norm import add_rms_norm, layer_norm, rms_norm
from clearance_kernels.ops.rope import rope_angles, rotate
from clearance_kernels.ops.rows import add, concat, gather_rows, replace_rows, times
from tests.kernels.cpu.batches import inside_wider, ints

pytestmark = pytest.mark.usefixtures("variant")


def calls(width):
    x, y, heads = inside_wider(5, width), inside_wider(5, width), inside_wider(5, 3, width)
    weight, bias, frequencies = torch.randn(width), torch.randn(width), torch.rand(width)
    yield rms_norm, x, weight, 1e-5
    yield rms_norm, heads, weight, 0.5
    yield add_rms_norm, x, y, weight, 1e-5
    yield layer_norm, x + 3, weight, bias, 1e-5
    yield gated_silu, inside_wider(5, 2 * width)
    yield gated_gelu, inside_wider(5, 2 * width)
    yield from ((activate, x * 3, kind) for kind in ["relu", "gelu", "gelu_tanh"])
    yield gather_rows, x, ints([4, 0, 0, 2, 1, 3, 4])
    yield replace_rows, x, y, ints([0, 1, 0, 7, 0])
    yield add, x, y
    yield times, x, 1.7
    yield concat, x, inside_wider(5, 7)
    yield concat, heads, inside_wider(5, 1, 7).expand(5, 3, 7)
    yield rope_angles, ints([0, 1, 77, 131071]), frequencies, 1.25
    yield rope_angles, torch.randint(999, (5, 4)).int()[:, :3], frequencies, 1, torch.randint(3, (width,)).int()
    yield rotate, inside_wider(5, 3, 2 * width), inside_wider(5, 2 * width)
    yield rotate, inside_wider(5, 3, 2 * width + 5), inside_wider(5, 2 * width)


@pytest.mark.parametrize(("width", "threads"), [(3, 1), (32, 1), (77, 2)])
def test_each_matches_its_reference(width, threads, set_threads):
    set_threads(threads)
    for op, *args in calls(width):
        assert "CPU" in op.versions
        assert_close(op(*args), op.reference(*args), atol=3e-6, rtol=3e-6, msg=lambda text, op=op: f"{op.name}: {text}")


def test_activations_hold_at_extreme_inputs():
    x = torch.tensor([[-1e30, -200, -88, -87, -20, -1e-30, 0, 1e-30, 20, 87, 89, 200, 1e30, torch.nan]])
    gated = torch.cat((x, torch.ones_like(x)), dim=1)
    for gating in gated_silu, gated_gelu:
        assert_close(gating(gated), gating.reference(gated), equal_nan=True)
    for kind in "relu", "gelu", "gelu_tanh":
        assert_close(activate(x, kind), activate.reference(x, kind), equal_nan=True)


def test_an_index_outside_the_input_is_an_error(set_threads):
    set_threads(2)
    with pytest.raises(IndexError, match="gather_rows"):
        gather_rows(torch.randn(3, 4), ints([0, 3]))
    with pytest.raises(IndexError, match="rope_angles"):
        rope_angles(ints([[0, 1, 2]]), torch.rand(2), 1.0, ints([0, 3]))
