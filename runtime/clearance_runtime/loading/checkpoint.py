"""Reading tensors one at a time, so that loading never holds a second copy of the weights."""

import logging
import pickle
import time
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from clearance.values import MIB
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.files import shard_names
from clearance_runtime.loading.heap import trim_heap

logger = logging.getLogger(__name__)

PROGRESS_SECONDS = 2.0
MAPPED_BYTES = 64 * MIB

TensorShape = tuple[int, ...]


class Checkpoint(Protocol):
    @property
    def shapes(self) -> Mapping[str, TensorShape]: ...

    def read(self, name: str, shape: tuple[int, ...]) -> Tensor:
        """The tensor, perhaps still mapped from its file: slice it, then copy what you keep."""


class Progress:
    def __init__(self, tensors: int) -> None:
        self._tensors, self._reported = tensors, time.monotonic()
        self._read: set[str] = set()

    def note(self, name: str) -> None:
        self._read.add(name)
        if time.monotonic() - self._reported >= PROGRESS_SECONDS:
            self._reported = time.monotonic()
            logger.info("loading weights: %d of %d tensors", len(self._read), self._tensors)


def weight_files(folder: Path) -> list[Path]:
    """The safetensors files if there are any, else the .bin files. An index says which of them belong together."""
    found = sorted(folder.glob("*.safetensors"))
    others = [path for path in found if not path.name.startswith("consolidated")]  # Mistral ships both formats
    for single in ("model.safetensors", "pytorch_model.bin"):
        index = folder / f"{single}.index.json"
        if index.exists():
            return [folder / Path(shard).name for shard in shard_names(index)]
        if (folder / single).exists():
            return [folder / single]
        if single == "model.safetensors" and others:
            return others
    if found:
        message = f"{folder} has only {found[0].name}, in Mistral's own format; add the files in transformers' format"
        raise StartupError("InvalidModel", message)
    raise StartupError("InvalidModel", f"{folder} has no .safetensors files and no pytorch_model.bin")


class FileCheckpoint:
    """Maps its files anew after every `MAPPED_BYTES`, since a mapping keeps every page that it has touched.

    Not for every tensor: opening a file parses its header, which lists thousands where each expert has its own.
    """

    def __init__(self, folder: Path) -> None:
        """`folder` may also be one file."""
        self._mapped: dict[Path, Any] = {}
        self._mapped_bytes = 0
        self._unpickled: dict[Path, dict[str, Tensor]] = {}
        listed = {path: self._list(path) for path in ([folder] if folder.is_file() else weight_files(folder))}
        self._files = {name: path for path, shapes in listed.items() for name in shapes}
        self.shapes = {name: listed[path][name] for name, path in self._files.items()}
        self._saved_names: dict[str, str] = {}
        self._progress = Progress(len(self._files))

    def rename(self, new_name: Callable[[str], str]) -> None:
        """From now on each tensor goes by that name."""
        self._saved_names = {new_name(name): self._saved_names.get(name, name) for name in self._files}
        self._files = {new_name(name): path for name, path in self._files.items()}
        self.shapes = {new_name(name): shape for name, shape in self.shapes.items()}

    def read(self, name: str, shape: tuple[int, ...]) -> Tensor:
        if name not in self._files:
            raise StartupError("InvalidModel", f"the checkpoint has no tensor {name}")
        path = self._files[name]
        take = self._take_mapped if path.suffix == ".safetensors" else self._take_pickled
        tensor = take(path, self._saved_names.get(name, name))
        if tuple(tensor.shape) != shape:
            found = list(tensor.shape)
            raise StartupError("InvalidModel", f"{name} has shape {found}, but config.json implies {list(shape)}")
        self._mapped_bytes += tensor.nbytes
        if self._mapped_bytes >= MAPPED_BYTES:
            self._mapped, self._mapped_bytes = {}, 0
            trim_heap()
        self._progress.note(name)
        return tensor

    def maps(self, name: str) -> bool:
        """Whether reading a tensor again costs next to nothing."""
        return name in self._files and self._files[name].suffix == ".safetensors"

    def _take_mapped(self, path: Path, name: str) -> Tensor:
        if path not in self._mapped:
            self._mapped[path] = safe_open(path, "pt")
        tensor: Tensor = self._mapped[path].get_tensor(name)
        return tensor

    def _take_pickled(self, path: Path, name: str) -> Tensor:
        """A pickle opens only whole, so keep one file open and give up each tensor as it is read."""
        if name not in self._unpickled.get(path, ()):
            self._unpickled.clear()
            self._unpickled[path] = _unpickle(path)
        return self._unpickled[path].pop(name)

    @staticmethod
    def _list(path: Path) -> dict[str, TensorShape]:
        try:
            if path.suffix != ".safetensors":
                return {name: tuple(getattr(value, "shape", ())) for name, value in _unpickle(path).items()}
            with safe_open(path, "pt") as file:
                return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        except pickle.UnpicklingError as error:
            raise StartupError(
                "InvalidModel", f"{path} is damaged or holds more than weights, so it is not loaded"
            ) from error
        except (OSError, RuntimeError, EOFError, SafetensorError) as error:
            raise StartupError("InvalidModel", f"{path} cannot be read: {error}") from error


def _unpickle(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"  # torch's older format cannot be mapped
    tensors: dict[str, Tensor] = torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    if not (isinstance(tensors, dict) and all(isinstance(name, str) for name in tensors)):
        raise pickle.UnpicklingError("it is no mapping of names")
    return tensors


class RandomCheckpoint:
    """`--load-format dummy`: weights of the right shapes for benchmarks, the same on every rank."""

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self._dtype, self._device = dtype, device
        self.shapes: dict[str, TensorShape] = {}

    def read(self, name: str, shape: tuple[int, ...]) -> Tensor:
        tensor = torch.empty(shape, dtype=self._dtype, device=self._device)
        if len(shape) == 1 and not name.endswith("bias"):
            return tensor.fill_(1.0)
        generator = torch.Generator(self._device).manual_seed(zlib.crc32(name.encode()))
        return tensor.uniform_(-0.03, 0.03, generator=generator)
