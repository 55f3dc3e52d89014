"""The schema: `clearance check` and a real API server judge each resource alike."""

from pathlib import Path

import pytest
import yaml

from clearance import resource
from clearance.spec import API_VERSION, KIND, PLURAL
from tests.plan.resolving import denied, ours
from tools.cluster import ControlPlane, wait_for
from tools.generate import ROOT, generated

MANIFESTS = sorted(
    path for folder in ("examples", "rejected") for path in Path(ROOT, "manifests", folder).glob("*.yaml")
)


def service(metadata=None, **fields):
    spec = {"model": {"source": "org/model"}, "engine": {"name": "vllm"}, **fields}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "model", **(metadata or {})}, "spec": spec}


REFUSED = [
    (service(maxModelLength=8), "spec.maxModelLength", "rename it to maxModelLen"),
    (service(max_num_seqs=8), "spec.max_num_seqs", "rename it to maxNumSeqs"),
    (service(cudagraphMode="FULL"), "spec.cudagraphMode", "move it to spec.compilation.cudagraphMode"),
    (service(model={}), "spec.model.source", "it is required"),
    (service(model="org/model"), "spec.model", "it must be a mapping"),
    (service(model={"source": "--help"}), "spec.model.source", "does not have the form"),
    (service(engine={"name": "vLLM"}), "spec.engine.name", "set name: vllm"),
    (service(engine={"name": "vllm", "args": ["-tp", 8]}), "spec.engine.args[1]", 'write "8"'),
    (service(engine={"name": "vllm", "version": 0.19}), "spec.engine.version", 'write "0.19"'),
    (service(maxModelLen="16 KB"), "spec.maxModelLen", "16K"),
    (service(maxModelLen=0), "spec.maxModelLen", "positive"),
    (service(maxNumSeqs="64"), "spec.maxNumSeqs", "integer"),
    (service(replicas=-1), "spec.replicas", "greater than or equal to 0"),
    (service(gpuMemoryUtilization=0), "spec.gpuMemoryUtilization", "greater than 0"),
    (service(enforceEager="true"), "spec.enforceEager", "boolean"),
    (service(compilation={"cudagraphMode": "Piecewise"}), "spec.compilation.cudagraphMode", "Mode: PIECEWISE"),
    (service(compilation={"captureSizes": [1] * 1025}), "spec.compilation.captureSizes", "at most 1024"),
    (service(pod={"labels": {"tier": 1}}), "spec.pod.labels.tier", 'write "1"'),
    (service({"name": "qwen2.5"}), "metadata.name", "cannot name a Service"),
    (service({"labels": {"model": "org/model"}}), "metadata.labels.model", "does not allow"),
    (service({"lables": {}}), "metadata.lables", "rename it to labels"),
]
ACCEPTED = [
    service(maxModelLen="1.5k", maxNumBatchedTokens=4096, gpuMemoryUtilization=1),
    service(compilation={"cudagraphMode": "full_decode_only"}, hardware=None, engine={"name": "vllm", "args": None}),
    service(pod={"volumes": [{"name": "scratch", "emptyDir": {}}], "affinity": {"nodeAffinity": {}}}),
]


@pytest.mark.parametrize(("refused", "field", "text"), REFUSED)
def test_a_fault_gets_one_message_with_its_path(refused, field, text):
    spec, [finding] = resource.parse(refused)
    assert (spec, finding.field) == (None, field)
    assert text in str(finding)


def test_the_api_server_agrees():
    path = f"/apis/{API_VERSION}/namespaces/default/{PLURAL}"
    shipped = [one for file in MANIFESTS for one in yaml.safe_load_all(file.read_text()) if one["kind"] == KIND]
    with ControlPlane(controllers=False) as cluster:
        definition = yaml.safe_load((ROOT / "manifests/crd.yaml").read_text())
        cluster.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).raise_for_status()
        wait_for(lambda: cluster.api.get(path).status_code == 200, "the CRD")

        def create(body):
            return cluster.api.post(path, json=body, params={"dryRun": "All", "fieldValidation": "Strict"})

        for body in [*ACCEPTED, *shipped]:
            assert (create(body).status_code, resource.parse(body)[1]) == (201, []), body
        for body, field, _ in REFUSED:
            assert create(body).status_code in (400, 422), field
        assert create(service()).json()["spec"] == service(replicas=1)["spec"]


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({"pod": {"sidecars": [{"name": "engine"}]}}, "pod-name-reserved"),
        ({"pod": {"volumes": [{"name": "clearance-shm"}]}}, "pod-name-reserved"),
        ({"pod": {"labels": {"serving.clearance.dev/revision": "x"}}}, "pod-name-reserved"),
        ({"model": {"source": "pvc://claim/../etc"}}, "invalid-field"),
        ({"speculative": {}}, "invalid-field"),
        (
            {"model": {"source": "a/b", "tokenSecretRef": {"name": "hf"}}, "pod": {"env": [{"name": "HF_TOKEN"}]}},
            "setting-conflict",
        ),
    ],
)
def test_what_the_schema_cannot_say(fields, rule):
    assert denied(ours(**fields), rule).field.startswith("spec.")


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_shipped_manifests_get_the_verdict_that_they_claim(check_text, path):
    [result] = check_text(path.read_text())
    if path.parent.name == "examples":
        assert result["verdict"] == "admit"
        assert {finding["severity"] for finding in result["findings"]} <= {"adjustment"}
    else:
        assert result["verdict"] == "deny"
        assert path.read_text().startswith(f"# Denied by {result['findings'][0]['rule']}:")


def test_generated_files_are_fresh():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run python -m tools.generate"
