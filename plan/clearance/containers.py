"""Reads what matters to an engine from Kubernetes' own shapes, which may hold anything."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clearance.settings import UNRESOLVED
from clearance.values import quantity

ConfigMaps = Mapping[str, Mapping[str, str]]  # their data, by name

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_HUB_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_ENDPOINT", "HF_HUB_OFFLINE", "VLLM_USE_MODELSCOPE")


def mapping(parent: object, *keys: str) -> Mapping[str, Any]:
    """The mapping at a path; an empty one if something else, or nothing, is there."""
    for key in keys:
        parent = parent.get(key) if isinstance(parent, Mapping) else None
    return parent if isinstance(parent, Mapping) else {}


def mappings(value: object) -> list[Mapping[str, Any]]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []


def text(value: object) -> str:
    """A YAML scalar as the user typed it, near enough."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Environment:
    values: dict[str, str | None] = field(default_factory=dict)  # None: set, to a value that we cannot see
    open_ended: bool = False

    @property
    def reaches_more_models(self) -> bool:
        return self.open_ended or any(name in self.values for name in _HUB_VARIABLES)


def environment(container: Mapping[str, Any], config_maps: ConfigMaps) -> Environment:
    values: dict[str, str | None] = {}
    open_ended = False
    for source in mappings(container.get("envFrom")):
        data = config_maps.get(text(mapping(source, "configMapRef").get("name")))
        open_ended |= data is None
        values |= {text(source.get("prefix")) + key: value for key, value in (data or {}).items()}
    for variable in mappings(container.get("env")):
        if variable.get("valueFrom"):
            reference = mapping(variable, "valueFrom", "configMapKeyRef")
            value = config_maps.get(text(reference.get("name")), {}).get(text(reference.get("key")))
        else:
            value = expand(text(variable.get("value")), values)
        too_long = value is not None and len(value) > 2**17  # references can double a value at each step
        values[text(variable.get("name"))] = None if value is None or UNRESOLVED in value or too_long else value
    return Environment(values, open_ended)


def expand(argument: str, values: Mapping[str, str | None]) -> str:
    """Expand $(VAR) as the kubelet does, and mark each reference whose value we cannot see."""
    room = 2**18

    def replace(match: re.Match[str]) -> str:
        nonlocal room
        if match[0] == "$$":
            return "$"
        value = values.get(match[1])
        room -= len(value or "")
        return UNRESOLVED + match[0] if value is None or room < 0 else value

    return _REFERENCE.sub(replace, argument) if "$" in argument else argument


def escape(argument: str) -> str:
    """The reverse of `expand`: text stays text, and the kubelet expands only what we could not."""
    return argument.replace("$", "$$").replace(UNRESOLVED + "$$", "$").replace(UNRESOLVED, "")


def memory_limit(container: Mapping[str, Any]) -> int | None:
    return quantity(mapping(container, "resources", "limits").get("memory"))


def shm_bytes(container: Mapping[str, Any], pod: Mapping[str, Any], default: int | None) -> int | None:
    """The size of /dev/shm: `default` with no volume there, and None for a volume with no limit."""
    if pod.get("hostIPC"):
        return None
    for mount in mappings(container.get("volumeMounts")):
        if text(mount.get("mountPath")).rstrip("/") == "/dev/shm":
            return quantity(mapping(volume_of(mount, pod), "emptyDir").get("sizeLimit")) or None
    return default


def volume_of(mount: Mapping[str, Any], pod: Mapping[str, Any]) -> Mapping[str, Any]:
    return next((volume for volume in mappings(pod.get("volumes")) if volume.get("name") == mount.get("name")), {})


def mounted_files(container: Mapping[str, Any], pod: Mapping[str, Any], config_maps: ConfigMaps) -> dict[str, str]:
    """The files that ConfigMaps in the same input put into the container."""
    files = {}
    for mount in mappings(container.get("volumeMounts")):
        source = mapping(volume_of(mount, pod), "configMap")
        data = config_maps.get(text(source.get("name")), {})
        names = {text(item.get("path")): text(item.get("key")) for item in mappings(source.get("items"))}
        folder = text(mount.get("mountPath")).rstrip("/")
        for path, key in (names or {key: key for key in data}).items():
            if key in data and mount.get("subPath") in (None, path):
                files[folder if mount.get("subPath") else f"{folder}/{path}"] = data[key]
    return files
