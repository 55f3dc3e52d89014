"""The decisions of a rollout: when a revision has served or failed, which one runs, and which are kept. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime

from clearance_operator.diagnosis import CAPACITY, Diagnosis
from clearance_operator.names import Json
from clearance_operator.objects import is_active, is_serving
from clearance_operator.revisions import Failure, Revision

HISTORY = 5


@dataclass(frozen=True)
class Progress:
    """How far the pods are from running one revision."""

    wanted: int
    ready: int  # pods of the revision that serve
    others: int  # live pods of other revisions

    @classmethod
    def of(cls, revision: Revision, pods: list[Json], wanted: int) -> "Progress":
        ready = sum(is_serving(pod) and revision.made(pod) for pod in pods)
        return cls(wanted, ready, sum(is_active(pod) and not revision.made(pod) for pod in pods))

    @property
    def is_complete(self) -> bool:
        return self.ready >= self.wanted > 0 and not self.others


def last_good(revisions: list[Revision]) -> Revision | None:
    return max((one for one in revisions if one.is_good), key=lambda one: one.served_as or 0, default=None)


def is_outdated(revision: Revision, spec_digest: str) -> bool:
    """A revision that never worked is rendered afresh after any edit, such as a new waiver."""
    return not revision.is_good and revision.spec_digest not in ("", spec_digest)


def select(revision: Revision, others: list[Revision], spec_digest: str, now: datetime) -> Revision:
    """Make the revision the newest, which puts it on trial, unless it is the newest already."""
    highest = max((one.number for one in others), default=0)
    if revision.number <= highest:
        return replace(revision, number=highest + 1, since=now, spec_digest=spec_digest)
    return replace(revision, spec_digest=spec_digest) if revision.on_trial else revision


def judge(
    revision: Revision, progress: Progress, trouble: Diagnosis | None, can_roll_back: bool, now: datetime
) -> Revision:
    """Record the end of a trial. With nothing to go back to, a revision is never failed: it may yet come up."""
    if not revision.on_trial:
        return revision
    lacks_only_room = trouble is not None and trouble.reason in CAPACITY and progress.ready and not progress.others
    if progress.is_complete or lacks_only_room:
        return replace(revision, served_as=revision.number)
    if can_roll_back and trouble and (trouble.is_hopeless(now) or trouble.has_lasted(revision.startup_timeout, now)):
        return replace(revision, failure=Failure(trouble.reason, trouble.message))
    return revision


def target(desired: Revision | None, others: list[Revision], running: Revision | None) -> Revision | None:
    """The revision that the Deployment should run. `desired` is None when the spec was denied."""
    if desired and desired.failure is None:
        return desired
    # A spec that never reached a pod is no reason to disturb what runs.
    never_ran = desired is None or (desired.failure is not None and desired.failure.refused)
    if never_ran and running and running.failure is None:
        return running
    return last_good(others) or running


def expendable(others: list[Revision], running: Revision | None) -> list[Revision]:
    """Of the revisions that the spec does not ask for, only the newest good ones are kept."""
    good = sorted((one for one in others if one.is_good), key=lambda one: one.served_as or 0)
    kept = {one.name for one in [*good[-HISTORY:], running] if one}
    return [one for one in others if one.name not in kept]
