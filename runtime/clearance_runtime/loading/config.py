"""A model's config.json, read without transformers, which takes seconds to import."""

import re
from collections.abc import Mapping
from typing import Any

from clearance.model import ModelFacts
from clearance_runtime.errors import StartupError

_COUNT = re.compile(r"\w+_(size|dim|heads|layers|experts|rank|embeddings)")
_QUOTED = re.compile(r"\s*(true|false|[-+]?[\d.,]+(e[-+]?\d+)?)\s*", re.IGNORECASE)
_PER_LAYER = ("layer_types", "mlp_layer_types", "no_rope_layers")


class Config:
    """`config["key"]` for what the architecture cannot do without, `config.get` for the rest. Null counts as absent."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise StartupError("InvalidModel", f"config.json has no {key}")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        if isinstance(value, str) and _QUOTED.fullmatch(value):  # "false" would count as true
            raise StartupError("InvalidModel", f"config.json has {key} as the text {value!r}; remove the quotes")
        if isinstance(value, float) and value.is_integer() and _COUNT.fullmatch(key):
            return int(value)
        if key in _PER_LAYER and value and len(value) < self["num_hidden_layers"]:
            raise StartupError("InvalidModel", f"config.json has fewer {key} than num_hidden_layers")
        return default if value is None else value

    @property
    def text(self) -> "Config":
        """The language model's part of a multimodal config, or else the config itself, as admission reads it."""
        return Config(ModelFacts(self.values).text)

    def require(self, key: str, *supported: object) -> None:
        """Refuse an option that the architecture does not implement, since ignoring it would give wrong output."""
        if (value := self.get(key)) is not None and value not in supported:
            raise StartupError("InvalidModel", f"config.json sets {key} to {value!r}, which is not implemented")
