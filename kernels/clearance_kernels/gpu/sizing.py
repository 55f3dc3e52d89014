"""Sizes for launches. Triton's own helpers for these cost microseconds a call, which every eager layer would pay."""

from functools import cache

import torch

WARP = 32


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The smallest that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


def warps_for(elements: int) -> int:
    """Enough that a thread handles about eight elements: one 16-byte access at half precision."""
    return min(max(elements // (8 * WARP), 1), 16)


@cache
def multiprocessors(device: torch.device) -> int:
    if device.type != "cuda":
        return 4  # Triton's interpreter runs one program at a time
    return int(torch.cuda.get_device_properties(device).multi_processor_count)
