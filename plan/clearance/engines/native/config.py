"""A model's config.json as our engine reads it, at admission and while it builds the model."""

import re
from collections.abc import Mapping
from typing import Any

from clearance.facts.model import MAX_LAYERS, ModelFacts

# A key's name tells what kind of value it takes.
_TEXT = re.compile(r"(\w+_)?(type|act|activation|method|func|function)")
_OBJECT = re.compile(r"\w+_(config|parameters|scaling)|config_groups")
_LIST_BY_LAYER = re.compile(r"(mlp_)?layer_types|no_rope_layers")
_LIST = re.compile(r"moe_layers|mlp_only_layers|mrope_section|(short|long)_factor|\w+_(ids|indexes)")
_POSITIVE = re.compile(r"\w+_(heads|dim|per_tok|group|interval|step|base_freq|attn_scalar)|floor_scale|rope_theta")
_COUNT = re.compile(r"\w+_(size|dim|heads|layers|experts|per_tok|group|rank|embeddings|topk)")


class ConfigError(ValueError):
    """No model can be built from this config."""


class Unsupported(ConfigError):
    """The config is sound, but asks for something that our engine lacks."""

    def __str__(self) -> str:
        return f"Clearance's engine does not implement {self.args[0]}"


class Config:
    """`config["key"]` for what the architecture cannot do without, `config.get` for the rest. Null counts as absent."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise ConfigError(f"config.json has no {key}")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if (value := self.values.get(key)) is None:
            return default
        if wanted := self._unmet(key, value):
            raise ConfigError(f"config.json sets {key} to {value!r:.80}, but it must be {wanted}")
        return int(value) if isinstance(value, float) and _COUNT.fullmatch(key) else value

    def unless_null(self, key: str, default: int) -> int:
        """For a count that null turns off."""
        return int(self.get(key, 0 if key in self.values else default))

    @property
    def text(self) -> "Config":
        """The language model's part of a multimodal config, or else the config itself."""
        return Config(ModelFacts(self.values).text)

    @property
    def layers(self) -> range:
        count = self["num_hidden_layers"]
        if not isinstance(count, int) or not 0 < count <= MAX_LAYERS:
            raise ConfigError(f"config.json sets num_hidden_layers to {count!r:.80}, but it must be 1 to {MAX_LAYERS}")
        return range(count)

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        given = {key: value for key, value in self.values.items() if value is not None}
        return Config({**defaults, **given})

    def needs(self, *keys: str) -> None:
        """Refuse a config in which one of these is absent, or of the wrong kind."""
        for key in keys:
            self[key]

    def may_have(self, *keys: str) -> None:
        """Refuse a config in which one of these is of the wrong kind."""
        for key in keys:
            self.get(key)

    def only(self, key: str, *supported: object) -> None:
        """Refuse any other value of an option, since ignoring it would give wrong output."""
        if (value := self.get(key)) is not None and value not in supported:
            raise Unsupported(f"{key} {value!r:.80}")

    def _unmet(self, key: str, value: Any) -> str | None:
        """What the value should have been, if it is something else."""
        if _TEXT.fullmatch(key):
            return None if isinstance(value, str) else "text"
        if _OBJECT.fullmatch(key):
            return None if isinstance(value, Mapping) else "an object"
        if _LIST_BY_LAYER.fullmatch(key):
            covers = isinstance(value, list) and (not value or len(value) >= len(self.layers))
            return None if covers else "a list with an entry for each layer"
        if _LIST.fullmatch(key):
            return None if isinstance(value, list) else "a list"
        if _POSITIVE.fullmatch(key) and not (isinstance(value, int | float) and value > 0):
            return "a number above 0"
        if _COUNT.fullmatch(key) and isinstance(value, float) and not value.is_integer():
            return "a whole number"
        if isinstance(value, list | Mapping):
            return "a single value"
        return "a value without quotes" if isinstance(value, str) else None  # "false" would count as true
