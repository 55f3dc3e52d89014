"""Programs from conda-forge, installed once into the user's cache folder. Needs neither root nor conda."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools.cluster.processes import ClusterError

REPOSITORY = Path(__file__).resolve().parents[2]
KUBERNETES = ("etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "kubernetes-helm=4.2.0")


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clearance"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Keeps parallel test workers from filling the same part of the cache at once."""
    with (cache_folder() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def program(name: str, packages: Sequence[str] = KUBERNETES) -> str:
    """The path of a program in `packages`, which are installed on first use."""
    key = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    prefix = cache_folder() / "programs" / key
    if not (prefix / "complete").exists():
        with cache_lock("programs"):
            if not (prefix / "complete").exists():
                _install(packages, prefix)
    return str(prefix / "bin" / name)


def _install(packages: Sequence[str], prefix: Path) -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise ClusterError(f"the local cluster needs Linux on x86_64; this is {sys.platform} on {platform.machine()}")
    print(f"Installing {', '.join(packages)} from conda-forge into {prefix}", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    # In a process of its own, since the caller may already be running an event loop.
    command = [sys.executable, "-m", "tools.cluster.conda", str(prefix), *packages]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise ClusterError(f"could not install {', '.join(packages)} from conda-forge: {cause}")
    (prefix / "complete").touch()
