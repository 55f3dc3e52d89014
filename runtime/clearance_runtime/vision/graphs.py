"""Runs the tower: from a graph for each of the plan's token budgets, or eagerly."""

from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from clearance.plan import EngineEncoder
from clearance_kernels.graph import Graph
from clearance_runtime.devices.device import Device
from clearance_runtime.runner.compare import require_match
from clearance_runtime.step import ImageItem
from clearance_runtime.vision.tower import PatchBatch, Tower

PROBE_ITEMS = 2


def merge_order(grid: tuple[int, int], merge: int) -> np.ndarray:
    """The row-major index of each patch, in the order in which an item lists them."""
    rows, columns = grid
    squares = np.arange(rows * columns).reshape(rows // merge, merge, -1, merge)
    return squares.transpose(0, 2, 1, 3).reshape(-1)


class TowerGraphs:
    def __init__(self, tower: Tower, plan: EngineEncoder, device: Device) -> None:
        self.tower, self.plan, self.device = tower, plan, device
        self.per_token = tower.sizes.merge**2
        self.class_rows = int(tower.class_token is not None)  # of each item
        largest = max(plan.token_budgets, default=0)
        self.buffers = self._new_batch(largest * self.per_token, self._rows(largest), plan.max_items_per_batch)
        self.captured: dict[int, Graph] = {}

    def capture(self) -> None:
        capturer = self.device.capturer()
        for budget in sorted(self.plan.token_budgets, reverse=True):
            step = partial(self.tower.forward, self._view(budget))
            self.captured[budget] = capturer.capture(step, size=self._rows(budget), piecewise=False)

    def run(self, items: list[ImageItem], budget: int | None) -> Tensor:
        """The items' features, end to end. They last until the next run."""
        patches = sum(len(item.patches) for item in items)
        rows = patches + self.class_rows * len(items)
        if budget is None:
            batch = self._new_batch(patches, rows, len(items))
            self._write(batch, items)
            return self.tower.forward(batch)[0]
        self._write(self.buffers, items)
        return self.captured[budget].replay(rows)[0][: patches // self.per_token]

    def verify(self) -> None:
        """Each graph against eager execution, on random items with stale rows behind them."""
        on_cpu = self.device.where.type == "cpu"
        budgets = self.plan.token_budgets
        # A full budget would take a CPU many seconds, so there the items are small, and in two of the graphs.
        for budget in sorted({*budgets[:1], *budgets[-1:]}) if on_cpu else budgets:
            count = min(self.plan.max_items_per_batch, budget, PROBE_ITEMS)
            tokens = min(budget // count, 2 if on_cpu else self.tower.sizes.max_item_tokens)
            items = [self._random_item(max(tokens - index, 1), seed=budget + index) for index in range(count)]
            found = self.run(items, budget).clone()
            # On a GPU the same padding gives the same kernels, so that only the replay is in question.
            expected = self.run(items, None) if on_cpu else self._run_padded(budget)[: len(found)]
            require_match((expected,), (found,), self.device.tolerance, f"the encoder's graph of {budget} tokens")

    def run_largest(self, max_model_len: int) -> None:
        """For the profiling run."""
        tokens = min(self.tower.sizes.max_item_tokens, max_model_len)
        self.run([self._random_item(tokens, seed=0)], None)

    def _run_padded(self, budget: int) -> Tensor:
        """Eagerly, on whatever the graph's buffers hold."""
        return self.tower.forward(self._view(budget))[0]

    def _random_item(self, tokens: int, seed: int) -> ImageItem:
        """As near a square of up to that many tokens as there is."""
        sizes, rows = self.tower.sizes, int(tokens**0.5)
        columns = min(tokens // rows, int(sizes.max_item_tokens**0.5))
        size = rows * columns * self.per_token, sizes.patch_width
        patches = np.random.default_rng(seed).random(size, np.float32)
        return ImageItem(patches, (rows * sizes.merge, columns * sizes.merge))

    def _rows(self, budget: int) -> int:
        """A tower with a class token takes tiles of one size, so only start-up's probes have smaller items."""
        items = max(budget // self.tower.sizes.max_item_tokens, PROBE_ITEMS)
        return budget * self.per_token + self.class_rows * items

    def _new_batch(self, patches: int, rows: int, items: int) -> PatchBatch:
        sizes, where = self.tower.sizes, self.device.where
        return PatchBatch(
            torch.zeros((rows, sizes.patch_width), dtype=self.device.dtype, device=where),
            torch.zeros((rows, sizes.hidden), dtype=self.device.dtype, device=where),
            torch.zeros((rows, 3), dtype=torch.int32, device=where),
            torch.zeros(items + 1, dtype=torch.int32, device=where),
            torch.zeros(patches, dtype=torch.int32, device=where),
        )

    def _view(self, budget: int) -> PatchBatch:
        rows, whole = slice(self._rows(budget)), self.buffers
        by_row = whole.patches[rows], whole.position_embeddings[rows], whole.coordinates[rows]
        return PatchBatch(*by_row, whole.starts, whole.patch_rows[: budget * self.per_token])

    def _write(self, batch: PatchBatch, items: list[ImageItem]) -> None:
        starts = [0, *accumulate(len(item.patches) + self.class_rows for item in items)]
        unused = starts[-1:] * (len(batch.starts) - len(starts))
        self.device.write(batch.starts, np.array(starts + unused, np.int32))
        for item, start in zip(items, starts, strict=False):
            rows = slice(start, start + len(item.patches))
            row, column = np.divmod(merge_order(item.grid, self.tower.sizes.merge), item.grid[1])
            self.device.write(batch.coordinates[rows], np.stack((0 * row, row, column), 1).astype(np.int32))
            self.device.write(batch.patches[rows], item.patches)
            places = batch.coordinates[rows]
            embeddings = self.tower.position_embeddings(item.grid)
            batch.position_embeddings[rows] = embeddings[places[:, 1], places[:, 2]]
            if (class_token := self.tower.class_token) is not None:
                batch.patches[rows.stop].zero_()
                batch.coordinates[rows.stop, 1:].fill_(-1)
                batch.position_embeddings[rows.stop] = class_token
        if self.class_rows:
            kept = np.delete(np.arange(starts[-1], dtype=np.int32), np.array(starts[1:]) - 1)
            # Padding reads row 0: what a larger graph left there would point outside a smaller one.
            self.device.write(batch.patch_rows, np.pad(kept, (0, len(batch.patch_rows) - len(kept))))
