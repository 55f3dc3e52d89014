"""Writes what pip must install for one extra: python requirements.py EXTRA FOLDER.

An image copies only these files before it installs its dependencies, so other edits leave that layer cached.
"""

import re
import sys
import tomllib
from pathlib import Path

# torch chooses its own Triton and CUDA libraries, and each engine image chooses its torch.
FOLLOWS_TORCH = re.compile(r"(torch|triton|nvidia-[\w-]+|cuda-[\w-]+)==")


def main(extra: str, folder: Path) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    pins = [line for line in Path("constraints.txt").read_text().splitlines() if re.match(r"\w", line)]
    files = {
        "requirements.txt": project["dependencies"] + project["optional-dependencies"][extra],
        "constraints.txt": [pin for pin in pins if not FOLLOWS_TORCH.match(pin)],
        "torch.txt": [pin for pin in pins if pin.startswith("torch==")],
    }
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("\n".join(sorted(lines)) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
