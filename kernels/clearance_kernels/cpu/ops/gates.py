from torch import Tensor

from clearance_kernels.cpu.launch import expect_shape, launch, new, strided
from clearance_kernels.ops.gates import gated_rms_norm, scale_queries, sigmoid_gate
from clearance_kernels.ops.norm import rms_norm


@sigmoid_gate.register("CPU")
def _sigmoid_gate(x: Tensor, gate: Tensor) -> Tensor:
    rows, width = x.shape
    gate_width = 1 if gate.shape[-1] == 1 else width
    expect_shape("gate", gate, rows, gate_width)
    out = new(rows, width)
    launch("sigmoid_gate", rows, *strided(x), *strided(gate), width, gate_width, *strided(out))
    return out


@gated_rms_norm.register("CPU")
def _gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor, eps: float) -> Tensor:
    rows, heads, width = x.shape
    expect_shape("gate", gate, rows, heads, width)
    out = rms_norm.version("CPU")(x, weight, eps)
    launch("silu_gate", rows, *strided(out), *strided(gate), heads, width, out)
    return out


@scale_queries.register("CPU")
def _scale_queries(q: Tensor, positions: Tensor, period: int, strength: float, first: int = 1) -> Tensor:
    rows, heads, width = q.shape
    expect_shape("positions", positions, rows)
    if period < 1:
        raise ValueError(f"the period must be at least 1, not {period}")
    out = new(rows, heads, width)
    launch("scale_queries", rows, *strided(q), positions, first, period, float(strength), heads, width, out)
    return out
