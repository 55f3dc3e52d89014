"""The runtime's way in."""

import json

import pytest

from clearance.engines.native.flags import TABLE, usage
from clearance.facts import hardware
from clearance.facts.model import Facts, Gap, Missing, ModelFacts
from clearance.findings import Denied
from clearance.inputs.containers import expand
from clearance.launch import Launch
from tests.plan import shapes
from tests.plan.resolving import denied, found, ours

FACTS = Facts(ModelFacts(shapes.DENSE, "org/model"))
H100 = hardware.named("H100-80GB")


def test_the_pods_arguments_give_the_admitted_plan():
    admitted = ours(
        args=["-cc.max_cudagraph_capture_size=12", "--max_num_seq", "64", "--chat-template", "$$(A) $5"],
        maxModelLen="16K",
        enforceEager=False,
        compilation={"captureSizes": [5, 12]},
        speculative={"method": "ngram", "numTokens": 2},
    )
    launch = Launch.from_argv([expand(word, {"A": "wrong"}) for word in admitted.argv], admitted.env)
    assert launch.resolve(FACTS, H100).plan.to_json() == admitted.plan.to_json()
    assert launch.options.chat_template == "$(A) $5"


def test_a_waiver_reaches_the_engine():
    admitted = ours(maxModelLen="64K", admission={"waive": ["context-too-long"]})
    assert Launch.from_argv(admitted.argv, admitted.env).resolve(FACTS, H100).plan.max_model_len == 65536
    with pytest.raises(Denied, match="context-too-long"):
        Launch.from_argv(admitted.argv, {}).resolve(FACTS, H100)


def test_keywords_are_flags():
    launch = Launch.from_keywords(
        "org/model",
        served_model_name=["a", "b"],
        hf_overrides={"rope_scaling": {"rope_type": "yarn", "factor": 2}},
        enable_prefix_caching=False,
        max_model_len=-1,
        seed=None,
        speculative_config={"model": "org/draft", "num_speculative_tokens": 2, "revision": "v1"},
    )
    plan = launch.resolve(Facts(FACTS.target, ModelFacts(shapes.DRAFT | {"max_position_embeddings": 10**5})), H100).plan
    assert (plan.max_model_len, plan.enable_prefix_caching, plan.query_len) == (81920, False, 3)
    assert (launch.options.served_model_name, launch.options.seed) == (("a", "b"), None)
    assert (launch.draft_model, launch.options.draft_revision) == ("org/draft", "v1")


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"max_model_length": 8}, "use max_model_len"),
        ({"enable_chunked_prefill": False}, "always chunks"),
        ({"block_size": 32}, "use 16"),
    ],
)
def test_other_keywords_are_refused(keywords, text):
    with pytest.raises(Denied, match=text):
        Launch.from_keywords("org/model", **keywords)


def test_the_key_comes_from_the_flag_or_the_variable_and_is_never_shown():
    env = {"VLLM_API_KEY": "from-variable"}
    assert Launch.from_argv(["m"], env).options.api_key == ("from-variable",)
    launch = Launch.from_argv(["m", "--api-key", "from-flag"], env)
    assert launch.options.api_key == ("from-flag",)
    assert "from-" not in repr(launch)


def test_it_needs_a_model_and_its_facts(tmp_path):
    with pytest.raises(Denied, match="no model is named"):
        Launch.from_argv(["--port", "80"], {})
    with pytest.raises(Denied, match="the hub did not answer"):
        Launch.from_argv(["org/model"], {}).resolve(Facts(Missing(Gap.HUB_DOWN)), H100)
    (tmp_path / "config.json").write_text(json.dumps(shapes.SMALL))
    assert Launch.from_keywords(tmp_path).facts().target.num_layers == 30


def test_the_usage_names_every_flag():
    assert all(name in usage() for name in TABLE.flags)


@pytest.mark.parametrize(
    "line",
    [
        "--download-dir /data/models",
        "--load-format auto",
        "--load-format safetensors",
        "--distributed-executor-backend mp",
        "--runner generate --convert none",
        "--task generate",
        "--async-scheduling --no-trust-remote-code --swap-space 0",
    ],
)
def test_lines_from_vllms_docs_are_honoured(line):
    admitted = ours(args=line.split())
    assert (admitted.findings, admitted.plan) == ((), ours().plan)
    options = Launch.from_argv(admitted.argv, {}).options
    assert options.download_dir == ("/data/models" if "download" in line else None)
    assert options.load_format == ("safetensors" if "safetensors" in line else "auto")


@pytest.mark.parametrize("line", ["--swap-space 16", "--trust-remote-code"])
def test_a_flag_that_changes_nothing_says_why(line):
    admitted = ours(args=line.split())
    assert line.split()[0] in found(admitted, "engine-flag-no-effect", "adjustment").message
    assert admitted.plan == ours().plan
    assert [one.rule for one in Launch.from_argv(admitted.argv, {}).resolve(FACTS, H100).findings] == [
        "engine-flag-no-effect"
    ]


def test_what_the_engine_cannot_do_is_still_refused():
    needs_code = shapes.DENSE | {"architectures": ["OwnForCausalLM"], "auto_map": {"AutoModel": "own.Model"}}
    denied(ours(needs_code, args=["--trust-remote-code"]), "engine-model")
    for line in ("--runner draft", "--distributed-executor-backend ray", "--load-format gguf", "--conf a.yaml"):
        assert not ours(args=line.split()).admitted, line


@pytest.mark.parametrize("spelling", ["--config {}", "--config={}"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_config_file_is_read_and_the_command_line_wins(tmp_path, spelling, encoding):
    path = tmp_path / "serve.yaml"
    lines = ["model: org/model", "max_model_len: 4K", "port: 1", "enable-prefix-caching: false"]
    path.write_text("\r\n".join([*lines, "compilation-config: {cudagraph_capture_sizes: [2]}"]), encoding)
    launch = Launch.from_argv([*spelling.format(path).split(), "--port", "2"], {})
    plan = launch.resolve(FACTS, H100).plan
    assert (launch.options.model, launch.options.port) == ("org/model", 2)
    assert (plan.max_model_len, plan.enable_prefix_caching, plan.graphs.capture_sizes) == (4096, False, (2,))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot be read"),
        ("max-model-length: 4", "unknown-flag"),
        ("a: &a [1]\nb: *a", "config-unread"),
        ("seed: 1\n" + "#" * 2**17, "config-unread"),
        ("- seed", "does not map"),
        ("config: other.yaml", "cannot name another"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_engine_does_not_start_without_its_config_file(tmp_path, text, cause):
    if text:
        (tmp_path / "serve.yaml").write_text(text)
    with pytest.raises(Denied, match=cause):
        Launch.from_argv(["org/model", "--config", str(tmp_path / "serve.yaml")], {})


def test_admission_leaves_a_config_file_that_it_cannot_see_to_the_pod():
    admitted = ours(on="L4-24GB", args=["--config", "/etc/serve.yaml", "--gpu-memory-utilization=0.8"])
    found(admitted, "config-unread", "unchecked")
    assert admitted.argv[:3] == ("org/model", "--config", "/etc/serve.yaml")
