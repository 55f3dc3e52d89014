"""An unpacked release: finds modules by what they hold, since files move from release to release."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Source:
    root: Path

    def files(self, *folders: str, named: str = "*.py") -> list[Path]:
        return sorted(path for folder in folders for path in (self.root / "vllm" / folder).rglob(named))

    def module_with(self, text: str, *folders: str, named: str = "*.py") -> Any:
        for path in self.files(*folders, named=named):
            if text in path.read_text():
                parts = path.relative_to(self.root).with_suffix("").parts
                return importlib.import_module(".".join(parts).removesuffix(".__init__"))
        raise LookupError(f"no file under {', '.join(folders)} holds {text!r}")
