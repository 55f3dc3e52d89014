"""Which adapter has which slot, and who may run while a request waits for one."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from clearance_runtime.sequence import Sequence


@dataclass(frozen=True)
class Tenancy:
    slot: int
    since: float


class SlotTable:
    """Adapters and slots are numbered from 1. The base model is adapter 0, and always has slot 0."""

    def __init__(self, slots: int) -> None:
        self.unloaded: dict[int, int] = {}  # by slot, the adapter that the ranks have yet to put there
        self._slots = slots
        self._tenants: dict[int, Tenancy] = {}  # by adapter, the longest there first

    def has_room(self, adapter: int, running: Iterable[Sequence]) -> bool:
        return not adapter or adapter in self._tenants or len({each.adapter for each in running} - {0}) < self._slots

    def place(self, adapter: int, running: Iterable[Sequence]) -> int:
        """Its slot, for which there must be room."""
        if not adapter:
            return 0
        if adapter not in self._tenants:
            slot = len(self._tenants) + 1
            if slot > self._slots:
                busy = {each.adapter for each in running}
                slot = self._tenants.pop(next(other for other in self._tenants if other not in busy)).slot
            self._tenants[adapter], self.unloaded[slot] = Tenancy(slot, time.monotonic()), adapter
        return self._tenants[adapter].slot

    def may_pass(self, sequence: Sequence) -> bool:
        """Whether it may start before an earlier request that waits for a slot.

        The longest tenant takes only the requests that were waiting when it came, so its slot is sure to fall free.
        """
        if (tenancy := self._tenants.get(sequence.adapter)) is None:
            return not sequence.adapter
        return sequence.adapter != next(iter(self._tenants)) or sequence.arrived <= tenancy.since
