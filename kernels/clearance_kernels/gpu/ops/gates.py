# mypy: allow-untyped-decorators
"""Scaling activations by other activations, or by their position."""

import triton
import triton.language as tl
from torch import Tensor

from clearance_kernels.gpu.sizing import ceil_div, power_of_two
from clearance_kernels.ops.gates import gated_rms_norm, scale_queries, sigmoid_gate

_TILE = 1024


@triton.jit
def sigmoid_gate_kernel(
    out: tl.tensor,
    x: tl.tensor,
    gate: tl.tensor,
    x_stride: tl.tensor,
    gate_stride: tl.tensor,
    WIDTH: tl.constexpr,
    GATE_WIDTH: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inside = columns < WIDTH
    gate += row * gate_stride
    logits = tl.load(gate) if GATE_WIDTH == 1 else tl.load(gate + columns, inside, 0.0)
    gated = tl.load(x + row * x_stride + columns, inside, 0.0).to(tl.float32) * tl.sigmoid(logits.to(tl.float32))
    tl.store(out + row * WIDTH + columns, gated.to(out.dtype.element_ty), inside)


@sigmoid_gate.register("TRITON")
def _sigmoid_gate(x: Tensor, gate: Tensor) -> Tensor:
    (rows, width), out = x.shape, x.new_empty(x.shape)
    sigmoid_gate_kernel[rows, ceil_div(width, _TILE)](
        out, x, gate, x.stride(0), gate.stride(0), WIDTH=width, GATE_WIDTH=gate.shape[1], TILE=_TILE
    )
    return out


def _by_heads(x: Tensor) -> tuple[tuple[int, int], dict[str, int]]:
    """The grid and the tiles for [rows, heads, width]."""
    rows, heads, width = x.shape
    tile_heads = min(power_of_two(heads), max(_TILE // power_of_two(width), 1))
    tiles = {"HEADS": heads, "WIDTH": width, "TILE_HEADS": tile_heads, "TILE_WIDTH": power_of_two(width)}
    return (rows, ceil_div(heads, tile_heads)), tiles


@triton.jit
def gated_rms_norm_kernel(
    out: tl.tensor,
    x: tl.tensor,
    gate: tl.tensor,
    weight: tl.tensor,
    x_row_stride: tl.tensor,
    x_head_stride: tl.tensor,
    gate_row_stride: tl.tensor,
    gate_head_stride: tl.tensor,
    eps: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE_HEADS: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    heads, columns = (
        tl.program_id(1) * TILE_HEADS + tl.arange(0, TILE_HEADS)[:, None],
        tl.arange(0, TILE_WIDTH)[None, :],
    )
    inside = (heads < HEADS) & (columns < WIDTH)
    values = tl.load(x + row * x_row_stride + heads * x_head_stride + columns, inside, 0.0).to(tl.float32)
    gates = tl.load(gate + row * gate_row_stride + heads * gate_head_stride + columns, inside, 0.0).to(tl.float32)
    values *= tl.rsqrt(tl.sum(values * values, 1)[:, None] / WIDTH + eps)
    values *= tl.load(weight + columns, columns < WIDTH, 0.0).to(tl.float32) * gates * tl.sigmoid(gates)
    tl.store(out + (row * HEADS + heads) * WIDTH + columns, values.to(out.dtype.element_ty), inside)


@gated_rms_norm.register("TRITON")
def _gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor, eps: float) -> Tensor:
    (grid, tiles), out = _by_heads(x), x.new_empty(x.shape)
    gated_rms_norm_kernel[grid](out, x, gate, weight, *x.stride()[:2], *gate.stride()[:2], eps, **tiles)
    return out


@triton.jit(do_not_specialize=["positions"])
def scale_queries_kernel(
    out: tl.tensor,
    q: tl.tensor,
    positions: tl.tensor,
    row_stride: tl.tensor,
    head_stride: tl.tensor,
    strength: tl.tensor,
    FIRST: tl.constexpr,
    PERIOD: tl.constexpr,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE_HEADS: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    heads, columns = (
        tl.program_id(1) * TILE_HEADS + tl.arange(0, TILE_HEADS)[:, None],
        tl.arange(0, TILE_WIDTH)[None, :],
    )
    inside = (heads < HEADS) & (columns < WIDTH)
    steps = (tl.load(positions + row) + FIRST) // PERIOD
    values = tl.load(q + row * row_stride + heads * head_stride + columns, inside, 0.0).to(tl.float32)
    values *= 1 + strength * tl.log(1 + steps.to(tl.float32))
    tl.store(out + (row * HEADS + heads) * WIDTH + columns, values.to(out.dtype.element_ty), inside)


@scale_queries.register("TRITON")
def _scale_queries(q: Tensor, positions: Tensor, period: int, strength: float, first: int = 1) -> Tensor:
    (grid, tiles), out = _by_heads(q), q.new_empty(q.shape)
    scale_queries_kernel[grid](out, q, positions, *q.stride()[:2], float(strength), FIRST=first, PERIOD=period, **tiles)
    return out
