"""A copy from the device that is asked for now and read later."""

from typing import Any

import torch
from torch import Tensor


class Readback:
    """Reading waits only for the work that was queued before it was made, so the next step can already be running."""

    def __init__(self, tensor: Tensor) -> None:
        self._copy, self._done = tensor, None
        if tensor.is_cuda:
            self._copy = tensor.to("cpu", non_blocking=True)  # into pinned memory
            self._done = torch.cuda.Event()
            self._done.record()

    def read(self) -> list[Any]:
        if self._done is not None:
            self._done.synchronize()
        return self._copy.tolist()
