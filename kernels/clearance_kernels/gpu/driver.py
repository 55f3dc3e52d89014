"""The few calls that capturing makes to CUDA. The tests put a stand-in behind the same interface."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

import torch


class Segment(Protocol):
    """Recorded launches. They hold addresses and scalars, and keep no tensor alive."""

    def replay(self) -> None: ...


class GraphDriver(Protocol):
    def capture_stream(self) -> AbstractContextManager[None]:
        """Inside, work goes to the one stream that this driver captures on."""

    def begin(self) -> Segment:
        """From now on, launches are recorded and do not run, and new tensors come from this driver's pool."""

    def end(self, segment: Segment) -> None: ...


class CudaDriver:
    """For the current device."""

    def __init__(self) -> None:
        # Graphs share a pool's memory only if they were captured on the same stream.
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()

    @contextmanager
    def capture_stream(self) -> Iterator[None]:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.synchronize()
        # What this stream has freed serves neither other streams nor the pool until it goes back to the driver.
        torch.cuda.empty_cache()

    def begin(self) -> Segment:
        graph = torch.cuda.CUDAGraph()
        # In the default mode, a CUDA call by any other thread, such as NCCL's watchdog, would spoil the capture.
        graph.capture_begin(pool=self._pool, capture_error_mode="thread_local")
        return graph

    def end(self, segment: Segment) -> None:
        assert isinstance(segment, torch.cuda.CUDAGraph)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The CUDA Graph is empty")  # as it is between two splitting operations
            segment.capture_end()
