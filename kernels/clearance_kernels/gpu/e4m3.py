# mypy: allow-untyped-decorators
"""The FP8 cache's values, which kernels see as bytes: GPUs before capability 8.9 lack the type."""

import torch
import triton
import triton.language as tl
from torch import Tensor

HAS_CONVERSION = 89  # the first capability with instructions that widen and multiply e4m3
_LARGEST = tl.constexpr(torch.finfo(torch.float8_e4m3fn).max)


def as_kernels_see(cache: Tensor) -> Tensor:
    return cache.view(torch.int8) if cache.dtype == torch.float8_e4m3fn else cache


@triton.jit
def narrow(x: tl.tensor) -> tl.tensor:
    """float32 to the nearest e4m3, with ties to even. What is too large saturates, and NaN stays NaN."""
    size = tl.minimum(tl.abs(x), _LARGEST)
    bits = size.to(tl.int32, bitcast=True)
    normal = ((bits + 0x7FFFF + ((bits >> 20) & 1)) >> 20) - ((127 - 7) << 3)
    subnormal = (size + 2.0**14).to(tl.int32, bitcast=True) & 0xF  # the sum rounds to steps of 2^-9
    code = tl.where(x != x, 0x7F, tl.where(size < 2.0**-6, subnormal, normal))
    return (code | ((x.to(tl.int32, bitcast=True) >> 24) & 0x80)).to(tl.int8)


@triton.jit
def widen(data: tl.tensor, dtype: tl.constexpr, CONVERTS: tl.constexpr) -> tl.tensor:
    """Exact in every type. Moving the fields to a wider type's places gives the value times a power of two."""
    if CONVERTS:  # by way of float32, since the instruction from float16 to bfloat16 is a slow one
        wide = data.to(tl.float8e4nv, bitcast=True).to(tl.float16).to(tl.float32).to(dtype)
    elif dtype == tl.bfloat16:
        moved = (data.to(tl.int16) << 4).to(tl.uint16) & 0x87F0
        wide = moved.to(tl.bfloat16, bitcast=True) * tl.full((), 2.0**120, tl.float32).to(tl.bfloat16)
    else:
        moved = (data.to(tl.int16) << 7).to(tl.uint16) & 0xBF80
        wide = (moved.to(tl.float16, bitcast=True) * 256.0).to(dtype)
    return wide
