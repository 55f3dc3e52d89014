import os

import pytest

from clearance_runtime.devices import limits


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def big_host(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("CLEARANCE_CPU_REQUEST", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))


V2 = {
    "proc/self/cgroup": "0::/pod/engine\n",
    "sys/fs/cgroup/pod/engine/cpu.max": "max 100000\n",
    "sys/fs/cgroup/pod/engine/memory.max": "max\n",
    "sys/fs/cgroup/pod/cpu.max": "450000 100000\n",
    "sys/fs/cgroup/pod/memory.max": "1073741824\n",
}
# A container sees its own cgroup at the mount's root, under a path that names the host's.
V1 = {
    "proc/self/cgroup": "4:memory:/kubepods/x\n2:cpu,cpuacct:/kubepods/x\n0::/\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "450000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1073741824\n",
}


@pytest.mark.parametrize("files", [V1, V2])
def test_the_containers_limits_win_over_the_hosts(tmp_path, big_host, files):
    root = tree(tmp_path, files)
    assert limits.num_threads(root=root) == 4
    assert limits.num_threads(ranks=2, root=root) == 2
    assert limits.memory_limit(root) == 2**30


def test_without_limits_each_physical_core_gets_a_thread(tmp_path, big_host):
    siblings = {f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 32}" for n in range(64)}
    unlimited = {
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    }
    root = tree(tmp_path, V1 | siblings | unlimited)
    assert limits.num_threads(root=root) == 32
    assert limits.memory_limit(root) is None


def test_less_than_one_cpu_still_gets_a_thread(tmp_path, big_host):
    assert limits.num_threads(root=tree(tmp_path, V2 | {"sys/fs/cgroup/pod/cpu.max": "50000 100000"})) == 1


def test_omp_num_threads_is_honoured(tmp_path, big_host, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert limits.num_threads(root=tree(tmp_path, V2)) == 7


@pytest.mark.parametrize(("text", "threads"), [("3,1", 3), (" 3 ", 3), ("0", 4), ("", 4), ("many", 4), ("²", 4)])
def test_omp_num_threads_is_read_as_openmp_writes_it(tmp_path, big_host, monkeypatch, caplog, text, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert limits.num_threads(root=tree(tmp_path, V2)) == threads
    assert ("not a whole number" in caplog.text) == (text in ("many", "²"))


@pytest.mark.parametrize(
    ("request_", "ranks", "threads"),
    [(8000, 1, 8), (8000, 2, 4), (3500, 1, 4), (2200, 1, 2), (100, 1, 1), (2000, 4, 1), (48000, 1, 32), (0, 1, 32)],
)
def test_a_request_bounds_the_threads(tmp_path, big_host, monkeypatch, request_, ranks, threads):
    siblings = {f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 32}" for n in range(64)}
    monkeypatch.setenv("CLEARANCE_CPU_REQUEST", str(request_))
    assert limits.num_threads(ranks, tree(tmp_path, siblings)) == threads


def test_a_request_yields_to_a_lower_limit_and_to_omp_num_threads(tmp_path, big_host, monkeypatch):
    monkeypatch.setenv("CLEARANCE_CPU_REQUEST", "4500")
    assert limits.num_threads(root=tree(tmp_path, V2)) == 4
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert limits.num_threads(root=tmp_path) == 7


def test_memory_in_use_counts_the_http_servers_process(tmp_path, monkeypatch):
    for process, statm in {"self": "900 50 20 1", "7": "800 9 4 1"}.items():
        (tmp_path / "proc" / process).mkdir(parents=True)
        (tmp_path / "proc" / process / "statm").write_text(statm)
    alone = limits.memory_in_use(tmp_path)
    monkeypatch.setattr(limits, "companions", {7, 8})  # the second has ended
    assert limits.memory_in_use(tmp_path) / alone == 35 / 30
