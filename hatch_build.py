"""Compiles the C kernels into the wheel. With no compiler the wheel is still built, and carries the reason."""

import runpy
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        builder = runpy.run_path(str(Path(self.root, "kernels/clearance_kernels/cpu/build.py")))
        self._scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        folder = builder["LIBRARIES"] if editable else Path(self._scratch.name)
        try:
            files = builder["build"](folder)
        except builder["BuildError"] as error:
            self.app.display_warning(f"The C kernels were not built, so the engine will run on torch alone: {error}")
            note = Path(self._scratch.name, builder["FAILURE_NOTE"])
            note.write_text(str(error))
            files = [note]
        else:
            # ctypes loads the libraries, so they suit every Python.
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        if not editable:
            build_data["force_include"].update({str(file): f"clearance_kernels/cpu/lib/{file.name}" for file in files})

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
