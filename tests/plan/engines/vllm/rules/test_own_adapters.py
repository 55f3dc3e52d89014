"""`spec.adapters`, from a hub's answers to the flags and findings."""

import json
from itertools import takewhile

import pytest

from clearance.engines.vllm.releases.release import stored
from clearance.facts.hub import HubConfig
from clearance.inputs.adapters import parse
from clearance.inputs.workload import Workload
from clearance.loader import FactLoader
from clearance.resolve import resolve
from tests.operator.standins import Server
from tests.plan import shapes
from tests.plan.resolving import VLLM, denied, found, ours, rules, workload

PLAIN = {"r": 8, "lora_alpha": 32, "target_modules": ["q_proj"], "base_model_name_or_path": "org/model"}
BASE = "base_model_name_or_path"
CONFIGS = {
    "org/model": shapes.DENSE,
    "org/copy": shapes.DENSE,
    "org/wide": shapes.DENSE | {"hidden_size": 2 * shapes.DENSE["hidden_size"]},
}
ADAPTERS = {
    "org/sql/resolve/main": PLAIN,
    "org/sql/resolve/v2": PLAIN | {"r": 48},
    "org/huge/resolve/main": PLAIN | {"r": 512},
    "org/for-copy/resolve/main": PLAIN | {BASE: "org/copy"},
    "org/for-wide/resolve/main": PLAIN | {BASE: "org/wide"},
    "org/for-70b/resolve/main": PLAIN | {BASE: "/data/Llama-3.1-70B"},
}
SQL = {"name": "sql", "source": "org/sql"}


def answer(path):
    files = {f"/{name}/resolve/main/config.json": config for name, config in CONFIGS.items()}
    files |= {f"/{name}/adapter_config.json": config for name, config in ADAPTERS.items()}
    return (200, {}, files[path]) if path in files else (404, {"X-Error-Code": "RepoNotFound"}, {})


@pytest.fixture(scope="module")
def serve():
    with Server(answer) as hub:
        loader = FactLoader(HubConfig(endpoint=hub.url, deadline=60))

        def run(*adapters, version="0.19.0", **fields):
            asked = workload({"name": "vllm", "version": version}, adapters=list(adapters), **fields)
            return resolve(asked, loader.facts_for(asked))

        yield run


def values(flag, resolution):
    assert resolution.argv.count(flag) == 1, (resolution.argv, resolution.findings)
    return list(takewhile(lambda word: word[0] != "-", resolution.argv[resolution.argv.index(flag) + 1 :]))


@pytest.mark.parametrize("version", [*stored("releases")[::6], stored("releases")[-1]])
def test_the_flags_are_ones_that_the_release_takes(serve, version):
    resolution = serve(SQL, SQL | {"name": "new", "revision": "v2"}, version=version)
    assert values("--enable-lora", resolution) == []
    assert values("--lora-modules", resolution) == ["sql=org/sql", "new=/mnt/adapters/1"]
    assert (values("--max-lora-rank", resolution), values("--max-loras", resolution)) == (["64"], ["2"])
    assert not resolution.needs_pod_check
    again = Workload(engine="vllm", version=version, args=resolution.argv)
    assert resolve(again, FactLoader(HubConfig(offline=True)).facts_for(again)).admitted


def test_the_users_own_limits_stand(serve):
    resolution = serve(SQL, SQL | {"name": "b"}, args=["--enable-lora", "--max-loras", "1", "--max-lora-rank", "8"])
    given = [
        values(flag, resolution) for flag in ("--enable-lora", "--max-loras", "--max-lora-rank", "--max-cpu-loras")
    ]
    assert given == [[], ["1"], ["8"], ["2"]]
    assert values("--max-loras", serve(SQL, SQL | {"name": "b"}, args=["--max-cpu-loras", "1"])) == ["1"]
    finding = denied(
        serve({"name": "sql", "source": "hf://org/sql:v2"}, args=["--max-lora-rank=16"]), "lora-rank-too-high"
    )
    assert finding.fix == "set --max-lora-rank 64"


def test_the_slots_count_against_memory(serve):
    many = [{"name": f"a{index}", "source": "org/huge"} for index in range(12)]
    resolution = serve(*many)
    assert (values("--max-loras", resolution), values("--max-cpu-loras", resolution)) == (["8"], ["12"])
    small = {"hardware": {"memory": "24Gi"}, "maxModelLen": 4096}
    assert serve(SQL, **small).findings == ()
    assert {finding.category for finding in serve(*many, **small).findings} == {"memory"}


def test_names_stay_text(serve):
    [item] = values("--lora-modules", serve(SQL | {"name": "a=b, $(c)"}))
    assert (parse(item.replace("$$", "$")).name, json.loads(item)["path"]) == ("a=b, $(c)", "org/sql")


def test_each_name_reaches_one_thing(serve):
    assert denied(serve(SQL, SQL), "lora-name-taken").field == "spec.adapters[1].name"
    denied(serve(SQL | {"name": "org/model"}), "lora-name-taken")
    denied(serve(SQL, model={"source": "org/model", "servedName": "sql"}), "lora-name-taken")
    denied(serve(SQL, args=["--served-model-name", "chat", "sql"]), "lora-name-taken")


@pytest.mark.parametrize("args", [["--lora-modules", "x=org/sql"], ["--no-enable-lora"]])
def test_flags_that_disagree_with_the_field(serve, args):
    assert denied(serve(SQL, args=args), "setting-conflict").field == "spec.adapters"


def test_an_adapter_for_another_model(serve):
    assert "hidden_size" in denied(serve(SQL | {"source": "org/for-wide"}), "lora-other-base-model").message
    assert serve(SQL | {"source": "org/for-copy"}).findings == ()
    named = {"source": "pvc://models/Llama-3.1-8B"}
    found(serve(SQL | {"source": "org/for-70b"}, model=named), "lora-other-base-model", "warning")
    assert "lora-other-base-model" not in rules(serve(SQL | {"source": "org/for-70b"}))


def test_an_adapter_that_the_hub_lacks(serve):
    assert denied(serve(SQL | {"revision": "v9"}), "lora-adapter-not-found").field == "spec.adapters[0].source"
    private = serve(SQL | {"source": "org/private"}, model={"source": "org/model", "tokenSecretRef": {"name": "hub"}})
    assert found(private, "lora-adapter-not-found", "unchecked") and private.needs_pod_check


def test_an_adapter_on_a_volume_is_checked_in_the_pod(serve):
    resolution = serve(SQL | {"source": "pvc://loras/sql"}, {"name": "b", "source": "oci://team/lora:1"})
    assert values("--lora-modules", resolution) == ["sql=/mnt/adapters/0/sql", "b=/mnt/adapters/1/models"]
    assert resolution.needs_pod_check


@pytest.mark.parametrize(
    "adapter",
    [
        {"source": "pvc://loras/sql", "revision": "v2"},
        {"source": "/loras/sql", "revision": "v2"},
        {"source": "hf://org/sql:v1", "revision": "v2"},
        {"source": "s3://bucket/sql"},
        {"source": "./loras/sql"},
    ],
)
def test_what_cannot_be_honoured_is_refused(serve, adapter):
    assert denied(serve(SQL | adapter), "invalid-field").field.startswith("spec.adapters[0].")


def test_a_revision_is_not_fetched_from_modelscope(serve):
    pod = {"env": [{"name": "VLLM_USE_MODELSCOPE", "value": "true"}]}
    denied(serve(SQL | {"revision": "v2"}, pod=pod), "setting-conflict")
    assert ours(engine=VLLM, adapters=[SQL]).admitted
