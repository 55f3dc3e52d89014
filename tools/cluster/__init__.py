"""A real Kubernetes on this machine, with no Docker and no registry."""

from tools.cluster.control_plane import ControlPlane
from tools.cluster.kubectl import CommandError, Kubectl
from tools.cluster.processes import ClusterError, free_port, wait_for

__all__ = ["ClusterError", "CommandError", "ControlPlane", "Kubectl", "free_port", "wait_for"]
