"""A model's config.json, read without transformers, which takes seconds to import."""

import re
from collections.abc import Mapping
from typing import Any

from clearance.model import ModelFacts
from clearance_runtime.errors import StartupError

# A key's name tells what kind of value it takes.
_TEXT = re.compile(r"(\w+_)?(type|act|method|func|function)")
_OBJECT = re.compile(r"\w+_(config|parameters|scaling)|config_groups")
_LIST_BY_LAYER = re.compile(r"(mlp_)?layer_types|no_rope_layers")
_LIST = re.compile(r"moe_layers|mlp_only_layers|mrope_section|\w+_(ids|indexes)")
_POSITIVE = re.compile(r"\w+_(heads|dim|per_tok|group|interval|step)|floor_scale|rope_theta")
_COUNT = re.compile(r"\w+_(size|dim|heads|layers|experts|per_tok|group|rank|embeddings|topk)")


class Config:
    """`config["key"]` for what the architecture cannot do without, `config.get` for the rest. Null counts as absent."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise StartupError("InvalidModel", f"config.json has no {key}")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if (value := self.values.get(key)) is None:
            return default
        if wanted := self._unmet(key, value):
            raise StartupError("InvalidModel", f"config.json sets {key} to {value!r:.80}, but it must be {wanted}")
        return int(value) if isinstance(value, float) and _COUNT.fullmatch(key) else value

    def unless_null(self, key: str, default: int) -> int:
        """For a count that null turns off."""
        return int(self.get(key, 0 if key in self.values else default))

    @property
    def text(self) -> "Config":
        """The language model's part of a multimodal config, or else the config itself, as admission reads it."""
        return Config(ModelFacts(self.values).text)

    def require(self, key: str, *supported: object) -> None:
        """Refuse an option that the architecture does not implement, since ignoring it would give wrong output."""
        if (value := self.get(key)) is not None and value not in supported:
            raise StartupError("InvalidModel", f"config.json sets {key} to {value!r}, which is not implemented")

    def _unmet(self, key: str, value: Any) -> str | None:
        """What the value should have been, if it is something else."""
        if _TEXT.fullmatch(key):
            return None if isinstance(value, str) else "text"
        if _OBJECT.fullmatch(key):
            return None if isinstance(value, Mapping) else "an object"
        if _LIST_BY_LAYER.fullmatch(key):
            covers = isinstance(value, list) and (not value or len(value) >= self["num_hidden_layers"])
            return None if covers else "a list with an entry for each layer"
        if _LIST.fullmatch(key):
            return None if isinstance(value, list) else "a list"
        if _POSITIVE.fullmatch(key) and not (isinstance(value, int | float) and value > 0):
            return "a number above 0"
        if _COUNT.fullmatch(key) and isinstance(value, float) and not value.is_integer():
            return "a whole number"
        return "a value without quotes" if isinstance(value, str) else None  # "false" would count as true
