"""An earlier commit of this repository, ready to run beside today's code."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIRST_RELEASE = "b7fc97b"
_PACKAGES = ("plan", "runtime", "kernels")


def checkout(commit: str) -> Path:
    """Unpacked once into the cache, with its C kernels compiled."""
    command = ["git", "-C", str(ROOT), "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}"]
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    if found.returncode:
        raise SystemExit(f"this clone lacks the commit {commit}; if it is shallow, run `git fetch --unshallow`")
    root = Path.home() / ".cache/clearance/baselines" / found.stdout.strip()
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:  # an interrupted run leaves no half tree
            archive, tree = Path(scratch, "tree.tar"), Path(scratch, "tree")
            tree.mkdir()
            subprocess.run(["git", "-C", ROOT, "archive", "-o", archive, root.name, *_PACKAGES], check=True)
            subprocess.run(["tar", "-xf", archive, "-C", tree], check=True)
            tree.replace(root)
    build = [sys.executable, "-P", "-m", "clearance_kernels.cpu.build"]
    subprocess.run(build, env=environment(root), stdout=subprocess.DEVNULL, check=True)
    return root


def environment(root: Path) -> dict[str, str]:
    """The variables under which Python imports the engine from this tree, not the installed one."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(str(root / package) for package in _PACKAGES)}
