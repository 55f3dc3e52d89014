"""Real etcd, API server, controller manager and scheduler, as processes of the current user."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import httpx

from tools.cluster.certificates import Authority
from tools.cluster.kubectl import Kubectl
from tools.cluster.processes import Process, free_port, wait_for
from tools.cluster.programs import program

LOOPBACK = "127.0.0.1"
SERVICE_RANGE = "10.96.0.0/16"


class ControlPlane(Kubectl):
    """A context manager. Any number can run side by side, each on its own ports and in its own folder.

    With no `node_address` there is no kubelet: pods are scheduled to the nodes of `add_node`, and never run.
    `controllers=False` leaves out the controller manager and the scheduler.
    """

    def __init__(self, folder: Path | None = None, *, controllers: bool = True, node_address: str | None = None):
        super().__init__(folder or Path(tempfile.mkdtemp(prefix="clearance-cluster-")))
        self._temporary = folder is None
        self._controllers = controllers
        self._node_address = node_address
        self._processes: dict[str, Process] = {}
        self._port = free_port()
        self._etcd_url = f"https://{LOOPBACK}:{free_port()}"
        self.url = f"https://{LOOPBACK}:{self._port}"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.authority = Authority(self.folder)

    def __enter__(self) -> Self:
        try:
            self._write_credentials()
            self._start_etcd()
            self.start_api_server()
            if self._controllers:
                self._start_controllers()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        while self._processes:
            self._processes.popitem()[1].stop()
        if self._temporary:
            shutil.rmtree(self.folder, ignore_errors=True)

    def stop_api_server(self) -> None:
        self._processes.pop("kube-apiserver").stop()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_api_server(self) -> None:
        if self._node_address:
            flags = {"bind-address": "0.0.0.0", "advertise-address": self._node_address}
        else:
            flags = {
                "bind-address": LOOPBACK,
                "advertise-address": LOOPBACK,
                "endpoint-reconciler-type": "none",
                "disable-admission-plugins": "TaintNodesByCondition",
            }
        flags |= {
            "secure-port": str(self._port),
            "etcd-servers": self._etcd_url,
            "etcd-cafile": "ca.crt",
            "etcd-certfile": "admin.crt",
            "etcd-keyfile": "admin.key",
            "tls-cert-file": "server.crt",
            "tls-private-key-file": "server.key",
            "client-ca-file": "ca.crt",
            "authorization-mode": "RBAC",
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
            "service-cluster-ip-range": SERVICE_RANGE,
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": "service-accounts.key",
            "service-account-signing-key-file": "service-accounts.key",
            "kubelet-client-certificate": "admin.crt",
            "kubelet-client-key": "admin.key",
            "kubelet-certificate-authority": "ca.crt",
            "kubelet-preferred-address-types": "InternalIP",
        }
        self._start("kube-apiserver", flags)
        self._wait_for_path("/readyz")

    def add_node(
        self, name: str, labels: Mapping[str, str] | None = None, capacity: Mapping[str, str] | None = None
    ) -> None:
        """A Ready node with no machine behind it."""
        resources = {"cpu": "64", "memory": "1Ti", "ephemeral-storage": "1Ti", "pods": "2000", **(capacity or {})}
        standard = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        node = {
            "metadata": {"name": name, "labels": {**standard, **(labels or {})}},
            "status": {
                "capacity": resources,
                "allocatable": resources,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
        self.api.post("/api/v1/nodes", json=node).raise_for_status()

    def add_gpu_node(
        self,
        name: str,
        product: str = "NVIDIA-H100-80GB-HBM3",
        count: int = 8,
        memory_mib: int = 81559,
        capability: tuple[int, int] = (9, 0),
    ) -> None:
        """A node with the labels that NVIDIA's GPU Feature Discovery would give it."""
        labels = {
            "nvidia.com/gpu.product": product,
            "nvidia.com/gpu.count": str(count),
            "nvidia.com/gpu.memory": str(memory_mib),
            "nvidia.com/gpu.compute.major": str(capability[0]),
            "nvidia.com/gpu.compute.minor": str(capability[1]),
        }
        self.add_node(name, labels, {"nvidia.com/gpu": str(count)})

    def _write_credentials(self) -> None:
        hosts = [LOOPBACK, self._node_address or LOOPBACK, "10.96.0.1", "kubernetes.default.svc"]
        self.authority.issue("server", hosts)
        self.authority.issue("service-accounts")
        certificate, key = self.authority.issue("admin", group="system:masters")
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "clusters": [
                {"name": "local", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}
            ],
            "users": [{"name": "admin", "user": {"client-certificate": str(certificate), "client-key": str(key)}}],
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def _start_etcd(self) -> None:
        peer_url = f"https://{LOOPBACK}:{free_port()}"
        flags = {
            "data-dir": "etcd",
            "unsafe-no-fsync": "true",
            "listen-client-urls": self._etcd_url,
            "advertise-client-urls": self._etcd_url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        }
        # Client certificates keep the machine's other users out.
        tls = {"cert-file": "server.crt", "key-file": "server.key", "trusted-ca-file": "ca.crt"}
        tls["client-cert-auth"] = "true"
        self._start("etcd", flags | tls | {f"peer-{flag}": value for flag, value in tls.items()})

    def _start_controllers(self) -> None:
        common = {"kubeconfig": "kubeconfig", "leader-elect": "false", "secure-port": "0"}
        manager = {
            "root-ca-file": "ca.crt",
            "service-account-private-key-file": "service-accounts.key",
            "flex-volume-plugin-dir": "flex",
            "kube-api-qps": "200",
            "kube-api-burst": "400",
            # Nodes with no kubelet send no heartbeat, and would turn NotReady.
            "controllers": "*,-node-lifecycle-controller" if not self._node_address else "*",
        }
        self._start("kube-controller-manager", common | manager)
        self._start("kube-scheduler", common)
        self._wait_for_path("/api/v1/namespaces/default/serviceaccounts/default")

    def _start(self, name: str, flags: Mapping[str, str]) -> None:
        command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
        self._processes[name] = Process(command, self.folder / f"{name}.log", cwd=self.folder)

    def _wait_for_path(self, path: str) -> None:
        def answers() -> bool:
            for process in self._processes.values():
                process.check()
            try:
                return self.api.get(path).is_success
            except httpx.TransportError:
                return False

        wait_for(answers, f"the API server to answer {path}")
