"""The gate: an engine container's startup probe. It runs once, and exits 0 when the pod may join its Service.

It waits for /health, runs the checks and writes its report to the container's log. To hold the pod back it also leaves
the report as the termination message, and exits 1, on which the kubelet stops the container.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from clearance.verify.aim import Aim
from clearance.verify.client import Client, RefusedError, RequestError, TooSlowError
from clearance.verify.examiner import Budget, Examiner
from clearance.verify.identity import shape_digest
from clearance.verify.report import Report, decide, find_report
from clearance.verify.results import Check, Kind, Outcome

SETTINGS = "CLEARANCE_VERIFY_SETTINGS"
HOST = "CLEARANCE_VERIFY_HOST"
KEY = "CLEARANCE_VERIFY_KEY"
MODEL = "CLEARANCE_VERIFY_MODEL"

CHECKS_SECONDS = 120
LONGEST_SECONDS = 30
HEALTH_SECONDS = 10
POLL_SECONDS = 0.25
DYING_SECONDS = 30


def main(folder: str, log: str, termination_log: str) -> int:
    settings = json.loads(os.environ[SETTINGS])
    limit = time.monotonic() + settings["seconds"]
    host = os.environ[HOST]
    host = _ipv6_loopback() if host == "::" else {"": "127.0.0.1", "0.0.0.0": "127.0.0.1"}.get(host, host)
    url = f"{settings['scheme']}://{f'[{host}]' if ':' in host else host}:{settings['port']}"
    # Unverified, like the kubelet's probes: the connection stays in the pod, and no certificate names this address.
    client = Client(url, os.environ.get(KEY) or os.environ.get("VLLM_API_KEY", ""), insecure=True, direct=True)

    # The folder outlives a restart of the container. So a pod is tested once, and cannot pass by trying again.
    kept = Path(folder, "report")
    report = find_report(kept.read_text()) if kept.exists() else None
    if not (report and report.held):
        while not _is_healthy(client, settings["health"]):
            if time.monotonic() > limit:
                print("the engine did not become healthy in time")
                return 1
            time.sleep(POLL_SECONDS)
        report = report or _examine(client, settings, limit, log)
    if report is None:
        return 1
    if not any(one.outcome is Outcome.ERROR for one in report.checks):  # an error may pass with a restart
        _write(str(kept), report.line, "w")
    _write(log, "\n" + report.line, "a")
    if report.held:
        _write(termination_log, report.line, "w")
    print(report.line)
    return int(report.held)


def _ipv6_loopback() -> str:
    """A pod may have IPv6 switched off. A server on :: still starts there, and takes IPv4."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return "127.0.0.1"
    return "::1"


def _examine(client: Client, settings: dict[str, Any], limit: float, log: str) -> Report | None:
    """None if the engine hangs or dies. Its time-out or its crash then says more than a report could."""
    try:
        checks = _checks(client, settings, limit)
    except TooSlowError:
        print("the engine is healthy, but did not answer a request in time")
        return None
    except RequestError as error:
        outcome = Outcome.REFUSED if isinstance(error, RefusedError) else Outcome.ERROR
        checks = [Check(Kind.SINGLE, outcome, status=error.status)]
    except Exception:  # a fault of ours is no reason to stop a pod
        _write(log, "\n" + traceback.format_exc(), "a")
        checks = [Check(Kind.SINGLE, Outcome.FAULT)]
    if not _is_healthy(client, settings["health"], slow=True):
        time.sleep(DYING_SECONDS)  # for it to finish its traceback and exit, which ends this process too
        print("the engine died during the checks")
        return None
    shape = shape_digest(os.environ[MODEL])
    identity = settings["identity"] + ([shape] if shape else [])
    earlier = [report for report in map(find_report, settings["earlier"]) if report]
    return decide(checks, identity, earlier, settings["require"])


def _checks(client: Client, settings: dict[str, Any], limit: float) -> list[Check]:
    if settings["exempt"]:
        return [Check(Kind.SINGLE, Outcome(settings["exempt"]))]
    client.deadline = limit
    context = client.choose_model()
    aim = Aim.of(client.plan() or settings["plan"])
    budget = Budget(CHECKS_SECONDS, LONGEST_SECONDS, limit - time.monotonic())
    examiner = Examiner(client, replace(aim, context=context or aim.context), budget)
    checks = examiner.run()
    if any(one.outcome is Outcome.SLOW for one in checks):
        client.deadline = limit
        examiner.ping()  # a slow engine answers this in the end, and one that hangs does not
    return checks


def _is_healthy(client: Client, path: str, slow: bool = False) -> bool:
    """`slow` is the result when no reply comes in time."""
    client.deadline = time.monotonic() + HEALTH_SECONDS
    try:
        return client.send(path)[0] == 200
    except TooSlowError:
        return slow


def _write(path: str, text: str, mode: str) -> None:
    """The exit status decides. Without the text, the operator only knows less."""
    with contextlib.suppress(OSError), open(path, mode) as file:
        file.write(text + "\n")
