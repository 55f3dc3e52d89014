from datetime import UTC, datetime

import pytest

from clearance_operator.diagnosis import Evidence, diagnose
from tests.operator import pods

SECRET = "s3cr3t-of-no-known-form"


def diagnosis_of(*statuses, engine="vllm", events=(), log=""):
    evidence = []
    for index, status in enumerate(statuses):
        metadata = {"name": f"pod-{index}", "namespace": "default", "labels": {"serving.clearance.dev/engine": engine}}
        pod = {"metadata": metadata, "spec": {"nodeName": "node"}, "status": status}
        evidence.append(Evidence(pod, list(events), log))
    return diagnose(evidence, 1800, datetime.now(UTC))


def is_hopeless(diagnosis):
    return diagnosis.is_hopeless(datetime.now(UTC))


@pytest.mark.parametrize("name", pods.FAILURES)
def test_each_failure_has_a_reason_a_cause_and_a_fix(name):
    engine, status, reason, words = pods.FAILURES[name]
    diagnosis = diagnosis_of(pods.serving(), pods.loading(), status(), engine=engine)
    assert diagnosis.reason == reason and is_hopeless(diagnosis)
    assert words in diagnosis.message and diagnosis.message.count("Fix: ") == 1


@pytest.mark.parametrize(
    "status",
    [
        pods.crashed(pods.vllm_log("ConnectionError: reset"), crashes=2),
        pods.crashed(pods.vllm_log("CUDA out of memory")),
        pods.crashed(reason="OOMKilled", code=137, crashes=9, ran=86400),
        pods.waiting("CreateContainerConfigError", 'secret "hub" not found', age=10),
        pods.waiting("ErrImagePull", "dial tcp: i/o timeout", age=600),
        {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."},
    ],
    ids=["two-crashes", "one-oom", "crash-after-a-day", "secret-on-its-way", "registry-down", "evicted"],
)
def test_waiting_may_still_help(status):
    assert not is_hopeless(diagnosis_of(status))


def test_a_slow_load_after_a_slow_pull_is_no_trouble():
    status = pods.loading(age=1700) | {"startTime": pods.ago(3400)}
    assert diagnosis_of(status) is None


def test_a_pod_that_recovered_is_no_trouble():
    status = pods.serving()
    status["containerStatuses"][0]["lastState"] = pods.crash("GraphMismatch: x")["lastState"]
    assert diagnosis_of(status, engine="clearance") is None


def test_a_back_off_keeps_the_registrys_answer():
    event = {"reason": "Failed", "message": 'Failed to pull image "x": manifest unknown', "lastTimestamp": pods.ago(9)}
    diagnosis = diagnosis_of(pods.waiting("ImagePullBackOff", 'Back-off pulling image "x"', age=200), events=[event])
    assert "manifest unknown" in diagnosis.message and is_hopeless(diagnosis)


def test_the_log_gives_the_cause_that_the_termination_message_lost():
    status = pods.crashed("RuntimeError: Engine core initialization failed. See root cause above.")
    assert diagnosis_of(status).reason == "Crashed"
    assert diagnosis_of(status, log=pods.vllm_log(pods.KV_TOO_SMALL)).reason == "KVCacheTooSmall"


def test_a_crashing_sidecar_is_named():
    status = pods.status(pods.container({"running": {}}, ready=True), pods.crash(SECRET, name="proxy", crashes=3))
    assert diagnosis_of(status).cause == "container proxy exited with code 1"


@pytest.mark.parametrize("engine", ["vllm", "clearance"])
@pytest.mark.parametrize(
    "line", ["ValueError: bad key {}", "CUDA out of memory with key {}", "ImportError: {}", "args: api_key={}"]
)
def test_nothing_is_quoted_from_a_log(engine, line):
    for text in (line.format(SECRET), pods.vllm_log(line.format(SECRET))):
        assert SECRET not in diagnosis_of(pods.crashed(text), engine=engine, log=text).message


@pytest.mark.parametrize(
    "credential", ["hf_abcdefghijkl", "https://user:abcdefghijkl@host", "Bearer abcdefghijkl", "/x?token=abcdefghijkl"]
)
def test_credentials_are_blanked_in_our_engines_own_line(credential):
    message = diagnosis_of(pods.crashed(f"GatedModel: refused {credential} today"), engine="clearance").message
    assert "abcdefghijkl" not in message and "today" in message
