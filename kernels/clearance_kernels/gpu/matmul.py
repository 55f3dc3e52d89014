# mypy: allow-untyped-decorators
"""The tile of a matrix product that FP8 layers and experts share, where activations keep their precision."""

import math

import torch
import triton
import triton.language as tl

from clearance_kernels.gpu.e4m3 import HAS_CONVERSION
from clearance_kernels.gpu.sizing import capability, multiprocessors
from clearance_kernels.ops.fp8 import Block

FEW_ROWS, SOME_ROWS = 32, 128  # the tiles change above each
_SMALLEST_DOT = 16
_PROGRAMS_PER_MULTIPROCESSOR = 3
_MAX_SPLITS = 16
_FEWEST_STEPS = 4  # in a split, to be worth the launch that adds the splits up


@triton.jit
def _dequantise(data: tl.tensor, scales: tl.tensor) -> tl.tensor:
    """e4m3 as float32. GPUs before capability 8.9 lack the type, and get bytes.

    Moving the sign, exponent and mantissa to float32's places gives the value times 2^-120, subnormals included.
    Undoing that in the scale holds for scales below 256, which is to say weights below 114,688.
    """
    if data.dtype == tl.uint8:
        bits = data.to(tl.uint32)
        moved = ((bits & 0x80) << 24) | ((bits & 0x7F) << 20)
        wide = moved.to(tl.float32, bitcast=True) * (scales * 2.0**120)
    else:
        wide = data.to(tl.float16).to(tl.float32) * scales
    return wide


@triton.jit
def multiply_tile(
    inputs: tl.tensor,
    present: tl.tensor,
    weights: tl.tensor,
    scales: tl.tensor,
    outputs: tl.tensor,
    first: tl.tensor,
    SPAN: tl.constexpr,
    OUT: tl.constexpr,
    IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OUT: tl.constexpr,
    TILE_IN: tl.constexpr,
) -> tl.tensor:
    """[TILE_OUT, TILE_ROWS]: the weights' rows `outputs` times the rows that `inputs` point to.

    The sum covers SPAN of the input features, from `first` on.
    The weights are the left operand, which tensor cores take from registers, where FP8 is widened.
    """
    held = tl.minimum(outputs, OUT - 1)[:, None]
    weights += held.to(tl.int64) * IN
    if scales is not None:
        scales += held // BLOCK_OUT * ((IN + BLOCK_IN - 1) // BLOCK_IN)
    total = tl.zeros((TILE_OUT, TILE_ROWS), tl.float32)
    for offset in range(0, SPAN, TILE_IN):
        start = first + offset
        features = start + tl.arange(0, TILE_IN)
        inside = features < IN
        x = tl.load(inputs[None, :] + features[:, None], present[None, :] & inside[:, None], 0.0)
        tile = tl.load(weights + features[None, :], inside[None, :], 0.0)
        if scales is not None:
            if BLOCK_IN % TILE_IN == 0 or BLOCK_IN >= IN:
                tile = _dequantise(tile, tl.load(scales + start // BLOCK_IN))
            else:
                tile = _dequantise(tile, tl.load(scales + features[None, :] // BLOCK_IN, inside[None, :], 0.0))
        total = tl.dot(tile.to(x.dtype), x, total, input_precision="ieee")
    return total


def typed(data: torch.Tensor) -> torch.Tensor:
    """FP8 weights as e4m3 where the GPU has that type."""
    has_type = data.dtype == torch.uint8 and capability(data.device) >= HAS_CONVERSION
    return data.view(torch.float8_e4m3fn) if has_type else data


def count_splits(programs: int, steps: int, device: torch.device) -> int:
    """Of the input features. Few rows of a narrow matrix would leave most multiprocessors idle."""
    wanted = _PROGRAMS_PER_MULTIPROCESSOR * multiprocessors(device) // programs
    return max(min(wanted, steps // _FEWEST_STEPS, _MAX_SPLITS), 1)


def tiling(rows: int, out_features: int, in_features: int, block: Block | None, element_size: int) -> dict[str, int]:
    """For matrices that take about `rows` rows each. Few rows are bound by memory, and want many small programs."""
    if rows <= FEW_ROWS:
        tile_rows, tile_out, tile_in, warps = 16, 64, 128, 4
    elif rows <= SOME_ROWS:
        tile_rows, tile_out, tile_in, warps = 64, 64, 64, 4
    else:
        tile_rows, tile_out, tile_in, warps = 128, 128, 64, 8
    if element_size == 4:
        tile_rows, tile_out, tile_in, warps = min(tile_rows, 64), 64, 32, 4
    if block and block[1] < in_features:
        tile_in = max(math.gcd(tile_in, block[1]), _SMALLEST_DOT)
    block_out, block_in = block or (1, 1)
    shape = {"OUT": out_features, "IN": in_features, "BLOCK_OUT": block_out, "BLOCK_IN": block_in, "GROUP": 0}
    tile = {"TILE_ROWS": tile_rows, "TILE_OUT": tile_out, "TILE_IN": tile_in}
    return shape | tile | {"num_warps": warps, "num_stages": 3}
