from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from clearance_operator import rollout
from clearance_operator.diagnosis import Diagnosis
from clearance_operator.revisions import Failure, Revision
from clearance_operator.rollout import Progress

NOW = datetime(2026, 1, 1, tzinfo=UTC)
FATAL = Diagnosis("GatedModel", "cause", "fix", patience=0)
FAILURE = Failure("GatedModel", "cause. Fix: fix.")


def revision(name, number, **state):
    return Revision(name=name, data={"startupTimeoutSeconds": 100}, number=number, since=NOW, spec_digest="a", **state)


def no_room(seconds):
    return Diagnosis("Unschedulable", "cause", "fix", since=NOW - timedelta(seconds=seconds))


@pytest.mark.parametrize(
    ("progress", "trouble", "can_roll_back", "expected"),
    [
        (Progress(2, 2, 0), None, True, "served"),
        (Progress(2, 1, 1), None, True, "on trial"),
        (Progress(0, 0, 0), None, True, "on trial"),
        (Progress(2, 1, 0), FATAL, True, "failed"),
        (Progress(2, 0, 1), FATAL, False, "on trial"),
        (Progress(2, 0, 1), no_room(99), True, "on trial"),
        (Progress(2, 0, 1), no_room(100), True, "failed"),
        (Progress(3, 2, 0), no_room(100), True, "served"),
    ],
)
def test_the_end_of_a_trial(progress, trouble, can_roll_back, expected):
    judged = rollout.judge(revision("new", 2), progress, trouble, can_roll_back, NOW)
    assert ("on trial" if judged.on_trial else "failed" if judged.failure else "served") == expected


def test_a_trial_ends_once():
    served, failed = revision("a", 2, served_as=2), revision("a", 2, failure=FAILURE)
    assert rollout.judge(served, Progress(1, 0, 0), FATAL, True, NOW) == served
    assert rollout.judge(failed, Progress(1, 1, 0), None, True, NOW) == failed


def test_an_old_revision_that_is_asked_for_again_is_on_trial_and_can_roll_back():
    first, second = revision("first", 1, served_as=1), revision("second", 2, served_as=2)
    again = rollout.select(first, [second], "a", NOW)
    assert again.on_trial and rollout.last_good([again, second]) == second
    assert rollout.target(rollout.judge(again, Progress(1, 0, 0), FATAL, True, NOW), [second], again) == second
    assert rollout.last_good([rollout.judge(again, Progress(1, 1, 0), None, True, NOW), second]).name == "first"


def test_a_refused_or_denied_spec_leaves_the_deployment_as_it_is():
    good, deployed = revision("good", 1, served_as=1), revision("deployed", 2)
    refused = revision("refused", 3, failure=replace(FAILURE, refused=True))
    assert rollout.target(refused, [good, deployed], deployed) == rollout.target(None, [good], deployed) == deployed


def test_only_a_revision_that_never_worked_is_rendered_again_after_an_edit():
    assert rollout.is_outdated(revision("a", 1, failure=FAILURE), "b")
    assert not rollout.is_outdated(revision("a", 1, failure=FAILURE), "a")
    assert not rollout.is_outdated(revision("a", 1, served_as=1), "b")


def test_history_is_bounded():
    good = [revision(f"good-{number}", number, served_as=number) for number in range(1, 8)]
    failed, running = revision("failed", 8, failure=FAILURE), revision("running", 9)
    assert rollout.expendable([*good, failed, running], running) == [*good[:2], failed]
