"""Compiles the `CASES` of the modules under shapes/, in a process of its own because the interpreter rewires Triton.

`python -m tests.kernels.gpu.compile_all [MODULE...]` prints a table.
"""

import argparse
import importlib
import json
import sys
from dataclasses import asdict
from pathlib import Path

from triton.runtime.jit import JITFunction

from clearance_kernels.gpu.compile import compiling_for


def compile_cases(modules, capabilities):
    for name in modules:
        module = importlib.import_module(f"tests.kernels.gpu.shapes.{name}")
        for case in module.CASES:
            for capability in capabilities or getattr(module, "CAPABILITIES", [80, 90]):
                with compiling_for(capability) as kernels:
                    case()
                yield from ({"case": case.__name__, "capability": capability, **asdict(each)} for each in kernels)


def defined_kernels():
    """The name of a function that is launched, and not only called by others, ends in _kernel."""
    ours = [module for name, module in sys.modules.items() if name.startswith("clearance_kernels.gpu")]
    functions = [value for module in ours for value in vars(module).values() if isinstance(value, JITFunction)]
    return sorted({function.__name__ for function in functions if function.__name__.endswith("_kernel")})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*")
    parser.add_argument("--capabilities", nargs="+", type=int, help="by default 80 and 90, or a module's own")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    modules = args.modules or sorted(path.stem for path in Path(__file__).with_name("shapes").glob("*.py"))
    compiled = compile_cases(modules, args.capabilities)
    if args.json:
        json.dump({"compiled": list(compiled), "defined": defined_kernels()}, sys.stdout)
        return
    line = "{case:28}sm_{capability:<4}{name:28}{registers:4} registers{spilled_bytes:6} spilled{shared_bytes:8} shared"
    for kernel in compiled:
        print(line.format(**kernel), flush=True)


if __name__ == "__main__":
    main()
