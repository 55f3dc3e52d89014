"""A private cgroup for the full node, so that its kubelet manages nothing else on the machine."""

import os
import subprocess
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def _hierarchies() -> dict[str, str]:
    """This process's place in each cgroup v1 hierarchy."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: place for _, controllers, place in lines if controllers}


def _mount_point(controllers: str) -> Path:
    return ROOT / controllers.removeprefix("name=")


def folders(name: str) -> list[Path]:
    # In v2 a group that holds processes cannot pass controllers on, so ours goes at the top.
    if unified():
        return [ROOT / name]
    return [_mount_point(controllers) / place.lstrip("/") / name for controllers, place in _hierarchies().items()]


def create(name: str) -> None:
    for folder in folders(name):
        folder.mkdir()
        if not unified() and (folder / "cpuset.cpus").exists():
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (folder / setting).write_text((folder.parent / setting).read_text())


def join(name: str) -> None:
    for folder in folders(name):
        (folder / "cgroup.procs").write_text(str(os.getpid()))


def remove(name: str) -> bool:
    """False while a process is still dying in it."""
    try:
        for top in folders(name):
            for folder, _, _ in os.walk(top, topdown=False):
                os.rmdir(folder)
    except OSError:
        return False
    return True


def mount_private_view() -> None:
    """Inside the node's namespaces, makes its cgroup the root of /sys/fs/cgroup."""
    was_unified, hierarchies = unified(), _hierarchies()
    _mount("sysfs", Path("/sys"))
    if was_unified:
        _mount("cgroup2", ROOT)
        (ROOT / "init").mkdir()
        for pid in (ROOT / "cgroup.procs").read_text().split():
            (ROOT / "init/cgroup.procs").write_text(pid)
        controllers = (ROOT / "cgroup.controllers").read_text().split()
        (ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
        return
    _mount("tmpfs", ROOT)
    for names in hierarchies:
        _mount_point(names).mkdir()
        _mount("cgroup", _mount_point(names), f"none,{names}" if names.startswith("name=") else names)


def _mount(kind: str, target: Path, options: str = "rw") -> None:
    subprocess.run(["mount", "-t", kind, "-o", options, kind, target], check=True)
