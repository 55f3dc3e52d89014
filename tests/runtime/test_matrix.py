"""Architecture by backend by graph mode by speculation: what `resolve` admits matches transformers, and what it
denies `clearance serve` refuses with the same finding."""

import json
from dataclasses import replace
from functools import cache, partial
from itertools import product

import pytest

from clearance.engines.native import support
from clearance.facts.hardware import cpu
from clearance.facts.model import Facts, ModelFacts
from clearance.graphs import GraphMode
from clearance.resolve import resolve
from clearance.resource import parse, workload_of
from clearance_runtime import cli
from clearance_runtime.engine.engine import Engine
from tests.kernels.gpu.interpreter import rewire_language_once
from tests.runtime.checkpoints import VOCAB, assert_matches, generate, random_prompts, save_tiny
from tests.runtime.models.tiny import TINY
from tests.runtime.models.windowed import WINDOWED
from tests.runtime.speculation.heads import Head

SAVERS = TINY | {
    "llama": save_tiny,
    "qwen2-sliding": partial(
        save_tiny, model_type="qwen2", use_sliding_window=True, sliding_window=9, max_window_layers=1
    ),
    "qwen3": partial(save_tiny, model_type="qwen3", head_dim=16),
    "opt": partial(save_tiny, model_type="opt", ffn_dim=88, word_embed_proj_dim=64, num_key_value_heads=None),
}
SAVERS |= WINDOWED
METHODS = (None, *support.SPECULATIVE_METHODS)
# They repeat, so that ngram has drafts. The first is chunked, and passes every window, chunk and top-k.
PROMPTS = [prompt * 2 for prompt in random_prompts(10, 2)]

rewire_language_once()


def cells():
    """Triton's interpreter takes seconds a step, so `make test` takes one of its cells for each architecture.

    The windowed families have no kind of layer of their own, so of them it takes that cell on the C backend alone.
    """
    modes = [mode.value for mode in GraphMode]
    for row, name in enumerate(SAVERS):
        sampled = ("FULL", "FULL_AND_PIECEWISE")[row % 2], "mtp" if "deepseek" in name else METHODS[row % 4]
        for backend, mode, method in product(support.GRAPH_SUPPORT, modes, METHODS):
            is_sampled = (mode, method) == sampled
            always = is_sampled and backend == "CPU" if name in WINDOWED else is_sampled or backend != "TRITON"
            yield pytest.param(name, backend, mode, method, marks=[] if always else [pytest.mark.exhaustive])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(name):
        folder = tmp_path_factory.mktemp(name)
        if name == "eagle3":
            return Head(64, VOCAB, [0, 1], words=range(0, VOCAB, 2)).save(folder), None
        model = save_tiny(folder, seed=3, num_hidden_layers=1) if name == "draft_model" else SAVERS[name](folder)
        return folder, model

    return save


def facts_of(folder):
    return ModelFacts(json.loads((folder / "config.json").read_text()), str(folder))


def admit(folder, backend, mode, method, draft, waive=()):
    spec = {
        "model": {"source": str(folder)},
        "engine": {"name": "clearance", "args": ["--skip-tokenizer-init"]},
        "hardware": {"accelerator": "cpu-x86_64"},
        "admission": {"waive": list(waive)},
        "attentionBackend": backend,
        "maxNumSeqs": 2,
        "maxNumBatchedTokens": 18,
        "compilation": {"cudagraphMode": mode, "captureSizes": [6]},
    }
    if method:
        spec["speculative"] = {"method": method, "numTokens": 2} | ({"model": str(draft)} if draft else {})
    resource = {
        "apiVersion": "serving.clearance.dev/v1alpha1",
        "kind": "InferenceService",
        "metadata": {"name": "cell"},
    }
    workload = workload_of(parse(resource | {"spec": spec})[0])
    facts = Facts(facts_of(folder), draft and facts_of(draft))
    return resolve(workload, facts, replace(cpu("x86_64"), triton_interpret=True))


@pytest.mark.parametrize(("name", "backend", "mode", "method"), list(cells()))
def test_cell(saved, tmp_path, monkeypatch, name, backend, mode, method):
    folder, model = saved(name)
    cell = folder, backend, mode, method, saved(method)[0] if method in ("eagle3", "draft_model") else None
    resolution = admit(*cell)
    if not resolution.admitted:
        errors = [finding for finding in resolution.findings if finding.severity == "error"]
        argv = admit(*cell, waive={finding.rule for finding in errors}).argv  # a denial has no command line
        monkeypatch.setenv("CLEARANCE_TERMINATION_LOG", str(tmp_path / "last-words"))
        monkeypatch.setattr(cli.signal, "signal", lambda *_: None)  # this process is pytest's
        assert cli.main([*argv, "--host", "127.0.0.1", "--port", "0"]) == 1
        refusal = (tmp_path / "last-words").read_text()
        assert errors and all(finding.message in refusal and finding.rule in refusal for finding in errors)
        return
    engine = Engine.from_args(resolution.argv)
    observed, admitted = engine.plan.to_json(), resolution.plan.to_json()
    assert (observed["graphs"], observed["drafter"]) == (admitted["graphs"], admitted["drafter"])
    assert_matches(model, PROMPTS, generate(engine, PROMPTS, 3 if backend == "TRITON" else 14))
    replayed = {"NONE": set(), "PIECEWISE": {"piecewise"}}.get(engine.plan.graphs.mode, {"full"})
    assert replayed <= set(engine.stats.steps)
    assert engine.stats.drafts or method in (None, "ngram")


def test_the_matrix_has_every_layer_kind(saved):
    kinds = {kind for name in SAVERS for kind in facts_of(saved(name)[0]).layer_kinds}
    assert all(kinds == set(levels) for levels in support.GRAPH_SUPPORT.values())
