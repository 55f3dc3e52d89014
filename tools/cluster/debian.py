"""The Debian packages behind the full node and the image builds. These need root."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.cluster.processes import ClusterError
from tools.cluster.programs import cache_folder


def require(packages: Sequence[str]) -> None:
    """Installs those of `packages` that are missing."""
    if not shutil.which("dpkg-query"):
        raise ClusterError(f"this needs Debian or Ubuntu, to install {', '.join(packages)}")
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    states = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    if missing := [package for package in packages if f"{package} installed" not in states]:
        print(f"Installing {', '.join(missing)} with apt-get", flush=True)
        _update()
        _apt("install", "--yes", "--no-install-recommends", *missing)


def require_program(name: str, package: str) -> None:
    """For a program that another package may already provide, as Docker's does runc."""
    if not shutil.which(name):
        require([package])


def unpacked(package: str) -> Path:
    """A package's files in the cache folder. Unlike an install, this starts no service on the machine."""
    folder = cache_folder() / "debian" / package
    if not folder.exists():
        _update()
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _apt("download", "-o", "APT::Sandbox::User=root", package, cwd=scratch)
            files = Path(scratch, "files")
            subprocess.run(["dpkg", "--extract", next(Path(scratch).glob("*.deb")), files], check=True)
            files.rename(folder)
    return folder


def _update() -> None:
    # One unreachable third-party source fails this command, and yet leaves the lists that we need.
    subprocess.run(["apt-get", "update"], capture_output=True, check=False)


def _apt(*args: str, cwd: str | None = None) -> None:
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    result = subprocess.run(["apt-get", *args], cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ClusterError(f"apt-get {' '.join(args)} failed:\n{result.stderr}")
