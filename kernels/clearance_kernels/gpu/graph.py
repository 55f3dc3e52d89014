"""CUDA graphs, full and piecewise, over one pool of memory."""

import gc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from clearance_kernels.gpu.driver import CudaDriver, GraphDriver, Segment
from clearance_kernels.graph import CaptureError, Graph, Step
from clearance_kernels.op import Op, active_backend, use_recorder


def borrow(tensor: Tensor) -> Tensor:
    """The same memory, without keeping it allocated.

    A pool's memory stays mapped while any of its graphs lives. Owning an intermediate would only stop later layers and
    other graphs from reusing its place, and the pool would grow with every layer of every captured size.
    """
    owned = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(owned.data_ptr(), tensor.device, owned.nbytes())
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _borrow_all(values: Any) -> Any:
    return tree_map_only(Tensor, borrow, values)


def _run(op: Op[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with use_recorder(None):
        return op.version(active_backend())(*args, **kwargs)


class _WarmUp:
    """Runs a step for real, and notes the shapes of its splitting operations' results."""

    def __init__(self) -> None:
        self.splits: deque[tuple[Op[..., Any], Any]] = deque()

    def record(self, op: Op[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = _run(op, args, kwargs)
        if op.splits:
            self.splits.append((op, tree_map_only(Tensor, _Blank, result)))
        return result


class _Blank:
    def __init__(self, like: Tensor) -> None:
        self._shape, self._dtype, self._device = like.shape, like.dtype, like.device

    def allocate(self) -> Tensor:
        return torch.empty(self._shape, dtype=self._dtype, device=self._device)


class _Split:
    """A call between two segments. Its results go to the addresses that the next segment reads."""

    def __init__(self, op: Op[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], results: Any) -> None:
        self._version = op.version(active_backend())
        self._args, self._kwargs = _borrow_all((args, kwargs))
        self._results = [borrow(result) for result in tree_leaves(results) if isinstance(result, Tensor)]

    def __call__(self) -> None:
        found = self._version(*self._args, **self._kwargs)
        tensors = [found] if isinstance(found, Tensor) else [x for x in tree_leaves(found) if isinstance(x, Tensor)]
        for fixed, fresh in zip(self._results, tensors, strict=True):
            fixed.copy_(fresh)


class _Recording:
    """Ends a segment at each splitting operation, which it does not run: nothing has computed its arguments."""

    def __init__(self, driver: GraphDriver, warm_up: _WarmUp) -> None:
        self._driver = driver
        self._expected = warm_up.splits
        self._open: Segment | None = None
        self.actions: list[Callable[[], None]] = []

    def begin(self) -> None:
        self._open = self._driver.begin()

    def end(self) -> None:
        segment, self._open = self._open, None
        if segment is not None:
            self._driver.end(segment)
            self.actions.append(segment.replay)

    def record(self, op: Op[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not op.splits:
            return _run(op, args, kwargs)
        if not self._expected or self._expected[0][0] is not op:
            raise CaptureError(f"the step called {op.name} where its warm-up had not, so its path is not fixed")
        _, blanks = self._expected.popleft()
        self.end()
        self.begin()
        # Inside the new segment, so that they come from the pool, and while the arguments still hold their memory.
        results = tree_map_only(_Blank, _Blank.allocate, blanks)
        self.actions.append(_Split(op, args, kwargs, results))
        return results


class CudaGraph:
    def __init__(self, actions: list[Callable[[], None]], results: tuple[Tensor, ...], kept: object) -> None:
        self._kept = kept  # whatever owns the memory whose addresses were recorded
        self._actions = actions
        self._results = results

    @torch.inference_mode()
    def replay(self, rows: int | None = None) -> tuple[Tensor, ...]:
        for action in self._actions:
            action()
        return self._results


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Collecting a graph or an event makes CUDA calls that would spoil a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class CudaCapturer:
    def __init__(self, driver: GraphDriver | None = None) -> None:
        self._driver = driver or CudaDriver()
        # Torch retires a pool with its last graph, and may free a stream's cuBLAS workspace with any: all go together.
        self._recordings: list[_Recording] = []

    @torch.inference_mode()
    def capture(self, step: Step, *, size: int, piecewise: bool) -> Graph:
        warm_up = _WarmUp()
        recording = _Recording(self._driver, warm_up)
        self._recordings.append(recording)
        with self._driver.capture_stream():
            # Triton compiles, cuBLAS allocates this stream's workspace and NCCL connects: none can under capture.
            with use_recorder(warm_up if piecewise else None):
                step()
            with _no_garbage_collection(), use_recorder(recording if piecewise else None):
                results = self._record(step, recording)
        return CudaGraph(recording.actions, results, kept=(step, self))

    @staticmethod
    def _record(step: Step, recording: _Recording) -> tuple[Tensor, ...]:
        recording.begin()
        try:
            results = tuple(borrow(result) for result in step())
        except BaseException:
            with suppress(RuntimeError):  # a spoilt capture also fails to end, which would hide the cause
                recording.end()
            raise
        recording.end()
        return results
