"""The LoRA adapters that --lora-modules or `spec.adapters` lists."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from clearance.inputs.settings import Settings

KEY = "lora_modules"
MAX_ADAPTERS = 32  # whose configs are read; each is one request to the hub
MOST_SLOTS = 8  # unless more are asked for: each takes memory on the GPU. More adapters than this take turns
DEFAULT_RANK = 16
_FIELDS = ("name", "path", "base_model_name")


@dataclass(frozen=True)
class Adapter:
    name: str
    path: str  # a folder, or a repository on the hub
    parent: str | None = None  # the model that /v1/models shows it under
    # The rest is known only for `spec.adapters`.
    field: str | None = None
    is_mounted: bool = False  # by the operator, so the check in the pod sees all that the engine will
    repository: str | None = None  # that the folder is filled from, at the revision
    revision: str | None = None

    @property
    def item(self) -> str:
        """Its argument of --lora-modules."""
        is_plain = {",", "="}.isdisjoint(self.name + self.path)
        return f"{self.name}={self.path}" if is_plain else json.dumps({"name": self.name, "path": self.path})


def base_of(config: Mapping[str, Any]) -> str | None:
    """The model that an adapter_config.json says that it was trained for."""
    name = config.get("base_model_name_or_path")
    return name[:256] if isinstance(name, str) and name else None


def listed(settings: Settings) -> list[str]:
    items = settings.get(KEY, ())
    return [item for item in items if isinstance(item, str) and item] if isinstance(items, list | tuple) else []


def parse(item: str) -> Adapter | None:
    """NAME=PATH, or a JSON object. None for what vLLM refuses, which takes anything with a comma for JSON."""
    if _is_pair(item):
        name, _, path = item.partition("=")
        return Adapter(name, path)
    try:
        fields = json.loads(item)
    except (ValueError, RecursionError):
        return None
    is_whole = isinstance(fields, dict) and {"name", "path"} <= fields.keys()
    if not is_whole:
        return None
    parent = fields.get("base_model_name")
    return Adapter(str(fields["name"]), str(fields["path"]), parent if isinstance(parent, str) else None)


def fault_in(item: str) -> str | None:
    """What our engine would have to pass over in an item that parses."""
    fields = dict(zip(("name", "path"), item.split("=", 1), strict=True)) if _is_pair(item) else json.loads(item)
    if key := next((key for key in ("name", "path") if not (fields[key] and isinstance(fields[key], str))), None):
        return f"has no {key}"
    extra = next((key for key, value in fields.items() if value and key not in _FIELDS), None)
    return f"sets {extra:.40}, which is not taken" if extra else None


def _is_pair(item: str) -> bool:
    return "=" in item and "," not in item


def every(settings: Settings) -> tuple[Adapter, ...]:
    return tuple(filter(None, map(parse, listed(settings))))


def adapters(settings: Settings) -> Iterator[Adapter]:
    return filter(None, map(parse, islice(listed(settings), MAX_ADAPTERS)))
