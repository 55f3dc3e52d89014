"""Compiles the operations that vLLM needs for dense models, for AVX2.

vLLM's own CMake fetches oneDNN from GitHub and builds everything three times. Here matrix products fall back to torch.
"""

import re
import runpy
import subprocess
import sysconfig
from pathlib import Path

SOURCES = ("torch_bindings", "utils", "cpu_attn", "activation", "layernorm", "pos_encoding", "spec_decode_utils")
HEAD_SIZES = [32, 64, 128]
FLAGS = ("-std=gnu++20", "-O1", "-fPIC", "-mavx2", "-mf16c", "-mfma", "-fopenmp", "-w")
DEFINES = ("-DVLLM_CPU_EXTENSION", "-DVLLM_NUMA_DISABLED", "-DPy_LIMITED_API=3")
LIBRARY = "_avx2.so"

NOT_BUILT = """
extern "C" void not_built() { TORCH_CHECK(false, "this operation is not in this build of vLLM"); }
"""

# vLLM imports one of these extensions, by what the CPU can do.
EXTENSIONS = ("_C", "_C_AVX512", "_C_AVX2")
LOADER = f'''"""Stands in for an extension: loads the AVX2 operations, and hides the CPU features that they lack."""

from pathlib import Path

import torch

torch.ops.load_library(Path(__file__).with_name("{LIBRARY}"))
torch.cpu._is_amx_tile_supported = lambda: False
torch.cpu._is_avx512_supported = lambda: False
torch.cpu._is_avx512_bf16_supported = lambda: False
'''


def compile_object(source: Path, torch: Path) -> Path:
    """One translation unit, since torch's headers take longer to parse than most of these files take to compile."""
    folder = source / "csrc" / "cpu"
    _write_dispatch_header(folder)
    unit = folder / "dense.cpp"
    unit.write_text("".join(f'#include "{name}.cpp"\n' for name in SOURCES) + NOT_BUILT)
    headers = [source / "csrc", torch / "include", torch / "include/torch/csrc/api/include"]
    includes = [f"-I{path}" for path in (*headers, sysconfig.get_path("include"))]
    subprocess.run(["g++", *FLAGS, *DEFINES, *includes, "-c", unit, "-o", unit.with_suffix(".o")], check=True)
    return unit.with_suffix(".o")


def link(compiled: Path, torch: Path, package: Path) -> None:
    """The bindings also name operations that were not compiled. Each of those raises when it is called."""
    library = package / LIBRARY
    command = ["g++", "-shared", "-s", "-fopenmp", str(compiled), "-o", str(library), f"-L{torch}/lib"]
    command += ["-ltorch_cpu", "-lc10", "-Wl,-rpath,$ORIGIN/../torch/lib"]
    subprocess.run(command, check=True)
    report = subprocess.check_output(["ldd", "-r", library], stderr=subprocess.STDOUT, text=True)
    missing = re.findall(r"undefined symbol: (_Z\w+)", report)
    subprocess.run([*command, *(f"-Wl,--defsym={symbol}=not_built" for symbol in missing)], check=True)
    for name in EXTENSIONS:
        (package / f"{name}.py").write_text(LOADER)


def _write_dispatch_header(folder: Path) -> None:
    generator = runpy.run_path(str(folder / "generate_cpu_attn_dispatch.py"))
    generator["HEAD_DIMS_32"][:] = HEAD_SIZES
    generator["HEAD_DIMS_16"].clear()
    (folder / "cpu_attn_dispatch_generated.h").write_text(generator["generate_header_file"]())
