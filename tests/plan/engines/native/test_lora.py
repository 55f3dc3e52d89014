import json

import pytest

from clearance.facts.model import Facts, ModelFacts
from clearance.launch import Launch
from clearance.plan import Lora
from clearance.resolve import resolve
from tests.plan import shapes
from tests.plan.resolving import denied, found, ours, rules, workload

PLAIN = {"r": 8, "lora_alpha": 32, "target_modules": ["q_proj"], "base_model_name_or_path": "org/base"}
SQL = {"name": "sql", "source": "org/sql"}


def serve(*args, config=shapes.DENSE, base=shapes.DENSE, adapters=(SQL,), on="H100-80GB", **changes):
    known = {"org/sql": ModelFacts(PLAIN | changes)}
    facts = Facts(ModelFacts(config, "org/model"), adapters=known, adapter_bases={"org/base": ModelFacts(base)})
    return resolve(workload(args=args, adapters=list(adapters), on=on), facts)


def listing(*items, **changes):
    return serve("--enable-lora", "--lora-modules", *items, adapters=(), **changes)


def test_the_field_becomes_flags_that_the_engine_reads_back():
    resolution = serve(adapters=[SQL, {"name": "a,b", "source": "org/sql"}], rank_pattern={"q_proj": 24})
    assert not resolution.findings
    assert resolution.plan.lora == Lora(max_loras=2, max_cpu_loras=2, max_rank=24, dtype="bfloat16")
    listed = Launch.from_argv(resolution.argv, env={}).options.lora_modules
    assert [(each.name, each.path) for each in listed] == [("sql", "org/sql"), ("a,b", "org/sql")]
    assert ours().plan.lora is None


@pytest.mark.parametrize(
    ("args", "slots", "held"), [((), 8, 12), (("--max-loras", "2"), 2, 12), (("--max-cpu-loras", "3"), 3, 3)]
)
def test_more_adapters_than_slots(args, slots, held):
    lora = serve(*args, adapters=[SQL | {"name": str(index)} for index in range(12)]).plan.lora
    assert (lora.max_loras, lora.max_cpu_loras) == (slots, held)


def test_an_adapter_that_only_the_pod_can_read_leaves_the_rank_to_the_engine():
    resolution = serve(adapters=[{"name": "sql", "source": "pvc://claim/sql"}])
    assert resolution.needs_pod_check and resolution.plan.lora.max_rank is None


def test_the_slots_take_their_room_from_the_cache():
    without, one, large = (
        each.plan.memory for each in (ours(), serve(), serve("--max-loras", "4", "--max-lora-rank", "64"))
    )
    slot = one.weights_bytes - without.weights_bytes
    assert slot > 0 and large.weights_bytes - without.weights_bytes == 16 * slot
    assert large.kv_blocks < one.kv_blocks < without.kv_blocks


@pytest.mark.parametrize(
    ("resolution", "rule", "said"),
    [
        (lambda: serve("--max-lora-rank", "4"), "lora-rank-too-high", "has rank 8"),
        (lambda: serve(r=600), "lora-rank-too-high", "has rank 600"),
        (lambda: serve(use_dora=True), "lora-adapter-refused", "sets use_dora"),
        (lambda: serve(target_parameters=["experts.down_proj"]), "lora-adapter-refused", "target_parameters"),
        (lambda: serve(lora_alpha=None), "lora-adapter-refused", "has no lora_alpha"),
        (lambda: serve(target_modules=[3]), "lora-adapter-refused", "a list of names"),
        (lambda: serve(target_modules=["c_attn"]), "lora-other-base-model", "no such layer"),
        (lambda: serve(base=shapes.DENSE | {"hidden_size": 96}), "lora-other-base-model", "hidden_size is 96"),
        (lambda: serve("--max-loras", "3", "--max-cpu-loras", "2"), "invalid-value", "cannot be below"),
        (lambda: serve("--fully-sharded-loras"), "unknown-flag", "every rank"),
        (lambda: serve("--lora-target-modules", "q_proj"), "unknown-flag", "every layer"),
        (lambda: serve("--no-enable-lora"), "setting-conflict", "--enable-lora"),
        (lambda: listing("org/model=org/sql"), "lora-name-taken", "the model"),
        (lambda: listing("a=org/sql", "a=org/sql"), "lora-name-taken", "an earlier adapter"),
        (lambda: listing("org/sql"), "invalid-value", "neither NAME=PATH"),
        (lambda: listing("=org/sql"), "invalid-value", "has no name"),
        (lambda: listing(json.dumps({"name": "a", "path": "org/sql", "rank": 8})), "invalid-value", "sets rank"),
        (lambda: ours(args=["--lora-modules", "a=org/sql"]), "invalid-value", "needs --enable-lora"),
    ],
)
def test_what_is_denied(resolution, rule, said):
    assert said in denied(resolution(), rule).message


def test_a_layer_that_takes_no_adapter():
    resolution = serve(config=shapes.SPARSE, base=shapes.SPARSE, target_modules=["o_proj", "kv_b_proj"])
    assert "kv_b_proj" in denied(resolution, "lora-unsupported").message


def test_a_key_that_peft_lacks_only_warns():
    assert "loraplus_lr_ratio" in found(serve(loraplus_lr_ratio=16), "lora-adapter-refused", "warning").message


def test_the_first_adapters_of_a_long_list_are_checked():
    resolution = listing(*(f"a{index}=org/{'sql' if index < 32 else index}" for index in range(40)))
    assert rules(resolution) == {"lora-adapter-unchecked"} and resolution.plan.lora.max_cpu_loras == 40
