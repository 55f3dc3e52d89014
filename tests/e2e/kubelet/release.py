"""The chart's release on the test node."""

from tools.cluster import registry
from tools.cluster.local_operator import CHART

NAMESPACE = "clearance"


def values(hub):
    settings = {
        "registryPrefix": registry.ADDRESS,
        "images.registry": "clearance",
        "hub.endpoint": hub.url,
        "hub.tokenSecretRef.name": "hub",
        "hub.caConfigMapRef.name": "hub",
        "networkPolicy.enabled": "true",
    }
    return [f"--namespace={NAMESPACE}", *(f"--set={name}={value}" for name, value in settings.items())]


def helm(node, hub, verb, *flags, chart=CHART):
    return node.helm(verb, "clearance", str(chart), *values(hub), *flags)


def pods(node, component):
    selector = {"labelSelector": f"app.kubernetes.io/component={component}"}
    return node.api.get(f"/api/v1/namespaces/{NAMESPACE}/pods", params=selector).json()["items"]


def ready_pods(node, component):
    return [
        pod
        for pod in pods(node, component)
        if "deletionTimestamp" not in pod["metadata"] and pod["status"].get("containerStatuses", [{}])[0].get("ready")
    ]
