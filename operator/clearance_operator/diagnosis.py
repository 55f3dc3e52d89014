"""Why the pods of a revision do not serve: a reason, a cause, a fix, and whether waiting can help. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from clearance_operator import last_words
from clearance_operator.names import CHECK_CONTAINER, ENGINE_CONTAINER, ENGINE_LABEL, Json
from clearance_operator.objects import dig, find_condition, is_serving, is_terminating, parse_time

PATIENCE = 120  # seconds for a Secret, claim or image that was applied along with the service to turn up
CRASHES = 3  # before a crash of uncertain cause counts as permanent
CAPACITY = ("NoMatchingNode", "Unschedulable", "QuotaExceeded")

PULL_STATES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
PULL_REFUSED = re.compile(r"not ?found|manifest unknown|unauthorized|denied|does not exist|forbidden", re.IGNORECASE)


@dataclass(frozen=True)
class Diagnosis:
    reason: str
    cause: str
    fix: str
    since: datetime | None = None
    patience: int | None = None  # seconds after `since` until waiting stops helping; None if it always may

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


def diagnose(pods: list[Evidence], timeout: int, now: datetime) -> Diagnosis | None:
    """The most serious trouble among the pods. `timeout` is the revision's allowance for starting."""
    found = [
        diagnosis
        for evidence in sorted(pods, key=lambda one: one.pod["metadata"]["name"])
        if not is_serving(evidence.pod) and not is_terminating(evidence.pod)
        for diagnosis in _troubles(evidence, timeout, now)
    ]
    return max(
        found,
        key=lambda one: (one.is_hopeless(now), one.reason != "Evicted", one.reason not in CAPACITY),
        default=None,
    )


def diagnose_creation(deployment: Json, since: datetime) -> Diagnosis | None:
    """Why the Deployment cannot create a pod at all. `since` is when it was given this revision."""
    failure = find_condition(deployment, "ReplicaFailure")
    current = dig(deployment, "status", "observedGeneration") == deployment["metadata"]["generation"]
    if failure.get("status") != "True" or not current:
        return None
    cause = re.sub(r'^pods "[^"]*" is forbidden: ', "", failure.get("message", ""))  # the name differs each try
    since = max(since, parse_time(failure.get("lastTransitionTime")) or since)
    if "exceeded quota" in cause:
        return Diagnosis("QuotaExceeded", cause, "raise the ResourceQuota, or lower replicas or pod.resources", since)
    return Diagnosis("PodRefused", cause, "correct spec.pod, or create what it names", since, PATIENCE)


def last_crash(status: Json) -> Json | None:
    """How the container's last run ended, if it has not recovered since."""
    ended = dig(status, "state", "terminated")
    if status.get("ready") or (ended and ended.get("exitCode") == 0 and status["name"] != ENGINE_CONTAINER):
        return None
    crash: Json | None = ended or dig(status, "lastState", "terminated")
    return crash


def container_statuses(pod: Json) -> list[Json]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def _troubles(evidence: Evidence, timeout: int, now: datetime) -> Iterator[Diagnosis]:
    pod = evidence.pod
    status = pod.get("status", {})
    since = parse_time(status.get("startTime") or pod["metadata"].get("creationTimestamp"))
    if status.get("phase") in ("Failed", "Succeeded"):
        cause = f"pod {pod['metadata']['name']} was stopped by its node: {status.get('message', 'no reason given')}"
        yield Diagnosis("Evicted", cause, "request memory and ephemeral-storage in pod.resources, or set spec.cache")
        return
    scheduled = find_condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        yield _unscheduled(scheduled.get("message", ""), since)
    if not dig(pod, "spec", "nodeName"):
        return
    for container in container_statuses(pod):
        if trouble := _waiting(container, evidence, since) or _crashed(container, evidence, timeout):
            yield trouble
    if trouble := _unmounted(evidence, since) or _overdue(pod, timeout, now):
        yield trouble


def _unscheduled(message: str, since: datetime | None) -> Diagnosis:
    cause = re.split(r" (?:no new claims to deallocate|preemption:)", message)[0]
    if re.search(r"persistentvolumeclaim \S+ not found", cause):
        return Diagnosis("VolumeMissing", cause, "create the claim, or correct its name", since, PATIENCE)
    if "PersistentVolumeClaim" in cause:
        return Diagnosis("VolumeMissing", cause, "check the claim's storage class and access mode", since)
    if "no nodes available" in cause or ("node affinity/selector" in cause and "Insufficient" not in cause):
        fix = "add a node with this accelerator, or change hardware.accelerator, pod.nodeSelector or pod.tolerations"
        return Diagnosis("NoMatchingNode", cause, fix, since)
    return Diagnosis("Unschedulable", cause, "free or add capacity, or lower replicas or pod.resources", since)


def _waiting(container: Json, evidence: Evidence, since: datetime | None) -> Diagnosis | None:
    waiting = dig(container, "state", "waiting") or {}
    state, message = waiting.get("reason"), last_words.redact(waiting.get("message", ""))
    if state in PULL_STATES:
        # While it backs off, an older kubelet keeps the registry's answer only in an event.
        detail = _latest_event(evidence, "Failed", "Failed to pull image") or message
        patience = PATIENCE if PULL_REFUSED.search(detail) or state == "ErrImageNeverPull" else None
        cause = f"the image of container {container['name']} cannot be pulled: {detail}"
        fix = "correct engine.image or engine.version, or set pod.imagePullSecrets"
        return Diagnosis("ImagePullFailed", cause, fix, since, 0 if state == "InvalidImageName" else patience)
    if state not in ("CreateContainerConfigError", "CreateContainerError"):
        return None
    if re.search(r"secret \S+ not found|in Secret ", message):
        return Diagnosis("SecretMissing", message, "create the Secret with that key in this namespace", since, PATIENCE)
    return Diagnosis("ContainerRefused", message, "correct spec.pod, or create what it names", since, PATIENCE)


