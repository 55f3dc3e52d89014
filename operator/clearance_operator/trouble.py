"""What a diagnosis is made from, and what it says: a reason, a cause, a fix, and whether waiting can help."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from clearance_operator.names import Json

CAPACITY = ("NoMatchingNode", "Unschedulable", "QuotaExceeded")


@dataclass(frozen=True)
class Diagnosis:
    reason: str
    cause: str
    fix: str
    since: datetime | None = None
    patience: int | None = None  # seconds after `since` until waiting stops helping; None if it always may
    is_crash: bool = False

    @property
    def message(self) -> str:
        cause = self.cause.rstrip(". ")
        return f"{cause}. Fix: {self.fix}." if self.fix else f"{cause}."

    def has_lasted(self, seconds: float, now: datetime) -> bool:
        return self.since is not None and now - self.since >= timedelta(seconds=seconds)

    def is_hopeless(self, now: datetime) -> bool:
        return self.patience == 0 or (self.patience is not None and self.has_lasted(self.patience, now))


@dataclass(frozen=True)
class Evidence:
    """A pod, with what only other API calls tell about it."""

    pod: Json
    events: list[Json] = field(default_factory=list)
    log: str = ""  # of the engine's last run, if that crashed
