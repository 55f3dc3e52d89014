"""Copies to the device that never make the host wait."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike


def upload(values: ArrayLike, dtype: type[np.number[Any]], device: torch.device) -> torch.Tensor:
    tensor = torch.from_numpy(np.asarray(values, dtype=dtype))
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)
