"""All that differs between a CPU and a GPU: copies, graphs and how much memory the caches may have."""

import gc
import os
import platform
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clearance.facts import hardware
from clearance.plan import EnginePlan
from clearance.values import GIB, MIB
from clearance_kernels.cpu import library
from clearance_kernels.graph import Capturer
from clearance_runtime.devices import limits
from clearance_runtime.devices.gpu_memory import Profile, bytes_for_caches
from clearance_runtime.errors import StartupError

FLOAT32_TOLERANCE = 1e-4
CPU_HEADROOM = 256 * MIB  # the tokenizer, the server and its requests
UNLIMITED_CACHE = 4 * GIB  # on a host with no memory limit, unless one request needs more
NVIDIA_DEVICE = Path("/dev/nvidiactl")


def _refuse_unusable_gpu() -> None:
    """Torch only warns of a driver that is too old, and the model would then crawl on the CPUs of a GPU pod."""
    if not torch.version.cuda or not NVIDIA_DEVICE.exists() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    try:
        torch.cuda.init()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise StartupError(
            "DriverMismatch" if "driver" in cause.lower() else "StartupFailed",
            f"CUDA {torch.version.cuda} cannot use this machine's GPU "
            f"(to run on its CPUs, set CUDA_VISIBLE_DEVICES=-1): {cause}",
        ) from error


def detect_hardware() -> hardware.Hardware:
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        return hardware.gpu(gpu.name, (gpu.major, gpu.minor), gpu.total_memory, torch.cuda.device_count())
    _refuse_unusable_gpu()
    return replace(
        hardware.cpu(platform.machine()),
        memory_bytes=limits.memory_limit() or limits.host_memory(),
        no_c_kernels=library.missing(),
        triton_interpret=os.environ.get("TRITON_INTERPRET") == "1",
    )


class Device:
    """A CPU. `where` and `dtype` are those of activations."""

    def __init__(self, plan: EnginePlan) -> None:
        self.where, self.dtype = torch.device("cpu"), torch.float32
        # The C kernels repeat to the bit. Torch's may split a sum differently when a buffer's alignment differs.
        self.tolerance = FLOAT32_TOLERANCE
        threads = limits.num_threads(plan.tensor_parallel_size)
        torch.set_num_threads(threads)
        library.set_threads(threads)

    def write(self, target: Tensor, values: NDArray[np.int32] | NDArray[np.float32]) -> None:
        """Copy into `target`. The caller may change `values` as soon as this returns."""
        target.copy_(torch.from_numpy(values))

    def mirror(self, target: Tensor) -> NDArray[np.int32]:
        """Where the host writes what `send` puts into `target`, a tensor of zeros. On a CPU that is its own memory."""
        return target.numpy()

    def send(self, target: Tensor, mirror: NDArray[np.int32]) -> None:
        """There is nothing to copy."""

    def scatter(self, target: Tensor, indices: list[int], values: list[int]) -> None:
        """Set a few elements of a flat int32 tensor."""
        target.numpy()[indices] = values

    def indices(self, values: list[int]) -> Tensor:
        target = torch.empty(len(values), dtype=torch.int32, device=self.where)
        self.write(target, np.array(values, np.int32))
        return target

    def capturer(self) -> Capturer:
        """A new pool of graphs."""
        from clearance_kernels.cpu.graph import TableCapturer

        return TableCapturer()

    def cache_bytes(
        self, plan: EnginePlan, request_bytes: int, largest_step: Callable[[], None], layers: int, reserved: int
    ) -> int:
        """What is left for the caches once the weights are loaded. One longest request takes `request_bytes`.

        `reserved` bytes are allocated later.
        """
        limit = limits.memory_limit()
        share = (limit or limits.host_memory()) * plan.gpu_memory_utilization / plan.tensor_parallel_size
        # A profiling run would take a CPU many seconds, so the plan's estimate stands in for it.
        left = max(int(share) - limits.memory_in_use() - CPU_HEADROOM, 0)
        # Their pages are mapped only as they are used, so they never take the room of the one request.
        left = max(left - reserved, min(left, request_bytes))
        return left if limit else min(left, max(UNLIMITED_CACHE, request_bytes))


class CudaDevice(Device):
    def __init__(self, plan: EnginePlan, rank: int) -> None:
        self.where, self.dtype = torch.device("cuda", rank), getattr(torch, plan.dtype)
        # Replay launches the kernels that eager execution does, so they should agree to the bit. But cuBLAS and NCCL
        # may order a sum differently under capture, and then each layer adds a rounding of about eps / 2 at random:
        # 8 eps covers 256 of them. A stale buffer or a frozen position moves a row by a large part of its length.
        self.tolerance = max(8 * torch.finfo(self.dtype).eps, FLOAT32_TOLERANCE)
        torch.set_num_threads(limits.num_threads(plan.tensor_parallel_size))
        torch.cuda.set_device(self.where)
        _release_unused()
        self._free_at_start, self._total = torch.cuda.mem_get_info(self.where)

    def write(self, target: Tensor, values: NDArray[np.int32] | NDArray[np.float32]) -> None:
        # A new pinned tensor each time: torch's allocator reuses it only once the copy has finished.
        target.copy_(torch.from_numpy(values).pin_memory(), non_blocking=True)

    def mirror(self, target: Tensor) -> NDArray[np.int32]:
        return np.zeros(target.shape, np.int32)

    def send(self, target: Tensor, mirror: NDArray[np.int32]) -> None:
        self.write(target, mirror)

    def scatter(self, target: Tensor, indices: list[int], values: list[int]) -> None:
        both = self.indices(indices + values)
        target.index_copy_(0, both[: len(indices)].long(), both[len(indices) :])

    def capturer(self) -> Capturer:
        from clearance_kernels.gpu.graph import CudaCapturer

        return CudaCapturer()

    def cache_bytes(
        self, plan: EnginePlan, request_bytes: int, largest_step: Callable[[], None], layers: int, reserved: int
    ) -> int:
        _release_unused()
        loaded = torch.cuda.memory_reserved(self.where)
        largest_step()
        torch.cuda.synchronize(self.where)
        # The allocator still holds the step's peak, and the driver's count includes cuBLAS, NCCL and the kernels.
        free, _ = torch.cuda.mem_get_info(self.where)
        step_bytes = torch.cuda.memory_reserved(self.where) - loaded
        _release_unused()
        profile = Profile(self._total, self._free_at_start, free, step_bytes)
        return max(bytes_for_caches(plan, profile, layers) - reserved, 0)


def _release_unused() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def open_device(plan: EnginePlan, rank: int) -> Device:
    return Device(plan) if plan.accelerator.startswith("cpu-") else CudaDevice(plan, rank)
