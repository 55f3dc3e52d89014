"""CUDA graphs without CUDA: a driver for `CudaCapturer` that breaks wherever a real capture would.

Nothing runs during capture. Scalars are frozen, tensors are remembered by address, freed pool memory is reused, and
reading a tensor on the host is refused.
"""

from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from unittest import mock

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from triton.runtime.jit import KernelInterface

from clearance_kernels.gpu.graph import borrow
from clearance_kernels.graph import CaptureError

aten = torch.ops.aten
_POISON = 0xFF  # NaN as a float, and -1 as an integer


@dataclass
class _Block:
    memory: Tensor
    owner: StorageWeakRef | None = None


class Pool:
    """Hands out the smallest free block that is large enough."""

    def __init__(self):
        self.blocks = {}

    @property
    def nbytes(self):
        return sum(len(block.memory) for block in self.blocks.values())

    def allocate(self, like):
        nbytes = max(like.untyped_storage().nbytes(), 1)
        free = [block for block in self.blocks.values() if block.owner.expired() and len(block.memory) >= nbytes]
        if free:
            block = min(free, key=lambda block: len(block.memory))
        else:
            block = _Block(torch.full((nbytes,), _POISON, dtype=torch.uint8))
            self.blocks[block.memory.data_ptr()] = block
        storage = borrow(block.memory).untyped_storage()
        block.owner = StorageWeakRef(storage)
        return torch.empty(0, dtype=like.dtype).set_(storage, like.storage_offset(), like.shape, like.stride())

    def address_of(self, tensor):
        """Memory from elsewhere is kept, so that a replay over a tensor that was dropped is stale and no crash."""
        return borrow(tensor) if tensor.untyped_storage().data_ptr() in self.blocks else tensor.detach()


def copies_from_python(function, args):
    """Whether torch first makes a host tensor of some Python value, and then waits while that is copied."""
    if function in (Tensor.__getitem__, Tensor.__setitem__):
        indices = args[1] if isinstance(args[1], tuple) else args[1:2]
        scatters_number = function is Tensor.__setitem__ and not isinstance(args[2], Tensor)
        return any(isinstance(index, list) or (scatters_number and isinstance(index, Tensor)) for index in indices)
    return function in (torch.tensor, torch.as_tensor, Tensor.new_tensor) and not isinstance(args[-1], Tensor)


class _NoHostReads(TorchFunctionMode):
    """On a CPU these never reach the dispatcher, or look harmless there."""

    READS = frozenset({Tensor.tolist, Tensor.numpy, Tensor.cpu, Tensor.__array__, Tensor.__repr__})

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in self.READS:
            raise CaptureError(f"{function.__name__} reads a tensor on the host during capture")
        if copies_from_python(function, args):
            raise CaptureError(f"{function.__name__} copies a Python value from the host during capture")
        return function(*args, **(kwargs or {}))


def _waits_for_device(op, args, kwargs):
    if op.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if op.overloadpacket is aten.repeat_interleave and kwargs.get("output_size") is not None:
        return False
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


def _on_meta(value):
    if isinstance(value, Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return torch.device("meta") if isinstance(value, torch.device) else value


def _run_into(op, args, kwargs, places):
    for place, result in zip(places, tree_leaves(op(*args, **kwargs)), strict=True):
        if place is not None:
            place.copy_(result)


class _Recorder(TorchDispatchMode):
    def __init__(self, pool, launches):
        super().__init__()
        self.pool, self.launches = pool, launches

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # skipping it means importing it, which takes seconds

    def addresses(self, values):
        return tree_map_only(Tensor, self.pool.address_of, values)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):
            with self:  # under inference mode, composite operations arrive whole
                return op.decompose(*args, **kwargs)
        if _waits_for_device(op, args, kwargs):
            raise CaptureError(f"{op} waits for the device during capture")
        if op.is_view or op.overloadpacket in (aten.set_, aten._unsafe_view) or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)

        shadows = tree_map(_on_meta, (args, kwargs))
        given = {id(shadow): real for shadow, real in zip(*map(tree_leaves, (shadows, (args, kwargs))), strict=True)}
        shapes = op(*shadows[0], **shadows[1])
        results = tree_map_only(Tensor, lambda x: given[id(x)] if id(x) in given else self.pool.allocate(x), shapes)
        pairs = zip(tree_leaves(shapes), tree_leaves(results), strict=True)
        places = [result if isinstance(shape, Tensor) and id(shape) not in given else None for shape, result in pairs]
        if op.overloadpacket in (aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided):
            return results  # an allocation launches nothing
        self.launches.append(partial(_run_into, op, *self.addresses((args, kwargs, places))))
        return results


@dataclass
class _Segment:
    pool: Pool  # lives as long as any segment
    launches: list = field(default_factory=list)
    capturing: ExitStack = field(default_factory=ExitStack)

    def replay(self):
        for launch in self.launches:
            launch()


class StandInDriver:
    def __init__(self):
        self.pool = Pool()

    def capture_stream(self):
        return nullcontext()

    def begin(self):
        segment = _Segment(self.pool)
        recorder = _Recorder(self.pool, segment.launches)

        def launcher(kernel, grid):
            def record(*args, **kwargs):
                with torch._C._DisableTorchDispatch():
                    args, kwargs = recorder.addresses((args, kwargs))
                segment.launches.append(partial(kernel.run, *args, grid=grid, warmup=False, **kwargs))

            return record

        segment.capturing.enter_context(mock.patch.object(KernelInterface, "__getitem__", launcher))
        segment.capturing.enter_context(_NoHostReads())
        segment.capturing.enter_context(recorder)
        return segment

    def end(self, segment):
        segment.capturing.close()
