"""An operation is its torch reference plus faster versions; the active backend picks one."""

import importlib
import logging
import pkgutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")
Backend = Literal["CPU", "TRITON", "TORCH"]

logger = logging.getLogger(__name__)

# Every module in these packages registers its versions when it is imported.
_PACKAGES = {"CPU": "clearance_kernels.cpu.ops", "TRITON": "clearance_kernels.gpu.ops"}

# Operations for which the CPU backend had to take the torch reference, by name.
fallbacks: Counter[str] = Counter()


class Recorder(Protocol):
    """Sees each operation of a step that is being captured. It runs or records the call, and returns its result."""

    def record(self, op: "Op[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...


_backend: ContextVar[Backend] = ContextVar("backend", default="TORCH")
_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


class Op(Generic[P, R]):
    """Returns new tensors and changes no argument but a cache, so that a recorder can place every result."""

    def __init__(self, reference: Callable[P, R], *, splits: bool = False) -> None:
        self.name = reference.__name__
        self.reference = reference
        self.splits = splits
        self.versions: dict[Backend, Callable[P, R]] = {}
        self.__doc__ = reference.__doc__

    def register(self, backend: Backend) -> Callable[[Callable[P, R]], Callable[P, R]]:
        def decorate(version: Callable[P, R]) -> Callable[P, R]:
            self.versions[backend] = version
            return version

        return decorate

    def version(self, backend: Backend) -> Callable[P, R]:
        """What runs under `backend`. On a GPU the reference is the intended version of whatever torch does well."""
        if found := self.versions.get(backend):
            return found
        if backend == "CPU":
            if self.name not in fallbacks:
                logger.info("%s has no C version, so torch runs it", self.name)
            fallbacks[self.name] += 1
        return self.reference

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if (recorder := _recorder.get()) is not None:
            return cast(R, recorder.record(self, args, kwargs))
        return self.version(_backend.get())(*args, **kwargs)


def op(reference: Callable[P, R]) -> Op[P, R]:
    """Declare an operation whose reference reads no tensor on the host, so any graph can hold it."""
    return Op(reference)


def splitting_op(reference: Callable[P, R]) -> Op[P, R]:
    """Declare an operation that looks across a request's tokens. Piecewise graphs break around it."""
    return Op(reference, splits=True)


@cache
def _load(backend: Backend) -> None:
    if name := _PACKAGES.get(backend):
        for module in pkgutil.iter_modules(importlib.import_module(name).__path__):
            importlib.import_module(f"{name}.{module.name}")


def active_backend() -> Backend:
    return _backend.get()


@contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    _load(backend)
    token = _backend.set(backend)
    try:
        yield
    finally:
        _backend.reset(token)


@contextmanager
def use_recorder(recorder: Recorder | None) -> Iterator[None]:
    token = _recorder.set(recorder)
    try:
        yield
    finally:
        _recorder.reset(token)
