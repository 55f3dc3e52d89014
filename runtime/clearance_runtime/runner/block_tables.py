"""Each request's block table. The host has them by row and the kernels by place in the batch, where few ever move."""

import numpy as np
import torch
from numpy.typing import NDArray

from clearance.plan import EnginePlan
from clearance.values import ceil_div
from clearance_runtime.devices.device import Device
from clearance_runtime.sequence import NO_ROW
from clearance_runtime.step import Step


class BlockTables:
    def __init__(self, plan: EnginePlan, device: Device) -> None:
        self._device, self._block_size = device, plan.block_size
        self._width = ceil_div(plan.max_model_len, plan.block_size)
        self.by_place = torch.zeros((plan.max_num_seqs, self._width), dtype=torch.int32, device=device.where)
        self._by_row = np.zeros((plan.max_num_seqs, self._width), np.int32)
        self._lengths = [0] * plan.max_num_seqs
        self._row_at = [NO_ROW] * plan.max_num_seqs
        self._place_of: dict[int, int] = {}

    def update(self, step: Step) -> None:
        """Send the device the new blocks, and the whole table of a row that has come to another place."""
        moved = self._move(step.rows)
        targets: list[int] = []
        values: list[int] = []
        for row, (first, blocks) in step.new_blocks.items():
            end = self._lengths[row] = first + len(blocks)
            self._by_row[row, first:end] = blocks
            if row in self._place_of and row not in moved:
                base = self._place_of[row] * self._width
                targets += range(base + first, base + end)
                values += blocks
        for row in moved:
            base, length = self._place_of[row] * self._width, self._lengths[row]
            targets += range(base, base + length)
            values += self._by_row[row, :length].tolist()
        if targets:
            self._device.scatter(self.by_place.view(-1), targets, values)

    def slots(self, rows: NDArray[np.int32], positions: NDArray[np.int32]) -> NDArray[np.int32]:
        """Where in the cache each of these tokens goes."""
        indices, offsets = np.divmod(positions, self._block_size)
        slots: NDArray[np.int32] = self._by_row[rows, indices] * self._block_size + offsets
        return slots

    def _move(self, rows: list[int]) -> set[int]:
        moved: set[int] = set()
        if rows == self._row_at[: len(rows)]:
            return moved
        for place, row in enumerate(rows):
            if self._row_at[place] != row:
                self._place_of.pop(self._row_at[place], None)
                if row in self._place_of:
                    self._row_at[self._place_of[row]] = NO_ROW
                self._row_at[place], self._place_of[row] = row, place
                moved.add(row)
        return moved
