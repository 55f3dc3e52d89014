"""Sizes for launches. Triton's own helpers for these cost microseconds a call, which every eager layer would pay."""

from functools import cache
from typing import Any

import torch
import triton

WARP = 32
HOPPER = 90  # its matrix instructions read shared memory, which leaves registers for larger tiles


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The smallest that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


def warps_for(elements: int) -> int:
    """Enough that a thread handles about eight elements: one 16-byte access at half precision."""
    return min(max(elements // (8 * WARP), 1), 16)


@cache
def _properties(device: torch.device) -> Any:
    return torch.cuda.get_device_properties(device)


def multiprocessors(device: torch.device) -> int:
    if device.type == "cuda":
        return int(_properties(device).multi_processor_count)
    return 4  # few, since Triton's interpreter runs one program at a time


def capability(device: torch.device) -> int:
    """90 for sm_90."""
    if device.type == "cuda":
        return int(10 * _properties(device).major + _properties(device).minor)
    if device.type == "meta":  # compiling ahead of time
        return int(triton.runtime.driver.active.get_current_target().arch)
    return HOPPER
