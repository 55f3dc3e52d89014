"""Small helpers for Kubernetes objects held as plain dictionaries."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

from clearance_operator.names import MANAGED_BY, MANAGER, SERVICE_LABEL, Json


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:10]


def without_empty(value: Any) -> Any:
    """Drop nulls and empty containers, which mean the same as an absent field."""
    if isinstance(value, list):
        return [without_empty(item) for item in value]
    if not isinstance(value, dict):
        return value
    cleaned = {key: without_empty(item) for key, item in value.items()}
    return {key: item for key, item in cleaned.items() if item not in (None, {}, [])}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def find_condition(body: Json | None, kind: str) -> Json:
    conditions: list[Json] = dig(body, "status", "conditions") or []
    return next((condition for condition in conditions if condition.get("type") == kind), {})


def controller_of(body: Json) -> Json:
    owners: list[Json] = dig(body, "metadata", "ownerReferences") or []
    return next((owner for owner in owners if owner.get("controller")), {})


def is_owned_by(body: Json, service: Json) -> bool:
    return bool(controller_of(body).get("uid") == service["metadata"]["uid"])


def child_metadata(service: Json, name: str | None = None) -> Json:
    metadata = service["metadata"]
    owner = {
        "apiVersion": service["apiVersion"],
        "kind": service["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
    return {
        "name": name or metadata["name"],
        "namespace": metadata["namespace"],
        "labels": {MANAGED_BY: MANAGER, SERVICE_LABEL: metadata["name"]},
        "ownerReferences": [owner],
    }


def is_terminating(body: Json) -> bool:
    return bool(body["metadata"].get("deletionTimestamp"))


def is_serving(pod: Json) -> bool:
    return not is_terminating(pod) and find_condition(pod, "Ready").get("status") == "True"


def is_active(pod: Json) -> bool:
    return not is_terminating(pod) and dig(pod, "status", "phase") not in ("Failed", "Succeeded")
