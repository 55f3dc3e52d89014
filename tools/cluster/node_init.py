"""Process 1 of the full node: python -m tools.cluster.node_init FOLDER. `FullNode` starts it.

Everything that it mounts, links or starts lives in private namespaces, and goes when it dies.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from tools.cluster import cgroups, debian, node_config, registry
from tools.cluster.control_plane import SERVICE_RANGE, ControlPlane
from tools.cluster.node_config import ADDRESS, NAME
from tools.cluster.processes import Process
from tools.cluster.programs import program

UNSHARE = ("unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child", "--mount-proc")

# The kubelet would set these for the whole machine. It gets plain files that already hold its values.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def _mount_private_folders(folder: Path) -> None:
    cgroups.mount_private_view()
    _run("mount", "--bind", _write(folder / "resolv.conf", f"nameserver {ADDRESS}\n"), "/etc/resolv.conf")
    for target in ("/run", "/var/lib", "/var/log"):
        _run("mount", "-t", "tmpfs", "tmpfs", target)
    for name, value in KUBELET_SYSCTLS.items():
        _run("mount", "--bind", _write(folder / "sysctl" / Path(name).name, f"{value}\n"), f"/proc/sys/{name}")
    _run("mount", "--make-rshared", "/")


def _make_network() -> None:
    """One bridge, with no uplink and no default route."""
    _run("hostname", NAME)
    _run("ip", "link", "set", "lo", "up")
    _run("ip", "link", "add", "cni0", "address", "02:00:0a:f4:00:01", "type", "bridge")
    _run("ip", "address", "add", f"{ADDRESS}/24", "dev", "cni0")
    _run("ip", "link", "set", "cni0", "up")
    _run("ip", "route", "add", SERVICE_RANGE, "dev", "cni0")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("1")


def _start_node(folder: Path) -> list[Process]:
    _write(folder / "cni/local.conflist", node_config.cni())
    _write(folder / "dns/hosts", "")
    env = {"PATH": f"{debian.unpacked('containerd')}/usr/bin:/usr/sbin:/sbin:{os.environ['PATH']}"}

    def start(command: str, *flags: str) -> Process:
        return Process([command, *flags], folder / f"{Path(command).name}.log", env)

    containerd = start("containerd", f"--config={_write(folder / 'containerd.toml', node_config.containerd(folder))}")
    containerd.wait_for_file(Path("/run/containerd/containerd.sock"))
    kubelet = _write(folder / "kubelet.json", node_config.kubelet(folder))
    kube_proxy = _write(folder / "kube-proxy.json", node_config.kube_proxy(folder))
    return [
        containerd,
        start(program("kubelet"), f"--config={kubelet}", f"--kubeconfig={folder}/kubeconfig", f"--node-ip={ADDRESS}"),
        start(program("kube-proxy"), f"--config={kube_proxy}"),
        start(
            *("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"),
            *("--bind-interfaces", f"--listen-address={ADDRESS}", f"--hostsdir={folder}/dns"),
        ),
    ]


def _publish_service_names(cluster: ControlPlane) -> None:
    hosts = cluster.folder / "dns/hosts"
    lines = "".join(
        f"{service['spec']['clusterIP']} {service['metadata']['name']}.{service['metadata']['namespace']}"
        ".svc.cluster.local\n"
        for service in cluster.api.get("/api/v1/services").json()["items"]
    )
    if lines != hosts.read_text():
        _write(cluster.folder / "hosts", lines).rename(hosts)


def _reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main(folder: Path) -> None:
    if os.getpid() != 1:
        cgroups.join(folder.name)
        os.execvp("unshare", [*UNSHARE, sys.executable, "-m", "tools.cluster.node_init", *sys.argv[1:]])
    _mount_private_folders(folder)
    _make_network()
    threading.Thread(target=registry.server().serve_forever, daemon=True).start()
    with ControlPlane(folder, node_address=ADDRESS) as cluster:
        processes = _start_node(folder)
        (folder / "started").touch()
        while True:
            for process in processes:
                process.check()
            _publish_service_names(cluster)
            _reap_orphans()
            time.sleep(0.5)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
