"""The Deployment, Service and disruption budget of an InferenceService. No I/O.

Nothing here may change a pod template: that comes whole from the revision, so a new operator restarts no engine.
"""

from clearance_operator.api import DEPLOYMENT, DISRUPTION_BUDGET, SERVICE
from clearance_operator.names import PORT, SERVICE_LABEL, Json
from clearance_operator.objects import child_metadata, dig
from clearance_operator.revisions import Revision


def replicas_of(service: Json) -> int:
    return int(service["spec"].get("replicas", 1))


def selector_of(service: Json) -> dict[str, str]:
    return {SERVICE_LABEL: service["metadata"]["name"]}


def deployment(service: Json, revision: Revision, shortfall: int = 0) -> Json:
    # Kubernetes' own default needs a spare GPU to make any progress with one to three replicas.
    surge = bool(dig(service, "spec", "rollout", "surge"))
    spec = {
        "replicas": replicas_of(service),
        "selector": {"matchLabels": selector_of(service)},
        "strategy": {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxSurge": int(surge), "maxUnavailable": 0 if surge else 1 + shortfall},
        },
        "progressDeadlineSeconds": 2 * revision.startup_timeout + 600,
        "revisionHistoryLimit": 1,
        "template": revision.template,
    }
    return DEPLOYMENT.new(metadata=child_metadata(service), spec=spec)


def network_service(service: Json) -> Json:
    port = {"name": "http", "port": PORT, "targetPort": "http", "protocol": "TCP"}
    spec = {"type": "ClusterIP", "selector": selector_of(service), "ports": [port]}
    return SERVICE.new(metadata=child_metadata(service), spec=spec)


def disruption_budget(service: Json) -> Json | None:
    """None for a single replica, where a budget could only block every node drain or allow them all."""
    if replicas_of(service) < 2:
        return None
    spec = {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": selector_of(service)},
    }
    return DISRUPTION_BUDGET.new(metadata=child_metadata(service), spec=spec)
