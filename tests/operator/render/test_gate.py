"""The gate as it is rendered, run as the kubelet would run it, against a server whose faults a test chooses."""

import ast
import json
import os
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from clearance.verify.program import program, sources
from clearance.verify.report import Verdict, find_report
from clearance_operator.kube.objects import scheme_of
from clearance_operator.render import gate, revisions
from clearance_operator.render.pod import revision_data
from tests.operator.rendering import DEFAULTS, resolved_for
from tests.operator.samples import CONFIG, manifest, merged
from tests.plan.verify.parrot import Parrot
from tools.cluster import container
from tools.cluster.certificates import Authority


def engine_of(earlier=(), **spec):
    service = manifest(runs="vllm", **spec)
    data = revision_data(service, *resolved_for(service), DEFAULTS, earlier)
    return data["template"]["spec"]["containers"][0]


class Pod:
    def __init__(self, folder, server, earlier=(), args=(), **spec):
        self.folder = folder / f"pod-{server.server_port}"
        self.folder.mkdir()
        self.server = server
        spec = merged({"engine": {"args": ["--port", str(server.server_port), *args]}}, spec)
        self.engine = engine_of([report.line for report in earlier], **spec)

    def probe(self, name="startupProbe"):
        paths = {gate.FOLDER: "", gate.CONTAINER_LOG: "log", gate.TERMINATION_LOG: "termination"}
        words = self.engine[name]["exec"]["command"]
        words = [str(self.folder / paths[word]) if word in paths else word for word in words]
        env = container.environment(self.engine, {}, lambda kind, name: {"token": "secret-key\n"})
        env |= {"PATH": str(Path(sys.executable).parent), "http_proxy": "http://127.0.0.1:1", "PYTHONHOME": "/none"}
        python = os.environ.get("GATE_PYTHON", words[0])
        self.result = subprocess.run([python, *words[1:]], env=env, capture_output=True, text=True, check=False)
        assert not self.result.stderr or name != "startupProbe", self.result.stderr
        return self.result.returncode

    def report(self, name="log"):
        path = self.folder / name
        return find_report(path.read_text()) if path.exists() else None


def run(folder, server, **keywords):
    pod = Pod(folder, server, **keywords)
    with server:
        status = pod.probe()
    report = pod.report()
    assert status == report.held
    assert pod.report("termination") == (report if report.held else None)
    return report


def always(row):
    return True


def only_completions(reply):
    return lambda path, body: reply if body else None


CASES = {
    "healthy": ({}, [], Verdict.PASSED),
    "wrong-in-a-batch": ({"is_wrong": lambda row: row.batch > 4}, [], Verdict.FAULTY),
    "errs": ({"intercept": only_completions((500, {}))}, [], Verdict.FAULTY),
    "random-weights": ({"is_wrong": always}, [], Verdict.UNPROVEN),
    "dummy-weights": ({"is_wrong": always}, ["--load-format", "dummy"], Verdict.UNCHECKED),
    "no-tokenizer": ({"is_wrong": always}, ["--skip-tokenizer-init"], Verdict.UNCHECKED),
    "pooling": ({"intercept": only_completions((404, {}))}, [], Verdict.UNCHECKED),
    "our-pooling": ({"intercept": only_completions((400, {}))}, [], Verdict.UNCHECKED),
    "unknown-key": ({"key": "from-a-file"}, [], Verdict.UNCHECKED),
}


@pytest.mark.parametrize("mode", ["Auto", "Require"])
@pytest.mark.parametrize("case", CASES)
def test_who_is_held_back(tmp_path, case, mode):
    server, args, verdict = CASES[case]
    report = run(tmp_path, Parrot(**server), args=args, rollout={"verify": mode}, maxNumSeqs=16)

    assert report.verdict is verdict
    assert report.held == (verdict is Verdict.FAULTY or (mode == "Require" and verdict is not Verdict.PASSED))


