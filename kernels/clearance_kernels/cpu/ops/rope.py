from torch import Tensor

from clearance_kernels.cpu.launch import Argument, expect_shape, launch, new, strided
from clearance_kernels.ops.rope import rope_angles, rotate


def rotate_arguments(x: Tensor, angles: Tensor | None, out: Tensor) -> tuple[Argument, ...]:
    """A C `Rotate`. With no angles it copies."""
    rows, heads, head_dim = x.shape
    if angles is None:
        return *strided(x), None, 0, 0, heads, head_dim, *strided(out)
    half = min(angles.shape[-1], head_dim) // 2
    expect_shape("angles", angles, rows, 2 * half)
    return *strided(x), *strided(angles), half, heads, head_dim, *strided(out)


@rope_angles.register("CPU")
def _rope_angles(positions: Tensor, frequencies: Tensor, scale: float, axes: Tensor | None = None) -> Tensor:
    rows, (half,) = positions.shape[0], frequencies.shape
    if axes is None:
        expect_shape("positions", positions, rows)
    else:
        expect_shape("axes", axes, half)
    out = new(rows, 2 * half)
    spread = positions, positions.stride(0), positions.shape[1:].numel(), axes
    launch("rope_angles", rows, *spread, frequencies, half, float(scale), *strided(out))
    return out


@rotate.register("CPU")
def _rotate(x: Tensor, angles: Tensor) -> Tensor:
    out = new(*x.shape)
    launch("rotate", x.shape[0], *rotate_arguments(x, angles, out))
    return out
