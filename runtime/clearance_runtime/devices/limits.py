"""The CPUs and memory that this container may use, which are not the host's."""

import logging
import math
import os
from collections.abc import Iterator
from pathlib import Path

from clearance.engines.native.support import CPU_REQUEST_VARIABLE

logger = logging.getLogger(__name__)

ROOT = Path("/")

companions: set[int] = set()  # processes that share our memory limit and are not ranks: the HTTP server's


def _cgroup_files(root: Path, controller: str, name: str) -> Iterator[Path]:
    """The file in our cgroup and in each one above it. `controller` is empty for cgroup v2."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, own = line.split(":", 2)
        if controller in controllers.split(","):
            relative = Path(own.lstrip("/"))
            for folder in (relative, *relative.parents):
                if (path := root / "sys/fs/cgroup" / controller / folder / name).exists():
                    yield path


def cpu_quota(root: Path = ROOT) -> float | None:
    pairs = [path.read_text().split() for path in _cgroup_files(root, "", "cpu.max")]
    for path in _cgroup_files(root, "cpu", "cpu.cfs_quota_us"):
        pairs.append([path.read_text().strip(), path.with_name("cpu.cfs_period_us").read_text()])
    return min((int(quota) / int(period) for quota, period in pairs if quota.isdigit()), default=None)


def physical_cores(allowed: set[int], root: Path = ROOT) -> int:
    """Two threads of one core share its vector units, so a second gains nothing."""
    siblings = (root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list" for cpu in allowed)
    return len({path.read_text() if path.exists() else path for path in siblings})


def num_threads(ranks: int = 1, root: Path = ROOT) -> int:
    """For one rank."""
    if asked := _count("OMP_NUM_THREADS"):
        return asked
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    bounds = {"the physical cores": physical_cores(allowed, root)}
    if quota := cpu_quota(root):
        bounds["the CPU limit"] = math.floor(quota)  # a throttled thread would stall the others at every barrier
    if request := _count(CPU_REQUEST_VARIABLE):
        bounds["the CPU request"] = (request + 500) // 1000  # nothing throttles a pod that is above its request
    reason = min(bounds, key=bounds.__getitem__)
    threads = max(bounds[reason] // ranks, 1)
    logger.info("threads for each rank: %d, by %s; OMP_NUM_THREADS overrides this", threads, reason)
    return threads


def _count(variable: str) -> int:
    """0 if it is not set. OpenMP takes a list, with a number for each level of nesting."""
    text = os.environ.get(variable, "").partition(",")[0].strip()
    if text.isdecimal() and len(text) < 10:
        return int(text)
    if text:
        logger.warning("%s is %.40r, which is not a whole number, so it is not used", variable, text)
    return 0


def host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def memory_limit(root: Path = ROOT) -> int | None:
    """None if only the host bounds us."""
    files = (*_cgroup_files(root, "", "memory.max"), *_cgroup_files(root, "memory", "memory.limit_in_bytes"))
    limits = [int(text) for path in files if (text := path.read_text().strip()).isdigit()]
    return min((limit for limit in limits if limit < host_memory()), default=None)


def memory_in_use(root: Path = ROOT) -> int:
    """This process's own memory, and its companions'. Mapped files are left out, as the kernel can drop them."""
    return sum(_own_memory(root / f"proc/{process}/statm") for process in ("self", *companions))


def _own_memory(statm: Path) -> int:
    try:
        _, resident, shared, *_ = statm.read_text().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")