def _crashed(container: Json, evidence: Evidence, timeout: int) -> Diagnosis | None:
    crash = last_crash(container)
    if crash is None:
        return None
    name, pod = container["name"], evidence.pod["metadata"]
    started, ended = parse_time(crash.get("startedAt")), parse_time(crash.get("finishedAt"))
    never_ran = crash.get("reason") == "StartError"  # its start time is then 1970
    seconds = (ended - started).total_seconds() if started and ended and not never_ran else 0
    # The startup probe ends any run that has not come up by then, so a longer one has served, and may again.
    longest_start = timeout + evidence.pod["spec"].get("terminationGracePeriodSeconds", 30) + 60
    had_served = seconds > longest_start
    running = dig(container, "state", "running") is not None
    crashes = container.get("restartCount", 0) + (0 if running else 1)
    patience = 0 if crashes >= CRASHES and not had_served else None

    if crash.get("reason") == "OOMKilled":
        cause = f"container {name} was killed for using more memory than its limit"
        return Diagnosis("OOMKilled", cause, "raise pod.resources.limits.memory", ended, patience)
    if name == ENGINE_CONTAINER and crash.get("exitCode") in (0, 137, 143) and timeout <= seconds <= longest_start:
        return _startup_timeout(pod["name"], timeout)

    words = _last_words(name, crash.get("message", ""), evidence)
    logs = f"read `kubectl logs -n {pod['namespace']} {pod['name']} -c {name} --previous`"
    if words is None or words.reason == "Crashed":
        cause = f"container {name} exited with code {crash.get('exitCode')}" + (f": {words.cause}" if words else "")
        return Diagnosis("Crashed", cause, logs, ended, patience)
    if words.reason in last_words.CERTAIN and not had_served:
        patience = 0
    fix = "" if "Fix: " in words.cause else last_words.FIXES.get(words.reason, logs)
    return Diagnosis(words.reason, words.cause, fix, ended, patience)


def _last_words(container: str, message: str, evidence: Evidence) -> last_words.LastWords | None:
    if container == CHECK_CONTAINER and (verdict := last_words.read_verdict(message)):
        return last_words.LastWords("PlanDenied", last_words.describe_denial(verdict.findings))
    if container != ENGINE_CONTAINER:
        return None
    is_ours = dig(evidence.pod, "metadata", "labels", ENGINE_LABEL) == "clearance"
    own_line = last_words.read_own_line(message) if is_ours else None
    return own_line or last_words.read_log(f"{evidence.log}\n{message}")


def _unmounted(evidence: Evidence, since: datetime | None) -> Diagnosis | None:
    if not is_being_created(evidence.pod):
        return None
    cause = _latest_event(evidence, "FailedMount", "MountVolume") or _latest_event(evidence, "FailedAttachVolume", "")
    if not cause:
        return None
    if re.search(r"secret \S+ not found", cause):
        return Diagnosis("SecretMissing", cause, "create the Secret in this namespace", since, PATIENCE)
    patience = PATIENCE if re.search(r"configmap \S+ not found", cause) else None
    return Diagnosis("VolumeMissing", cause, "create the volume's source, or correct pod.volumes", since, patience)


def is_being_created(pod: Json) -> bool:
    """Volumes are mounted before the sandbox is made, so a mount failure is history once there is one."""
    has_sandbox = find_condition(pod, "PodReadyToStartContainers").get("status") == "True"
    return dig(pod, "status", "phase") == "Pending" and not has_sandbox and not dig(pod, "status", "podIP")


def _overdue(pod: Json, timeout: int, now: datetime) -> Diagnosis | None:
    """Each step forward, such as a container starting after a long pull, begins the allowance anew."""
    steps = [dig(pod, "status", "startTime"), find_condition(pod, "Ready").get("lastTransitionTime")]
    for container in container_statuses(pod):
        steps += [dig(container, "state", "running", "startedAt"), dig(container, "state", "terminated", "finishedAt")]
    latest = max((moment for step in steps if (moment := parse_time(step))), default=now)
    waiting = (dig(container, "state", "waiting", "reason") for container in container_statuses(pod))
    if now - latest <= timedelta(seconds=timeout) or set(waiting) - {None, "ContainerCreating", "PodInitializing"}:
        return None
    return _startup_timeout(pod["metadata"]["name"], timeout)


def _startup_timeout(pod_name: str, timeout: int) -> Diagnosis:
    fix = "raise rollout.startupTimeoutSeconds, or set spec.cache so that weights are downloaded once"
    return Diagnosis("StartupTimeout", f"pod {pod_name} was not ready within {timeout} s", fix, patience=0)


def _latest_event(evidence: Evidence, reason: str, prefix: str) -> str:
    events = [one for one in evidence.events if one.get("reason") == reason and one["message"].startswith(prefix)]
    latest = max(events, key=lambda one: one.get("lastTimestamp") or "", default=None)
    return last_words.redact(latest["message"]) if latest else ""
