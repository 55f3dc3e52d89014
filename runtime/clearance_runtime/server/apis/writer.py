"""What each API does to turn blocks into its own reply and events."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from clearance_runtime.server.apis.blocks import Block, Change
from clearance_runtime.server.apis.request import Json


@dataclass
class Progress:
    prompt_tokens: int = 0
    cached_tokens: int = 0  # of the prompt's
    output_tokens: int = 0
    reasoning_tokens: int = 0  # of the output's
    ending: Literal["stop", "max_tokens", "context"] | None = None
    stop_string: str | None = None

    @property
    def is_cut_off(self) -> bool:
        return self.ending in ("max_tokens", "context")


class Writer(ABC):
    """`blocks` and `progress` are the reply's own, and grow with it."""

    def __init__(self, reply_id: str, model_name: str, blocks: list[Block], progress: Progress) -> None:
        self._id, self._model_name = reply_id, model_name
        self._blocks, self._progress = blocks, progress

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def opening(self) -> list[Json]: ...

    @abstractmethod
    def events(self, change: Change) -> list[Json]: ...

    @abstractmethod
    def closing(self) -> list[Json]: ...

    @abstractmethod
    def failure(self, error: Exception) -> list[Json]: ...
