"""The kernels that work on one token at a time."""

import pytest
import torch

from clearance.plan import BLOCK_SIZE
from clearance_kernels.metadata import LatentMetadata
from clearance_kernels.op import use_backend
from clearance_kernels.ops.activation import gated_gelu, gated_silu
from clearance_kernels.ops.attention import rope_kv_write
from clearance_kernels.ops.norm import add_rms_norm, rms_norm
from clearance_kernels.ops.rope import rope_angles, rotate
from tests.kernels.gpu.harness import assert_matches_reference, on_every_target, paged_batch


def angles_at(positions, rotary):
    frequencies = 10_000 ** -torch.linspace(0, 1, rotary // 2, device=positions.device)
    return rope_angles.reference(positions, frequencies, 1.1)


@on_every_target
@pytest.mark.parametrize("width", [8, 576, 4096])
def test_rms_norm(target, width):
    x, residual = target.randn(3, width + 16)[:, 16:], target.randn(3, 2 * width)[:, :width]
    assert_matches_reference(rms_norm, x, target.randn(width), 1e-6)
    assert_matches_reference(add_rms_norm, x, residual, target.randn(width), 1e-6)


@on_every_target
@pytest.mark.parametrize(("heads", "width"), [(1, 16), (9, 80), (16, 128)])
def test_rms_norm_of_each_head(target, heads, width):
    x = target.randn(2, heads + 2, 2 * width)[:, 1:-1, :width]
    assert_matches_reference(rms_norm, x, target.randn(width), 0.1)


@on_every_target
def test_rms_norm_squares_what_half_precision_could_not(target):
    assert_matches_reference(rms_norm, target.randn(2, 64) * 3000, target.randn(64), 1e-6)


@on_every_target
@pytest.mark.parametrize("width", [5, 1024, 1030])
@pytest.mark.filterwarnings("ignore:overflow encountered in exp")  # a gate far below 0 is divided by infinity
def test_gated_activations(target, width):
    for gating in gated_silu, gated_gelu:
        assert_matches_reference(gating, target.randn(3, 2 * width + 8)[:, 8:] * 3)


@on_every_target
@pytest.mark.parametrize(("heads", "head_dim", "rotary"), [(1, 64, 64), (9, 80, 20)])
def test_rotate(target, heads, head_dim, rotary):
    x = target.randn(3, heads, head_dim + 16)[..., 16:]
    assert_matches_reference(rotate, x, angles_at(torch.tensor([0, 7, 40_000], device=target.device), rotary))


@on_every_target
@pytest.mark.parametrize(
    ("heads", "kv_heads", "head_dim", "rotary"), [(4, 2, 16, 16), (9, 9, 80, 0), (14, 2, 96, 96), (2, 1, 256, 64)]
)
def test_rope_kv_write(target, heads, kv_heads, head_dim, rotary):
    metadata, blocks = paged_batch([(2, 17), (1, 32)], target.device, padding=1, unused=1)
    q, k, v = target.randn(4, heads + 2 * kv_heads, head_dim).split([heads, kv_heads, kv_heads], dim=1)
    cache = target.randn(blocks, 2, kv_heads, 2, BLOCK_SIZE, head_dim)[:, 1]
    angles = angles_at(metadata.positions, rotary) if rotary else None
    assert_matches_reference(rope_kv_write, q, k, v, angles, cache, metadata)


def test_another_layer_kinds_metadata_is_refused():
    metadata, blocks = paged_batch([(1, 1)], kind=LatentMetadata)
    x = torch.randn(1, 1, 16)
    with use_backend("TRITON"), pytest.raises(TypeError, match="takes AttentionMetadata"):
        rope_kv_write(x, x, x, None, torch.zeros(blocks, 1, 2, BLOCK_SIZE, 16), metadata)
