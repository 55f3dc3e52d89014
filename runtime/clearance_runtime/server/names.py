"""What a request may give as its `model`: one of the model's names, or an adapter's."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from clearance.inputs.adapters import Adapter
from clearance_runtime.server.errors import ApiError
from clearance_runtime.server.reply import Json


class Served(NamedTuple):
    name: str  # that replies carry
    adapter: int  # its number in the engine; 0 for the base model


class Names:
    def __init__(self, names: Sequence[str], root: str, max_model_len: int, adapters: Sequence[Adapter]) -> None:
        self._base = Served(names[0], 0)
        self._served = dict.fromkeys(names, self._base)
        self.cards = {name: _card(name, root, None, max_model_len) for name in names}
        for number, adapter in enumerate(adapters, 1):
            self._served[adapter.name] = Served(adapter.name, number)
            self.cards[adapter.name] = _card(adapter.name, adapter.path, adapter.parent or names[0], None)

    def find(self, name: str | None) -> Served:
        """The base model's replies carry its first name, whichever was asked for."""
        if name and name not in self._served:
            message = f"the model {name[:200]!r} does not exist; this server has {', '.join(self._served)}"
            raise ApiError(404, message, "model")
        return self._served[name] if name else self._base


def _card(name: str, root: str, parent: str | None, max_model_len: int | None) -> Json:
    return {
        "id": name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "clearance",
        "root": root,
        "parent": parent,
        "max_model_len": max_model_len,
        "permission": [],
    }
