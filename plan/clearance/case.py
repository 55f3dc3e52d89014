"""What `resolve` hands to an engine's rules, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clearance.findings import Finding
from clearance.hardware import Hardware
from clearance.model import ModelFacts
from clearance.plan import Plan
from clearance.settings import Settings
from clearance.workload import Workload


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A workload's fields, flags and variables, read as its engine would read them."""

    settings: Settings
    model: str | None  # the workload's, else the one in the flags; None if absent or unresolved
    findings: Sequence[Finding] = ()
    version: str | None = None
    image: str | None = None  # None for our engine's default image, which the operator knows


@dataclass(frozen=True, kw_only=True)
class Case:
    workload: Workload
    reading: Reading
    model: ModelFacts | None  # with --hf-overrides applied
    draft: ModelFacts | None
    hardware: Hardware | None

    @property
    def settings(self) -> Settings:
        return self.reading.settings


@dataclass(frozen=True, kw_only=True)
class Prediction:
    plan: Plan  # as far as it could be worked out, errors or not
    findings: Sequence[Finding] = ()
    argv: Sequence[str] = ()  # everything after `serve`, the model first, pinned values included
    env: Mapping[str, str] = field(default_factory=dict)  # settings that this release takes only from variables
    pinned: Mapping[str, str] = field(default_factory=dict)  # safe values that `argv` gives to unset settings
