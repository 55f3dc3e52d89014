"""Reading PEFT's files. Every fault is found here, before the adapter reaches a rank."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from clearance.engines.native.adaptable import EMBEDDING, adaptable, short_name
from clearance.facts.hub import ADAPTER_FILE
from clearance.facts.model import ModelFacts
from clearance.inputs import peft
from clearance.inputs.adapters import Adapter
from clearance.plan import EngineLora
from clearance_runtime.adapters.download import SAFETENSORS, WEIGHT_FILES, fetch_adapter
from clearance_runtime.adapters.fit import Fit, Misfit, fit
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.checkpoint import Checkpoint, FileCheckpoint
from clearance_runtime.loading.files import read_json

logger = logging.getLogger(__name__)

COMPARED_ROWS = 4096  # at a time
ROUNDING = 2**-7  # a copy may have been through bfloat16


@dataclass(frozen=True)
class AdapterConfig:
    name: str
    folder: Path
    config: Mapping[str, Any]


@dataclass(frozen=True)
class AdapterFiles:
    """An adapter that fits. It is plain data, from which each rank reads its share."""

    name: str
    weights: Path
    stamp: tuple[int, int] | None
    fit: Fit

    @property
    def has_changed(self) -> bool:
        return _stamp(self.weights) != self.stamp


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except Misfit as error:
        raise StartupError("InvalidModel", f"the adapter {name} {error}") from None
    except StartupError as error:
        raise StartupError(error.reason, f"the adapter {name} cannot be loaded: {error.message}") from error


def fetch_config(adapter: Adapter, download_dir: str | None) -> AdapterConfig:
    with _naming(adapter.name):
        folder = fetch_adapter(adapter.path, download_dir)
        return AdapterConfig(adapter.name, folder, read_json(folder / ADAPTER_FILE))


def inspect(adapter: AdapterConfig, model: ModelFacts, lora: EngineLora, load_format: str) -> AdapterFiles:
    """Admission has judged a listed adapter's config, but its findings can be waived."""
    with _naming(adapter.name):
        if reasons := list(peft.not_plain(adapter.config)):
            raise Misfit(" and ".join(reasons))
        if (rank := peft.highest_rank(adapter.config)) > lora.max_rank:
            raise Misfit(f"has rank {rank:,}, and --max-lora-rank is {lora.max_rank}")
        names = (SAFETENSORS,) if load_format == "safetensors" else WEIGHT_FILES
        path = next((adapter.folder / name for name in names if (adapter.folder / name).is_file()), None)
        if path is None:
            raise Misfit(f"has no {' or '.join(names)} in {adapter.folder}")
        stamp, file = _stamp(path), FileCheckpoint(path)
        found = fit(adapter.config, file.shapes, adaptable(model))
        for name in (name for update in found.updates.values() for name in (update.a, update.b)):
            tensor = file.read(name, file.shapes[name])
            if not (tensor.is_floating_point() and tensor.to(getattr(torch, lora.dtype)).isfinite().all()):
                raise Misfit(f"has values in {name} that are not finite numbers in {lora.dtype}")
        return AdapterFiles(adapter.name, path, stamp, found)


def check_copies(adapter: AdapterFiles, model: Checkpoint) -> None:
    """PEFT would put the adapter's copy of an embedding in place of the model's, so the two must be the same."""
    own = {short_name(name.removesuffix(".weight")): name for name in model.shapes if name.endswith(".weight")}
    file = FileCheckpoint(adapter.weights)
    for layer, copy in adapter.fit.copies.items():
        name, shape = own.get(layer) or own.get(EMBEDDING, ""), file.shapes[copy]
        is_plain = isinstance(model, FileCheckpoint) and model.shapes.get(name) == shape
        original = model.read(name, shape) if is_plain else None
        if original is None or original.element_size() == 1:
            logger.warning("the adapter %s holds %s, which is taken to be the model's own", adapter.name, copy)
            continue
        pairs = zip(file.read(copy, shape).split(COMPARED_ROWS), original.split(COMPARED_ROWS), strict=True)
        if not all(torch.allclose(ours.float(), theirs.float(), rtol=ROUNDING, atol=1e-6) for ours, theirs in pairs):
            message = f"the adapter {adapter.name} holds {copy}, which differs from the model's {name}"
            raise StartupError("InvalidModel", f"{message}; merge it into the model's weights")


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
