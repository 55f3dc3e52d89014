"""Why a container ended, and whether another start can go better. No I/O."""

from dataclasses import replace

from clearance_operator import last_words
from clearance_operator.names import CHECK_CONTAINER, ENGINE_CONTAINER, ENGINE_LABEL, Json
from clearance_operator.objects import dig, find_condition, parse_time
from clearance_operator.trouble import Diagnosis, Evidence

CRASHES = 3  # before a crash of uncertain cause counts as permanent
LOST_WITH_NODE = ("Unknown", "ContainerStatusUnknown")  # how a kubelet reports a container after a reboot


def last_crash(status: Json) -> Json | None:
    """How the container's last run ended, if it has not recovered since."""
    ended = dig(status, "state", "terminated")
    if status.get("ready") or (ended and ended.get("exitCode") == 0 and status["name"] != ENGINE_CONTAINER):
        return None
    crash: Json | None = ended or dig(status, "lastState", "terminated")
    return crash


def diagnose_crash(container: Json, evidence: Evidence, timeout: int) -> Diagnosis | None:
    crash = last_crash(container)
    if crash is None or crash.get("reason") in LOST_WITH_NODE:
        return None
    pod, name = evidence.pod, container["name"]
    seconds = _run_seconds(crash)
    was_ready = _was_ready(pod, crash)
    # The startup probe ends any run that has not come up by then, so a longer one has served, and may again.
    longest_start = timeout + pod["spec"].get("terminationGracePeriodSeconds", 30) + 60
    is_looping = dig(container, "state", "waiting", "reason") == "CrashLoopBackOff"
    may_serve_again = seconds > longest_start or (was_ready and not is_looping)
    # vLLM answers the probe's SIGTERM with an exception, so the exit code alone does not tell.
    was_stopped = crash.get("exitCode") in (0, 137, 143) or not was_ready
    is_overdue = name == ENGINE_CONTAINER and seconds >= timeout and was_stopped and not may_serve_again
    if is_overdue and crash.get("reason") != "OOMKilled":
        return startup_timeout(pod["metadata"]["name"], timeout)

    found = _explain(name, crash, evidence)
    running = dig(container, "state", "running")
    if found.reason == "HubUnreachable":  # it passes, however often it has been tried
        return replace(found, since=parse_time(dig(running, "startedAt") or dig(pod, "status", "startTime")))
    crashes = container.get("restartCount", 0) + (running is None)
    is_permanent = (crashes >= CRASHES or found.reason in last_words.CERTAIN) and not may_serve_again
    return replace(found, patience=0 if is_permanent else None, is_crash=True)


def startup_timeout(pod_name: str, timeout: int) -> Diagnosis:
    fix = "raise rollout.startupTimeoutSeconds, or set spec.cache so that weights are downloaded once"
    return Diagnosis("StartupTimeout", f"pod {pod_name} was not ready within {timeout} s", fix, patience=0)


def _run_seconds(crash: Json) -> float:
    started, ended = parse_time(crash.get("startedAt")), parse_time(crash.get("finishedAt"))
    never_ran = crash.get("reason") == "StartError"  # its start time is then 1970
    return (ended - started).total_seconds() if started and ended and not never_ran else 0


def _was_ready(pod: Json, crash: Json) -> bool:
    """A pod that has never been ready has been unready since before its containers started."""
    unready_since = parse_time(find_condition(pod, "Ready").get("lastTransitionTime"))
    started = parse_time(crash.get("startedAt"))
    return bool(unready_since and started and _run_seconds(crash) and unready_since > started)


def _explain(container: str, crash: Json, evidence: Evidence) -> Diagnosis:
    if crash.get("reason") == "OOMKilled":
        cause = f"container {container} was killed for using more memory than its limit"
        limit = "pod.resources.limits.memory" if container == ENGINE_CONTAINER else "its resources.limits.memory"
        return Diagnosis("OOMKilled", cause, f"raise {limit}")
    pod = evidence.pod["metadata"]
    words = _last_words(container, crash.get("message", ""), evidence)
    logs = f"read `kubectl logs -n {pod['namespace']} {pod['name']} -c {container} --previous`"
    if words is None or words.reason == "Crashed":
        cause = f"container {container} exited with code {crash.get('exitCode')}"
        return Diagnosis("Crashed", f"{cause}: {words.cause}" if words else cause, logs)
    fix = "" if "Fix: " in words.cause else last_words.FIXES.get(words.reason, logs)
    return Diagnosis(words.reason, words.cause, fix)


def _last_words(container: str, message: str, evidence: Evidence) -> last_words.LastWords | None:
    if container == CHECK_CONTAINER and (verdict := last_words.read_verdict(message)):
        return last_words.LastWords("PlanDenied", last_words.describe_denial(verdict.findings))
    if container != ENGINE_CONTAINER:
        return None
    is_ours = dig(evidence.pod, "metadata", "labels", ENGINE_LABEL) == "clearance"
    own_line = last_words.read_own_line(message) if is_ours else None
    return own_line or last_words.read_log(f"{evidence.log}\n{message}")
