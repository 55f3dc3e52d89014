"""Refuses, during a capture, any torch operation that would run once and be missing from every replay."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from clearance_kernels.graph import CaptureError

# On a CPU these read or make values without passing the dispatcher.
_UNDISPATCHED = {Tensor.tolist, Tensor.numpy, Tensor.__array__, torch.tensor, torch.as_tensor}


def _refusal(name: str) -> CaptureError:
    return CaptureError(
        f"{name} ran outside a kernel operation, so a replay would not repeat it: "
        "a step may use only the operations of clearance_kernels, and views"
    )


class _OnlyViews(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch wraps this mode for torch.compile, whose import takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view or func is torch.ops.aten.lift_fresh.default:
            raise _refusal(str(func))
        result = func(*args, **(kwargs or {}))
        # reshape, contiguous and to count as views, and copy when they must.
        if isinstance(result, Tensor) and result.untyped_storage().data_ptr() != args[0].untyped_storage().data_ptr():
            raise _refusal(f"{func}, which made a copy,")
        return result


class _NoHostValues(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _UNDISPATCHED:
            raise _refusal(func.__name__)
        return func(*args, **(kwargs or {}))


@contextmanager
def only_views() -> Iterator[None]:
    with _NoHostValues(), _OnlyViews():  # type: ignore[no-untyped-call]
        yield


# Ways out of the guard, for the recorder. Looking at shapes is slow under the first mode, and allocating is refused
# by the second.
allow_host_values = torch._C.DisableTorchFunction
allow_operations = torch._C._DisableTorchDispatch
