"""Sources, adapters, claims and spreading in the rendered pod."""

import json
import os
import subprocess
import sys

import pytest

from clearance.cluster.nodes import Node
from clearance.commands import check as check_command
from clearance.facts.model import Facts, ModelFacts
from clearance.inputs.containers import expand
from clearance_operator.render import revisions
from clearance_operator.render.pod import revision_data
from tests.operator.rendering import DEFAULTS, gpu_node, resolved_for, revision_of
from tests.operator.samples import COMMIT, CONFIG, MODEL, manifest

GPU = {"name": "gpu", "resourceClaimTemplateName": "gpus"}
NIC = {"name": "nic", "resourceClaimTemplateName": "rdma"}
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
FACTS = Facts(ModelFacts(CONFIG, MODEL, COMMIT))


def pod_of(nodes=(), runs="vllm", **spec):
    service = manifest(runs=runs, **spec)
    template = revision_data(service, *resolved_for(service, nodes, FACTS), DEFAULTS)["template"]
    return template["spec"], template["spec"]["containers"][0], template["metadata"]["labels"]


def volume_at(folder, pod, container):
    names = [mount["name"] for mount in container["volumeMounts"] if mount["mountPath"] == folder]
    return next((volume for volume in pod["volumes"] if volume["name"] in names), None)


def h100(**labels):
    return gpu_node("NVIDIA-H100-80GB-HBM3", 81559, (9, 0), labels=labels)


def test_replicas_are_spread_softly_whatever_their_number():
    pod, _, labels = pod_of([h100(**{ZONE: "a"})])
    constraints = pod["topologySpreadConstraints"]
    assert [(one["topologyKey"], one["whenUnsatisfiable"]) for one in constraints] == [
        (HOST, "ScheduleAnyway"),
        (ZONE, "ScheduleAnyway"),
    ]
    assert all({} != one["labelSelector"]["matchLabels"].items() <= labels.items() for one in constraints)
    assert pod_of([h100(**{ZONE: "a"})], replicas=5)[0] == pod
    assert [one["topologyKey"] for one in pod_of([h100()])[0]["topologySpreadConstraints"]] == [HOST]


