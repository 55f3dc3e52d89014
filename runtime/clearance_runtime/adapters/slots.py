"""One rank's slots. They wrap the model's layers and never move, so a graph serves whichever adapters they hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from clearance.engines.native.adaptable import EMBEDDING, HEAD, adaptable, short_name
from clearance.facts.model import ModelFacts
from clearance.plan import EngineLora
from clearance_kernels.ops.lora import Lora, SlotRows, add_lora, add_lora_embedding
from clearance_runtime.adapters.files import AdapterFiles
from clearance_runtime.errors import StartupError
from clearance_runtime.formats.weight import WHOLE, Rows
from clearance_runtime.layers.batch import Batch
from clearance_runtime.layers.linear import Linear
from clearance_runtime.layers.named import linear_layers
from clearance_runtime.layers.vocabulary import Embedding, LMHead
from clearance_runtime.loading.checkpoint import FileCheckpoint
from clearance_runtime.models.base import Model

NOISE = 0.02  # the size of a made-up adapter's weights


@dataclass(frozen=True)
class Part:
    """Where this rank's share of a checkpoint's matrix is adapted."""

    name: str  # short
    lora: Lora
    index: int
    outputs: Rows
    inputs: Rows


@dataclass(frozen=True)
class Share:
    part: Part
    a: Tensor
    b: Tensor
    scale: float


class AdaptedModel:
    """A `Model` whose rows each take the adapter in their slot.

    A drafter that borrows the embedding or the head calls them outside `applying`, and so gets the base model's.
    """

    def __init__(self, model: Model, facts: ModelFacts, plan: EngineLora, device: torch.device) -> None:
        self.feature_width = model.feature_width
        self._model, self._plan, self._device = model, plan, device
        self._dtype: torch.dtype = getattr(torch, plan.dtype)
        self._rows: SlotRows | None = None
        self.loras: list[Lora] = []
        self._parts: list[Part] = []
        self._held: dict[int, list[Share]] = {}  # by adapter, the least recently loaded first
        self._changes_head: dict[int, bool] = {}  # by slot, of those that were filled
        layers, known = [layer for layer in linear_layers(model) if isinstance(layer, Linear)], adaptable(facts)
        heads = [layer for layer in layers if isinstance(layer, LMHead)]
        for layer in layers:
            names = [short_name(projection.name) for projection in layer.projections]
            if isinstance(layer, Embedding):
                self._adapt_embedding(layer)
                names = [HEAD] if len(heads) == 1 else []
            if any(name in known for name in names):
                self._adapt(layer, names)

    def forward(self, batch: Batch) -> tuple[Tensor, ...]:
        with self.applying(batch.adapters):
            return self._model.forward(batch)

    def logits(self, hidden: Tensor) -> Tensor:
        """The base model's, unless it is called inside `applying`."""
        return self._model.logits(hidden)

    @property
    def changes_head(self) -> bool:
        return any(self._changes_head.values())

    @contextmanager
    def applying(self, slots: Tensor) -> Iterator[None]:
        """`slots` has one for each row that the layers will get."""
        self._rows = SlotRows.of(slots, self._plan.max_loras)
        try:
            yield
        finally:
            self._rows = None

    def load_listed(self, adapters: Sequence[AdapterFiles]) -> None:
        """The first ones take the slots, and as many as may be held are read."""
        for number, files in enumerate(adapters[: self._plan.max_cpu_loras], 1):
            shares = self._shares(number, files)
            if number <= self._plan.max_loras:
                self._fill(number, shares)

    def load(self, slot: int, number: int, files: AdapterFiles) -> None:
        self._fill(slot, self._shares(number, files))

    def make_up_adapters(self) -> None:
        """Fill the unused slots, so that the start-up comparison has something to compare. A load overwrites them."""
        generator = torch.Generator().manual_seed(0)

        def noise(*shape: int) -> Tensor:
            return NOISE * torch.randn(shape, generator=generator)

        for slot in range(1, self._plan.max_loras + 1):
            if slot not in self._changes_head:
                parts = [part for part in self._parts if part.name != HEAD]
                sizes = [(part, part.lora.in_features, part.lora.widths[part.index]) for part in parts]
                self._fill(slot, [Share(part, noise(1, a), noise(b, 1), 8.0) for part, a, b in sizes])

    def _fill(self, slot: int, shares: list[Share]) -> None:
        for lora in self.loras:
            lora.clear(slot)
        for share in shares:
            share.part.lora.fill(slot, share.part.index, share.a, share.b, share.scale)
        self._changes_head[slot] = any(share.part.name == HEAD for share in shares)

    def _shares(self, number: int, files: AdapterFiles) -> list[Share]:
        """They stay in the host's memory only if it may hold more adapters than the slots do."""
        self._held[number] = shares = self._held.pop(number, None) or self._read(files)
        if len(self._held) > self._plan.max_cpu_loras or self._plan.max_cpu_loras <= self._plan.max_loras:
            del self._held[next(iter(self._held))]
        return shares

    def _read(self, files: AdapterFiles) -> list[Share]:
        if files.has_changed:
            raise StartupError("InvalidModel", f"the files of the adapter {files.name} changed while it was in use")
        file, updates = FileCheckpoint(files.weights), files.fit.updates
        if lacking := updates.keys() - {part.name for part in self._parts}:
            raise StartupError("InvalidModel", f"the adapter {files.name} changes {min(lacking)}, which has no slot")
        shares = []
        for part in self._parts:
            if update := updates.get(part.name):
                a, b = (file.read(name, file.shapes[name]) for name in (update.a, update.b))
                a, b = (own.to(self._dtype, copy=True) for own in (a[:, part.inputs], b[part.outputs]))
                shares.append(Share(part, a, b, update.scale))
        return shares

    def _add_slots(self, in_features: int, widths: tuple[int, ...]) -> Lora:
        plan = self._plan
        self.loras.append(Lora.empty(plan.max_loras, plan.max_rank, in_features, widths, self._dtype, self._device))
        return self.loras[-1]

    def _adapt(self, layer: Linear, names: list[str]) -> None:
        """Where the ranks share out the columns, each adds the update of its own, and the layer's sum does the rest."""
        widths = tuple(projection.own_features for projection in layer.projections)
        lora, multiply = self._add_slots(len(range(layer.in_features)[layer.columns]), widths), layer.multiply
        for index, (name, projection) in enumerate(zip(names, layer.projections, strict=True)):
            self._parts.append(Part(name, lora, index, projection.rows, layer.columns))

        def adapted(x: Tensor) -> Tensor:
            y = multiply(x)
            return y if self._rows is None else add_lora(y, x, lora, *self._rows)

        layer.multiply = adapted

    def _adapt_embedding(self, layer: Embedding) -> None:
        lora, look_up = self._add_slots(layer.out_features, (layer.in_features,)), layer.look_up
        self._parts.append(Part(EMBEDDING, lora, 0, WHOLE, layer.projections[0].rows))

        def adapted(ids: Tensor, first_id: int) -> Tensor:
            y = look_up(ids, first_id)
            return y if self._rows is None else add_lora_embedding(y, ids, first_id, lora, *self._rows)

        layer.look_up = adapted
