"""Lets an unpacked vLLM wheel be imported with no GPU, no compiled code and few of its dependencies."""

import abc
import base64
import gc
import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import _lru_cache_wrapper
from typing import Any

from pydantic_core import core_schema

# Heavy or absent, and of no consequence to flags, configuration keys or backend choice.
REPLACED = """
    aiohttp anthropic blake3 cachetools cbor2 cloudpickle compressed_tensors cpuinfo cuda cutlass cv2 depyf diskcache
    einops fastapi flashinfer gguf huggingface_hub ijson lark llguidance lmformatenforcer mcp mistral_common
    model_hosting_container_standards numba nvtx openai openai_harmony orjson oss_harmony outlines_core
    partial_json_parser prometheus_client prometheus_fastapi_instrumentator psutil quack requests scipy sentencepiece
    setproctitle starlette tiktoken tokenspeed_mla torchaudio torchvision transformers uvicorn uvloop
    vllm.vllm_flash_attn.cute xgrammar zmq
"""


class Lenient:
    """What vLLM's own subclasses of a stand-in inherit from."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __class_getitem__(cls, item: Any) -> Any:
        return cls


class Anything(abc.ABCMeta):
    """A class that can be subclassed, called, indexed, used as a decorator and put in an annotation."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **_: Any) -> Any:
        if body.get("is_standin"):
            return super().__new__(cls, name, bases, body)
        real = tuple(base for base in bases if not isinstance(base, Anything))
        return type(name, (*real, Lenient), body)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return anything(name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        decorating = len(args) == 1 and not kwargs and isinstance(args[0], type | types.FunctionType)
        return args[0] if decorating else cls

    def __getitem__(cls, item: Any) -> Any:
        return cls

    def __iter__(cls) -> Iterator[Any]:
        return iter(())

    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.any_schema()


def anything(name: str) -> Any:
    return Anything(name, (), {"is_standin": True})


class StandinModule(types.ModuleType):
    __version__ = "5.99.0"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, anything(name))
        return getattr(self, name)


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Supplies a stand-in for the named packages and for vLLM's compiled extensions."""

    def __init__(self, names: Iterable[str]) -> None:
        self.prefixes = tuple(f"{name}." for name in names)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        compiled = fullname.startswith("vllm.") and ("_C_" in fullname or fullname.endswith("_C"))
        if compiled or f"{fullname}.".startswith(self.prefixes):
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return StandinModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


class Gpu:
    """The GPU that vLLM believes it has."""

    capability = (9, 0)
    name = "NVIDIA H100"
    memory = 80 * 2**30


def without_gpu(allocate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *shape, device=None, **more: allocate(*shape, device="meta" if device else None, **more)


def install(replaced: Iterable[str] = tuple(REPLACED.split())) -> Any:
    """Put the stand-ins in place and return vLLM's platform object."""
    import torch

    sys.meta_path.insert(0, Finder(replaced))
    sys.modules["pybase64"] = base64
    cuda: Any = torch.cuda
    cuda.get_device_capability = lambda *_: Gpu.capability
    cuda.get_device_name = lambda *_: Gpu.name
    cuda.get_device_properties = lambda *_: types.SimpleNamespace(total_memory=Gpu.memory, multi_processor_count=132)
    # Some backends allocate a workspace on the GPU when they are imported.
    for name in ("empty", "zeros"):
        setattr(torch, name, without_gpu(getattr(torch, name)))
    # Shape functions for operators that only the compiled extensions define.
    library: Any = torch.library
    library.register_fake = lambda *_, **__: lambda function: function

    platforms: Any = importlib.import_module("vllm.platforms")
    platform = importlib.import_module("vllm.platforms.cuda").NonNvmlCudaPlatform
    capability = importlib.import_module("vllm.platforms.interface").DeviceCapability
    platform.get_device_capability = classmethod(lambda *_, **__: capability(*Gpu.capability))
    platforms._current_platform = platform()
    return platforms.current_platform


def caches() -> list[Any]:
    """Every memoised function of vLLM: many remember the GPU, so they are cleared when it changes."""
    memoised = (item for item in gc.get_objects() if type(item) is _lru_cache_wrapper)
    return [item for item in memoised if getattr(item, "__module__", "").startswith("vllm")]
