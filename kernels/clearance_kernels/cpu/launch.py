"""How a binding makes results and calls C. A launcher decides whether the call runs now or joins a table."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor

from clearance_kernels.cpu import library

DTYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}  # as in csrc/dtype.h
ALL_ROWS = 2**62


class Raw(NamedTuple):
    """A tensor of any dtype, for a kernel that is told which."""

    tensor: Tensor


Argument = Tensor | Raw | int | float | None  # in C: a pointer, a pointer, int64_t, double and NULL


class Call(NamedTuple):
    kernel: str
    rows: int
    arguments: tuple[Argument, ...]

    def encode(self, *, padded: bool = False) -> bytes:
        """An entry of a table, as csrc/table.c reads it."""
        kernel = library.loaded().kernel(self.kernel)
        if kernel.argument_bytes != 8 * len(self.arguments):
            raise library.LibraryError(
                f"{self.kernel} takes {kernel.argument_bytes // 8} arguments in C and was given {len(self.arguments)}: "
                "if the library is out of date, run `python -m clearance_kernels.cpu.build`"
            )
        layout = "".join(["d" if type(argument) is float else "q" for argument in self.arguments])
        words = [argument if type(argument) is int else self._word(argument) for argument in self.arguments]
        return struct.pack(f"4q{layout}", kernel.address, self.rows, padded, kernel.argument_bytes, *words)

    def tensors(self) -> list[Tensor]:
        unwrapped = (argument.tensor if isinstance(argument, Raw) else argument for argument in self.arguments)
        return [argument for argument in unwrapped if type(argument) is not int and isinstance(argument, Tensor)]

    def _word(self, argument: Argument) -> int | float:
        if argument is None:
            return 0
        if isinstance(argument, (int, float)):
            return argument
        if isinstance(argument, Raw):
            argument = argument.tensor
        elif argument.dtype is not torch.float32 and argument.dtype is not torch.int32:
            raise TypeError(f"{self.kernel} takes float32 activations and int32 indices, not {argument.dtype}")
        if not argument.is_cpu:
            raise TypeError(f"{self.kernel} takes tensors on the CPU, not on {argument.device}")
        if not argument.is_contiguous() and argument.stride(-1) != 1 and argument.shape[-1] > 1:
            raise ValueError(f"{self.kernel} needs a contiguous last dimension, not the strides {argument.stride()}")
        return argument.data_ptr()


class Launcher:
    """Runs each call at once."""

    def new(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device="cpu")

    def launch(self, call: Call) -> None:
        library.loaded().run(call.encode(), ALL_ROWS)


_EAGER = Launcher()
_launcher: ContextVar[Launcher] = ContextVar("launcher", default=_EAGER)


@contextmanager
def use_launcher(launcher: Launcher) -> Iterator[None]:
    token = _launcher.set(launcher)
    try:
        yield
    finally:
        _launcher.reset(token)


def new(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """A result or a scratch buffer: contiguous, and holding anything."""
    return _launcher.get().new(shape, dtype)


def launch(kernel: str, rows: int, *arguments: Argument) -> None:
    """Call `KERNEL(kernel, ...)`, whose struct holds `arguments` in this order.

    A replay lowers `rows` to leave out the padding, when it equals the captured size. So it must count the rows of the
    batch; a kernel that works on anything else passes 0 here, and its own count among the arguments.
    """
    _launcher.get().launch(Call(kernel, rows, arguments))


def strided(x: Tensor) -> tuple[Argument, ...]:
    """The tensor and all its strides but the last: a C `Rows` for two dimensions, and a `Heads` for three."""
    return (x, *x.stride()[:-1])


def as_heads(x: Tensor) -> tuple[Argument, ...]:
    """A C `Heads`, in which [rows, width] has one head."""
    return (x, x.stride(0), 0) if x.dim() == 2 else strided(x)


def dtype_code(dtype: torch.dtype) -> int:
    if dtype not in DTYPES:
        raise TypeError(f"the C kernels store float32, bfloat16 or float16, not {dtype}")
    return DTYPES[dtype]


def expect_shape(name: str, tensor: Tensor, *shape: int) -> None:
    """C checks nothing, so a binding checks whatever would make it leave a buffer."""
    if tensor.shape != shape:
        raise ValueError(f"{name} must have the shape {list(shape)}, not {list(tensor.shape)}")
