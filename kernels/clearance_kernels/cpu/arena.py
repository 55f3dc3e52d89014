"""The memory that the intermediates of a capturer's graphs share."""

import bisect
import math
import weakref

import torch
from torch import Tensor

from clearance_kernels.cpu.pages import REGION_BYTES, anonymous, round_up


class Chunk:
    def __init__(self, size: int) -> None:
        self.memory = anonymous(size)
        self.address = torch.frombuffer(self.memory, dtype=torch.uint8).data_ptr()
        self.size = size


class FreeList:
    """The unused stretches of one chunk. The lowest that fits is taken, which keeps a step's memory in cache."""

    def __init__(self, size: int) -> None:
        self._stretches = [(0, size)]

    def take(self, size: int) -> int | None:
        for index, (start, end) in enumerate(self._stretches):
            if end - start >= size:
                self._stretches[index : index + 1] = [(start + size, end)] if end - start > size else []
                return start
        return None

    def give_back(self, start: int, end: int) -> None:
        index = bisect.bisect(self._stretches, (start, end))
        if index < len(self._stretches) and self._stretches[index][0] == end:
            end = self._stretches.pop(index)[1]
        if index and self._stretches[index - 1][1] == start:
            index -= 1
            start = self._stretches.pop(index)[0]
        self._stretches.insert(index, (start, end))


class Arena:
    """Lends memory for as long as Python holds the tensor or a view of it: after that, no later call can name it."""

    def __init__(self) -> None:
        self._chunks: list[Chunk] = []
        self._free: list[FreeList] = []
        self._used: list[int] = []

    @property
    def bytes_used(self) -> int:
        """The most that any capture has needed."""
        return sum(self._used)

    def start_over(self) -> None:
        """Forget every loan, since the next graph never runs at the same time as an earlier one."""
        self._free = [FreeList(chunk.size) for chunk in self._chunks]

    def new(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        if size == 0:
            return torch.empty(shape, dtype=dtype)
        aligned = round_up(size)
        index, start = self._take(aligned)
        self._used[index] = max(self._used[index], start + aligned)
        loan = memoryview(self._chunks[index].memory)[start : start + size]
        weakref.finalize(loan, self._free[index].give_back, start, start + aligned).atexit = False
        return torch.frombuffer(loan, dtype=dtype).view(shape)

    def holds(self, tensor: Tensor) -> bool:
        return self._chunk_of(tensor.data_ptr()) is not None

    def alias(self, tensor: Tensor) -> Tensor:
        """A tensor of the same memory that does not prolong its loan."""
        chunk = self._chunk_of(tensor.data_ptr())
        if chunk is None:
            return tensor.detach()
        offset = (tensor.data_ptr() - chunk.address) // tensor.element_size()
        return torch.frombuffer(chunk.memory, dtype=tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)

    def _chunk_of(self, address: int) -> Chunk | None:
        for chunk in self._chunks:
            if 0 <= address - chunk.address < chunk.size:
                return chunk
        return None

    def _take(self, size: int) -> tuple[int, int]:
        for index, free in enumerate(self._free):
            if (start := free.take(size)) is not None:
                return index, start
        self._chunks.append(Chunk(max(size, REGION_BYTES)))
        self._free.append(FreeList(self._chunks[-1].size))
        self._used.append(0)
        return self._take(size)
