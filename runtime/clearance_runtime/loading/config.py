"""A model's config.json, read without transformers, which takes seconds to import."""

from collections.abc import Mapping
from typing import Any

from clearance_runtime.errors import StartupError


class Config:
    """`config["key"]` for what the architecture cannot do without, `config.get` for the rest. Null counts as absent."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values

    def __getitem__(self, key: str) -> Any:
        if (value := self.values.get(key)) is None:
            raise StartupError("InvalidModel", f"config.json has no {key}")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        return default if value is None else value

    @property
    def text(self) -> "Config":
        """The language model's part of a multimodal config, or else the config itself."""
        return Config(self.get("text_config", self.values))

    def require(self, key: str, *supported: object) -> None:
        """Refuse an option that the architecture does not implement, since ignoring it would give wrong output."""
        if (value := self.get(key)) is not None and value not in supported:
            raise StartupError("InvalidModel", f"config.json sets {key} to {value!r}, which is not implemented")
