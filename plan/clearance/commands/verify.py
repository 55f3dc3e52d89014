"""`clearance verify`: whether a running server answers sensibly."""

import argparse
import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from clearance.verify.aim import Aim
from clearance.verify.client import Client, RefusedError, RequestError, TooSlowError
from clearance.verify.examiner import NO_ROUTE, Budget, Examiner
from clearance.verify.results import Check, Outcome
from clearance.verify.wording import describe, detail

KEY = "OPENAI_API_KEY"
ROUTES = ("/chat/completions", "/completions", "/embeddings", "/rerank", "/models", "/v1")
LOOPBACK = ("localhost", "127.0.0.1", "::1")
LOOKUP_SECONDS = 30
MAX_BUDGET = 86400
MAX_PLAN_BYTES = 2**20
MARKS = {True: "pass", False: "FAIL", None: "n/a"}


class CannotRunError(Exception):
    pass


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    started = time.monotonic()
    try:
        plan = _read_plan(options.plan) if options.plan else None
        client, aim = _connect(options, plan)
        budget = Budget(options.budget, options.budget / 2, 2 * options.budget)
        examiner = Examiner(client, aim, budget, options.seed)
        _progress(f"verifying {client.model} at {client.url}")
        checks = examiner.run(lambda name: _progress(f"[{time.monotonic() - started:3.0f} s] {name}"))
        if checks[0].passed is None:
            raise CannotRunError(_why_not(checks[0], examiner.notes))
    except CannotRunError as error:
        print(f"clearance verify: {_printable(str(error))}", file=sys.stderr)
        return 2
    rows = [{"name": one.name, "passed": one.passed, "detail": _detail(one, checks, examiner.notes)} for one in checks]
    verdict = "fail" if any(one.passed is False for one in checks) else "pass"
    print(json.dumps({"verdict": verdict, "checks": rows}, indent=2) if options.output == "json" else _table(rows))
    return int(verdict == "fail")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "clearance verify",
        description=f"Check that an OpenAI-style server answers sensibly. Its key comes from {KEY}.",
        epilog="Exit status: 0 passed, 1 failed, 2 could not be run.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("url", help="such as http://localhost:8000, with or without /v1")
    add("--model", metavar="NAME", help="default: the first that the server lists")
    add("--plan", metavar="FILE", help="JSON from `clearance check` or `kubectl get clsvc`; our engine tells its own")
    add("--budget", metavar="SECONDS", type=_seconds, default=60.0, help="for the checks (default: 60)")
    add("--seed", type=int, default=time.time_ns(), help="of the lists of words (default: new ones each time)")
    add("-k", "--insecure", action="store_true", help="do not verify the server's certificate")
    add("-o", "--output", choices=("text", "json"), default="text")
    return parser


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) <= MAX_BUDGET:
        raise argparse.ArgumentTypeError(f"it must be above 0 and at most {MAX_BUDGET}")
    return seconds


def base_url(given: str) -> str:
    """The server's root, from the forms in which people have its address."""
    text = given.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if "@" in text:
        raise CannotRunError(f"the URL holds credentials; give the key in {KEY}")
    if not is_usable or not text.isascii() or parts.query or len(text.split()) != 1:
        raise CannotRunError(f"{text!r} is not a URL such as http://localhost:8000")
    path = parts.path.rstrip("/")
    for route in ROUTES:
        path = path.removesuffix(route)
    return f"{parts.scheme}://{parts.netloc}{path}"


def _read_plan(path: str) -> dict[str, Any]:
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(MAX_PLAN_BYTES + 1)
        if len(data) > MAX_PLAN_BYTES:
            raise CannotRunError(f"{path} is larger than the limit of 1 MiB")
        found = json.loads(data)
    except OSError as error:
        raise CannotRunError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CannotRunError(f"{path} is not JSON: {error}") from None
    match found:
        case [_, _, *_]:
            raise CannotRunError(f"{path} holds several results; give that of one server")
        case [{"plan": dict(plan)}] | {"plan": dict(plan)} | {"status": {"plan": dict(plan)}}:
            return plan
        case {"engine": str()}:
            return dict(found)
    raise CannotRunError(f"{path} holds no plan; write one with `clearance check -o json`, on settings that it admits")


def _connect(options: argparse.Namespace, plan: dict[str, Any] | None) -> tuple[Client, Aim]:
    url, key = base_url(options.url), os.environ.get(KEY, "").strip()
    if not key.isprintable():
        raise CannotRunError(f"{KEY} holds a line break or another character that cannot be sent")
    client = Client(url, key, insecure=options.insecure, direct=urlsplit(url).hostname in LOOPBACK)
    client.deadline = time.monotonic() + min(LOOKUP_SECONDS, 2 * options.budget)
    try:
        context = _choose_model(client, options.model)
        plan = plan or client.plan()
    except TooSlowError:
        raise CannotRunError(f"{url}/v1/models did not answer in time, or said that it is busy") from None
    except RequestError as error:
        answer = f"HTTP {error.status}: " if error.status else ""
        raise CannotRunError(f"{url}/v1/models: {answer}{_shortened(str(error))}{_hint(error.status)}") from None
    if not client.model:
        raise CannotRunError(f"{url} lists no model; name one with --model")
    aim = Aim.of(plan) if plan else Aim()
    return client, replace(aim, context=context or aim.context)


def _choose_model(client: Client, name: str | None) -> int | None:
    try:
        return client.choose_model(name)
    except RefusedError as error:
        if name and error.status in NO_ROUTE:
            return None  # a gateway may route nothing but completions
        raise


def _hint(status: int) -> str:
    return f"; set {KEY} to the server's key" if status in (401, 403) else ""


def _why_not(check: Check, notes: dict[str, str]) -> str:
    if check.outcome is Outcome.SLOW:
        return "the server is too slow or too busy to answer in time; raise --budget"
    said = _shortened(notes.get(check.name, ""))
    if check.outcome is Outcome.NO_COMPLETIONS:
        return f"the server has no such model, or neither generates text, embeds nor reranks. It said: {said}"
    return f"{describe(check, [])}: {said}{_hint(check.status)}"


def _detail(check: Check, checks: list[Check], notes: dict[str, str]) -> str:
    said = f". The server said: {_shortened(notes[check.name])}" if notes.get(check.name) else ""
    return detail(check, checks) + said


def _table(rows: list[dict[str, Any]]) -> str:
    width = max(len(row["name"]) for row in rows)
    lines = [f"{row['name']:<{width}}  {MARKS[row['passed']]:<6}  {row['detail']}" for row in rows]
    passed, failed, rest = (sum(row["passed"] is mark for row in rows) for mark in MARKS)
    summary = f"{'FAIL' if failed else 'PASS'}: {passed} passed, {failed} failed, {rest} did not apply"
    return "\n".join([f"{'CHECK':<{width}}  RESULT  DETAIL", *lines, "", summary])


def _progress(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def _shortened(text: str) -> str:
    return _printable(" ".join(text.split()))[:300]


def _printable(text: str) -> str:
    """A server may quote the key, or send what a terminal would obey."""
    if key := os.environ.get(KEY, "").strip():
        text = text.replace(key, "***") if len(key) > 3 else text
    return "".join(char if char.isprintable() else " " for char in text)
