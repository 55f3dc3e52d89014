"""A GPU made of meta tensors, which have shapes but no contents, and here say that they are on cuda:0.

Torch's FakeTensor cannot do this in a build without CUDA, where indexing or copying one asks for a device guard.
Each wait of the host for the device is noted, and an operation or kernel that mixes in host memory fails.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from triton.runtime.jit import KernelInterface

from clearance.values import GIB
from clearance_kernels.gpu import sizing
from tests.kernels.gpu.stand_in import copies_from_python

H100 = SimpleNamespace(name="NVIDIA H100 80GB HBM3", major=9, minor=0, total_memory=80 * GIB, multi_processor_count=132)

_POSE = {Tensor.device.__get__: torch.device("cuda", 0), Tensor.is_cuda.__get__: True}
_READS = {Tensor.item: 0, Tensor.__int__: 0, Tensor.__index__: 0, Tensor.__float__: 0.0, Tensor.__bool__: False}
_COPIES = (Tensor.to, Tensor.copy_, Tensor.__getitem__, Tensor.__setitem__)  # these may take host memory, and wait


def _tensors(*values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _cuda_as_meta(value):
    return torch.device("meta") if isinstance(value, torch.device | str) and str(value).startswith("cuda") else value


def _specialisation(value):
    if isinstance(value, Tensor):
        return value.dtype, value.storage_offset() * value.itemsize % 16 == 0
    return (value == 1, value % 16 == 0) if isinstance(value, int) else type(value)


def _variant(kernel, args, kwargs):
    """What Triton compiles anew for: constants, types, alignment, and whether an integer is 1 or a multiple of 16."""
    annotations, varying = kernel.fn.__annotations__, kernel.kwargs["do_not_specialize"] or ()
    given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
    return kernel.__name__, *(
        (name, value if annotations.get(name) is not tl.tensor else _specialisation(value))
        for name, value in given.items()
        if name not in varying
    )


class FakeGpu(TorchFunctionMode):
    """Whatever is read from it is zero."""

    def __init__(self):
        super().__init__()
        self.waits = []
        self.kernels = set()
        self.variants = set()

    def launcher(self, kernel, grid):
        def launch(*args, **kwargs):
            self.kernels.add(kernel.__name__)
            self.variants.add(_variant(kernel, args, kwargs))
            assert all(tensor.is_meta for tensor in _tensors(args, kwargs)), f"{kernel.__name__} got host memory"

        return launch

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.device:
            return function(*args, **(kwargs or {}))
        if function is Tensor.pin_memory:
            args[0].pinned = True
            return args[0]
        if function in _POSE and args[0].is_meta:
            return _POSE[function]
        if (function in _READS or function is Tensor.tolist) and args[0].is_meta:
            self.waits.append(function.__name__)
            return _READS[function] if function in _READS else np.zeros(args[0].shape, int).tolist()

        if function is Tensor.to and args[0].is_meta and args[1:] == ("cpu",) and (kwargs or {}).get("non_blocking"):
            return torch.zeros(args[0].shape, dtype=args[0].dtype)  # its event is what waits

        args, kwargs = tree_map(_cuda_as_meta, (args, kwargs or {}))
        result = function(*args, **kwargs)
        tensors = _tensors(args, kwargs, result)
        if any(tensor.is_meta for tensor in tensors):
            on_host = [tensor for tensor in tensors if not tensor.is_meta and tensor.dim()]
            assert not on_host or function in _COPIES, f"{function.__name__} got host memory"
            staged = kwargs.get("non_blocking") and all(hasattr(tensor, "pinned") for tensor in on_host)
            if (on_host and not staged) or copies_from_python(function, args):
                self.waits.append(function.__name__)
        return result


class _Generator(torch.Generator):
    """Names the device that it was asked for."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.asked = torch.device(device)
        return generator

    @property
    def device(self):
        return self.asked


class _Rerun:
    """Meta tensors have no addresses to capture, so these graphs run their step again."""

    def capture(self, step, **_):
        return SimpleNamespace(replay=lambda rows=None: step())


class _TorchWithGpu:
    """For our modules only: torch itself must go on seeing no GPU."""

    cuda = SimpleNamespace(
        is_available=lambda: True,
        device_count=lambda: 1,
        get_device_properties=lambda device: H100,
        mem_get_info=lambda device: (79 * GIB, H100.total_memory),
        memory_reserved=lambda device: 0,
        set_device=lambda device: None,
        synchronize=lambda device: None,
        empty_cache=lambda: None,
    )

    def __getattr__(self, name):
        return getattr(torch, name)


@contextmanager
def fake_gpu():
    gpu = FakeGpu()
    replacements = {
        "clearance_runtime.devices.device.torch": _TorchWithGpu(),
        "clearance_runtime.devices.device.gc": SimpleNamespace(collect=lambda: None),
        "clearance_kernels.gpu.sizing.torch": _TorchWithGpu(),
        "clearance_kernels.gpu.graph.CudaCapturer": _Rerun,
        "torch.Generator": _Generator,
        "torch.cuda.Event": lambda: SimpleNamespace(record=lambda: None, synchronize=lambda: gpu.waits.append("event")),
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement))
        stack.enter_context(mock.patch.object(KernelInterface, "__getitem__", lambda *args: gpu.launcher(*args)))
        stack.callback(sizing._properties.cache_clear)
        yield stack.enter_context(gpu)