def test_the_users_constraints_replace_ours_and_count_their_replicas():
    theirs = {"topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
    pod, _, labels = pod_of(pod={"topologySpreadConstraints": [{"topologyKey": "rack"}, theirs]})
    bare, whole = pod["topologySpreadConstraints"]
    assert whole == theirs
    assert (bare["maxSkew"], bare["whenUnsatisfiable"]) == (1, "DoNotSchedule")
    assert bare["labelSelector"]["matchLabels"]["serving.clearance.dev/service"] == "chat"
    assert bare["labelSelector"]["matchLabels"].items() <= labels.items()


def test_demands_change_only_with_what_can_keep_a_pod_from_a_node():
    def demands(length=1024, **pod):
        return revision_of(manifest(runs="vllm", maxModelLen=length, pod=pod)).demands

    hard = {"topologySpreadConstraints": [{"topologyKey": "rack"}]}
    assert (demands(512), demands(512, **hard)) == (demands(), demands(**hard))
    assert demands() not in (demands(**hard), demands(schedulerName="volcano"))
    assert demands(resourceClaims=[GPU]) != demands(resourceClaims=[GPU | {"resourceClaimTemplateName": "more"}])


def test_spelling_out_a_default_restarts_nothing():
    spelt = manifest(adapters=[], pod={"hostIPC": False, "resourceClaims": [], "topologySpreadConstraints": []})
    assert revisions.key_of(spelt) == revisions.key_of(manifest())


def test_host_ipc_gets_the_nodes_shared_memory():
    pod, engine, _ = pod_of(pod={"hostIPC": True, "schedulerName": "volcano"})
    assert (pod["hostIPC"], pod["schedulerName"], volume_at("/dev/shm", pod, engine)) == (True, "volcano", None)


def test_claims_take_the_place_of_the_gpu_resource():
    pod, engine, _ = pod_of(pod={"resourceClaims": [GPU, NIC]}, parallelism={"tensor": 2})
    assert (pod["resourceClaims"], engine["resources"]) == ([GPU, NIC], {"claims": [{"name": "gpu"}, {"name": "nic"}]})
    assert "nvidia.com/gpu" in [one["key"] for one in pod["tolerations"]]


@pytest.mark.parametrize(
    ("spec", "claims"),
    [
        ({"hardware": {"resourceName": "nvidia.com/gpu"}, "pod": {}}, [{"name": "nic"}]),
        ({"pod": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}, [{"name": "nic"}]),
        ({"pod": {"sidecars": [{"name": "s", "image": "s", "resources": {"claims": [{"name": "nic"}]}}]}}, None),
    ],
)
def test_a_claim_beside_ordinary_gpus(spec, claims):
    resources = pod_of(**spec | {"pod": spec["pod"] | {"resourceClaims": [NIC]}})[1]["resources"]
    assert (resources["limits"], resources.get("claims")) == ({"nvidia.com/gpu": "1"}, claims)


def test_claimed_gpus_are_held_to_labels_only_where_nodes_have_them():
    claimed = {"resourceClaims": [GPU]}
    assert "affinity" not in pod_of([Node("bare", {}, [], frozenset())], pod=claimed)[0]
    labelled = Node("labelled", h100().labels, [], frozenset())
    assert "H100" in json.dumps(pod_of([labelled], pod=claimed)[0]["affinity"])
    assert pod_of([labelled], pod=claimed, hardware={"accelerator": None})[1]["resources"] == {
        "claims": [{"name": "gpu"}]
    }


def test_the_check_in_the_pod_accepts_what_was_admitted(capsys):
    spec = {
        "pod": {"resourceClaims": [GPU], "resources": {"claims": [{"name": "gpu"}]}},
        "model": {"source": "s3://b/m"},
    }
    [check] = revision_of(manifest(runs="vllm", **spec)).template["spec"]["initContainers"]
    assert check_command.main([expand(word, {}) for word in check["args"][:4]]) == 0
    assert "resource-claim" not in capsys.readouterr().out


@pytest.mark.parametrize("runs", ["clearance", "vllm"])
def test_an_image_is_a_volume_that_the_check_sees_too(runs):
    pod = revision_of(manifest(runs=runs, model={"source": "oci://quay.io/team/model:1"})).template["spec"]
    for container in (*pod["containers"], *pod["initContainers"]):
        assert volume_at("/mnt/models", pod, container)["image"] == {"reference": "quay.io/team/model:1"}
    assert [one["name"] for one in pod["initContainers"]] == ["check"]


def test_hf_is_pinned_to_the_admitted_commit():
    args = pod_of(model={"source": f"hf://{MODEL}:main"})[1]["args"]
    assert (args[0], args.count("--revision"), args[args.index("--revision") + 1]) == (MODEL, 1, COMMIT)


def test_adapters_get_mounts_and_a_claim_is_listed_once():
    sources = ("pvc://models/a", "pvc://models/b", "oci://team/c:1", "org/d")
    adapters = [{"name": source[-3:], "source": source} for source in sources]
    pod, engine, _ = pod_of(model={"source": "pvc://models/base"}, adapters=adapters)
    on_claim = [volume_at(folder, pod, engine) for folder in ("/mnt/models", "/mnt/adapters/0", "/mnt/adapters/1")]
    assert on_claim == [one for one in pod["volumes"] if "persistentVolumeClaim" in one] * 3
    assert volume_at("/mnt/adapters/2", pod, engine)["image"] == {"reference": "team/c:1"}
    assert volume_at("/mnt/adapters/3", pod, engine) is None


@pytest.mark.parametrize("runs", ["vllm", "clearance"])
def test_an_adapter_is_fetched_at_its_revision(tmp_path, runs):
    """With the real hub client, from a cache that has two revisions."""
    pod, engine, _ = pod_of(runs=runs, adapters=[{"name": "sql", "source": "org/sql", "revision": "v2"}])
    assert {"--enable-lora", "--lora-modules", "sql=/mnt/adapters/0"} <= {*engine["args"]}
    download, check = pod["initContainers"]
    assert (download["image"], check["name"]) == (engine["image"], "check")
    assert volume_at("/mnt/adapters/0", pod, download) == volume_at("/mnt/adapters/0", pod, engine) is not None

    repository = tmp_path / "hub/models--org--sql"
    for reference, commit in (("main", "a" * 40), ("v2", "b" * 40)):
        for folder in ("refs", f"snapshots/{commit}/checkpoint-1"):
            (repository / folder).mkdir(parents=True, exist_ok=True)
        (repository / "refs" / reference).write_text(commit)
        (repository / "snapshots" / commit / "adapter_config.json").write_text(reference)
    (tmp_path / "out").mkdir()
    args = [word.replace("/mnt/adapters/0", str(tmp_path / "out")) for word in download["args"]]
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, *download["command"][1:], *args], env=env, check=True)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"adapter_config.json": "v2"}