def test_only_the_same_model_is_held_to_what_it_passed(tmp_path):
    def copy(name, **changes):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(CONFIG | changes))
        return {"source": str(tmp_path / name)}

    def verdict(earlier, **spec):
        return run(tmp_path, Parrot(always), earlier=earlier, **spec).verdict

    hub, folder = run(tmp_path, Parrot()), run(tmp_path, Parrot(), model=copy("good"))

    assert verdict([folder, hub], model={"revision": "next"}) is Verdict.REGRESSED
    assert verdict([folder], model=copy("same-shape")) is Verdict.REGRESSED
    assert verdict([folder, hub], model=copy("other-shape", num_hidden_layers=3)) is Verdict.UNPROVEN


@pytest.mark.parametrize("is_faulty", [False, True])
def test_a_pod_is_tested_once_whatever_its_restarts(tmp_path, is_faulty):
    with Parrot(lambda row: is_faulty and row.batch > 4) as server:
        pod = Pod(tmp_path, server)
        assert pod.probe() == is_faulty
        server.rows.clear()
        server.is_wrong = lambda row: not is_faulty
        (pod.folder / "log").unlink()

        assert (pod.probe(), server.rows, pod.report().held) == (is_faulty, [], is_faulty)


@pytest.mark.parametrize(
    "spec",
    [
        {"engine": {"apiKeySecretRef": {"name": "key"}}},
        {"args": ["--api_key", "secret-key", "another"]},
        {
            "args": ["--api-key=$(KEY)"],
            "pod": {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "key", "key": "token"}}}]},
        },
    ],
)
def test_the_key_is_the_engines_own(tmp_path, spec):
    assert run(tmp_path, Parrot(key="secret-key"), **spec).verdict is Verdict.PASSED


def test_tls_on_loopback_passes_every_probe(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Authority(tmp_path).issue("server", ["example.test"]))
    args = ["--host", "127.0.0.1", "--ssl-certfile", "/tls/crt", "--ssl-keyfile", "/tls/key"]
    with Parrot(tls=tls) as server:
        pod = Pod(tmp_path, server, args=args, admission={"waive": ["server-unreachable"]})

        assert [pod.probe(f"{kind}Probe") for kind in ("startup", "readiness", "liveness")] == [0, 0, 0]
        assert (pod.report().verdict, scheme_of(pod.engine)) == (Verdict.PASSED, "https")
        del server.pages["/health"]
        assert pod.probe("readinessProbe") == 1


@pytest.mark.parametrize("stuck_at", ["/health", "/v1/completions"])
def test_an_engine_that_never_answers_times_out_and_is_not_called_wrong(tmp_path, stuck_at):
    over = threading.Event()
    with Parrot(intercept=lambda path, body: (503, {}) if path == stuck_at and not over.wait(1) else None) as server:
        pod = Pod(tmp_path, server, rollout={"startupTimeoutSeconds": 1})
        assert (pod.probe(), pod.report(), pod.report("termination")) == (1, None, None)
        over.set()


def test_skip_leaves_the_pod_with_nothing_of_the_gate():
    engine = engine_of(rollout={"verify": "Skip", "startupTimeoutSeconds": 7201})
    probe = engine["startupProbe"]

    assert "verify" not in json.dumps(engine).lower() and "httpGet" in probe
    assert 7201 <= probe["periodSeconds"] * (probe["failureThreshold"] - 1) < 7210


def test_only_a_mode_other_than_the_default_makes_a_new_revision():
    keys = [revisions.key_of(manifest(rollout={"verify": mode})) for mode in ("Auto", "Require", "Skip")]
    assert keys[0] == revisions.key_of(manifest()) and len(set(keys)) == 3


def test_the_script_is_small_and_is_python_3_9():
    for source in (program(), *sources().values()):
        ast.parse(source, feature_version=(3, 9))
    assert len(program()) < 24 * 1024
