"""A one-node cluster with a real kubelet, containerd and kube-proxy, in namespaces with no route out. Needs root."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tools.cluster import cgroups, debian
from tools.cluster.kubectl import Kubectl
from tools.cluster.node_config import NAME
from tools.cluster.node_init import UNSHARE
from tools.cluster.processes import Process, wait_for
from tools.cluster.programs import REPOSITORY, program


def refusal() -> str | None:
    """Why this machine cannot run the node, if it cannot."""
    attempt = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True, check=False)
    if attempt.returncode:
        return f"this machine refuses namespaces: {attempt.stderr.strip()}"
    name = f"clearance-probe-{os.getpid()}"
    try:
        cgroups.create(name)
    except OSError as error:
        return f"this machine refuses cgroups: {error}"
    finally:
        cgroups.remove(name)
    return None


def install() -> None:
    debian.require_program("runc", "runc")
    debian.require(["containernetworking-plugins", "nftables", "conntrack", "dnsmasq-base", "iproute2"])
    debian.unpacked("containerd")
    program("kubelet")


class FullNode(Kubectl):
    """The cluster answers only inside `network()`."""

    def __init__(self, folder: Path, init: Process) -> None:
        super().__init__(folder)
        self._init = init

    @contextmanager
    def network(self) -> Iterator[None]:
        """Moves this thread, and the threads and processes that it then starts, into the node's network."""
        self._init.check()
        with open("/proc/thread-self/ns/net") as before, open(f"/proc/{self._init.pid}/ns/net") as node:
            _enter(node.fileno())
            try:
                yield
            finally:
                _enter(before.fileno())

    def is_ready(self) -> bool:
        self._init.check()
        node = self.api.get(f"/api/v1/nodes/{NAME}")
        conditions = node.json()["status"]["conditions"] if node.is_success else []
        return any((c["type"], c["status"]) == ("Ready", "True") for c in conditions)


@contextmanager
def running() -> Iterator[FullNode]:
    """A Ready node whose registry serves the images that `tools.images.export` wrote."""
    install()
    with ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix="clearance-node-"))
        cleanup.callback(shutil.rmtree, folder)
        cleanup.callback(wait_for, lambda: cgroups.remove(folder.name), "the node's processes to end")
        cgroups.create(folder.name)
        command = [sys.executable, "-m", "tools.cluster.node_init", str(folder)]
        init = Process(command, folder / "node.log", cwd=REPOSITORY)
        cleanup.callback(init.stop)
        init.wait_for_file(folder / "started")
        node = FullNode(folder, init)
        with node.network():
            wait_for(node.is_ready, "the node to be Ready")
        yield node


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(ctypes.get_errno(), "cannot change network namespace")
