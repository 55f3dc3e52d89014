"""Compiling kernels for a GPU that is not there.

`python -m clearance_kernels.gpu.compile` checks that this installation has what Triton needs at run time.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.build import compile_module_from_src
from triton.runtime.jit import JITFunction

from clearance_kernels.gpu.sizing import WARP
from clearance_kernels.op import use_backend
from clearance_kernels.ops.activation import gated_silu

_EMPTY_EXTENSION = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "empty"};
PyMODINIT_FUNC PyInit_empty(void) { return PyModule_Create(&definition); }
"""


@dataclass(frozen=True)
class Compiled:
    name: str
    registers: int
    spilled_bytes: int
    shared_bytes: int
    ptx: str


@dataclass(frozen=True)
class _AbsentDriver:
    capability: int

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.capability, WARP)

    def get_current_device(self) -> int:
        return self.capability  # Triton keeps its target and its kernels by device

    def get_current_stream(self, device: int) -> int:
        return 0


def _describe(kernel: Any) -> Compiled:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(kernel.asm["cubin"])
        report = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    usage = {name: int(amount) for name, amount in re.findall(r"(REG|STACK|LOCAL):(\d+)", report)}
    spilled = usage["STACK"] + usage["LOCAL"]
    return Compiled(kernel.name, usage["REG"], spilled, kernel.metadata.shared, kernel.asm["ptx"])


@contextmanager
def compiling_for(capability: int) -> Iterator[list[Compiled]]:
    """Inside, operations on meta tensors compile the kernels that they would launch, specialised as on a GPU.

    The list gains each distinct kernel. `capability` is 80 for sm_80.
    """
    compiled: list[Compiled] = []
    seen: set[str] = set()

    def launcher(function: Any, grid: tuple[int, ...]) -> Callable[..., None]:
        def compile_only(*args: Any, **kwargs: Any) -> None:
            kernel = function.run(*args, grid=grid, warmup=True, **kwargs)
            if kernel.hash not in seen:
                seen.add(kernel.hash)
                compiled.append(_describe(kernel))

        return compile_only

    with (
        mock.patch.object(triton.runtime.driver, "_active", _AbsentDriver(capability)),
        mock.patch.object(JITFunction, "__getitem__", launcher),
        use_backend("TRITON"),
    ):
        yield compiled


def main() -> None:
    # Triton builds a C extension before its first launch, which takes a compiler, Python's headers and a cache folder.
    compile_module_from_src(_EMPTY_EXTENSION, "empty")
    with compiling_for(90) as compiled:
        gated_silu(torch.empty((1, 4096), dtype=torch.bfloat16, device="meta"))
    (kernel,) = compiled
    print(
        f"Triton {triton.__version__} built a C extension, and {kernel.name} for sm_90 ({kernel.registers} registers)"
    )


if __name__ == "__main__":
    main()
