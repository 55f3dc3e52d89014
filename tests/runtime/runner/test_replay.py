"""Graphs give eager execution's logits, and start-up catches the faults that would break that."""

import random
from dataclasses import replace

import pytest
import torch

from clearance.graphs import GraphMode
from clearance.plan import EngineGraphs
from clearance_kernels.graph import CaptureError
from clearance_runtime.errors import StartupError
from clearance_runtime.graphs.dispatch import graph_keys
from clearance_runtime.graphs.probes import probe
from clearance_runtime.layers import attention
from clearance_runtime.layers.mlp import GatedMLP
from clearance_runtime.runner.inputs import InputBuffers, shape_of
from clearance_runtime.step import Step
from tests.runtime.checkpoints import generate, open_engine, random_prompts, save_tiny
from tests.runtime.engine.plans import make_plan

PROMPTS = random_prompts(5, 70, 17, 1, 33)
STEP_MODES = {
    "PIECEWISE": {"piecewise", "eager"},
    "FULL": {"full", "eager"},
    "FULL_DECODE_ONLY": {"full", "eager"},
    "FULL_AND_PIECEWISE": {"full", "piecewise", "eager"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windowed")
    save_tiny(folder, "qwen2", use_sliding_window=True, sliding_window=100, max_window_layers=1)
    return folder


@pytest.fixture(scope="module")
def alone(folder):
    engine = open_engine(folder, "NONE", max_num_batched_tokens=128)
    assert engine.verified is None
    return [generate(engine, [prompt], 40)[0][1] for prompt in PROMPTS]


@pytest.mark.parametrize("mode", STEP_MODES)
def test_logits_are_the_same_to_the_bit_in_any_mode_batch_and_chunking(folder, alone, mode):
    engine = open_engine(folder, mode)
    results = generate(engine, PROMPTS, 40, stagger=1)
    assert engine.verified
    assert set(engine.stats.steps) == STEP_MODES[mode]
    assert all(torch.equal(logits, expected) for (_, logits), expected in zip(results, alone, strict=True))


def test_preemption_and_prefix_caching_change_no_bit(folder, alone):
    engine = open_engine(folder, max_model_len=112, num_gpu_blocks_override=8)
    results = generate(engine, [prompt for prompt in PROMPTS for _ in range(2)], 40, stagger=2)
    assert engine.stats.preemptions and engine.stats.prefix_cache_hits
    assert all(torch.equal(logits, alone[index // 2]) for index, (_, logits) in enumerate(results))
    assert engine.kv_usage == 0


@pytest.mark.parametrize("mode", STEP_MODES)
@pytest.mark.parametrize("field", ["seq_lens", "slots", "block_tables", "query_starts"])
def test_a_stale_metadata_buffer_stops_start_up(folder, monkeypatch, mode, field):
    views = InputBuffers.batch

    def rebuilt(self, shape):
        batch = views(self, shape)
        stale = {field: getattr(batch.attention, field).clone()}
        if field == "seq_lens":  # a backend may work from positions instead
            stale["positions"] = batch.positions.clone()
        return replace(batch, attention=replace(batch.attention, **stale))

    monkeypatch.setattr(InputBuffers, "batch", rebuilt)
    with pytest.raises(StartupError, match=r"GraphMismatch: the model's .* graph of"):
        open_engine(folder, mode)


def test_a_window_decided_on_the_host_stops_start_up(folder, monkeypatch):
    """Right eagerly, and right under replay for short prompts: the fault that only long ones would have shown."""
    write, attend, longest = InputBuffers.write, attention.paged_attention, [0]

    def noting(self, step, shape):
        longest[0] = max(map(sum, zip(step.starts, step.lengths, strict=True)), default=0)
        write(self, step, shape)

    def shortcut(q, cache, metadata, scale, window, *rest):
        return attend(q, cache, metadata, scale, window if longest[0] > window else 0, *rest)

    monkeypatch.setattr(InputBuffers, "write", noting)
    monkeypatch.setattr(attention, "paged_attention", shortcut)
    with pytest.raises(StartupError, match="GraphMismatch"):
        open_engine(folder, "FULL")


def test_the_recorder_refuses_a_stray_torch_operation(folder, monkeypatch):
    mlp = GatedMLP.__call__
    monkeypatch.setattr(GatedMLP, "__call__", lambda self, x: mlp(self, x) * 2)
    with pytest.raises(CaptureError, match="mul"):
        open_engine(folder, "FULL")


@pytest.mark.parametrize("blocks", [6, 7, 12, 500])
@pytest.mark.parametrize("boundaries", [(), (24,), (8, 4096)])
def test_probes_fit_their_graph_and_the_smallest_cache(blocks, boundaries):
    plan = make_plan(blocks, slots=2)
    keys = graph_keys(EngineGraphs(GraphMode.FULL_AND_PIECEWISE, (1, 2, 4, 24, 200)), [1], plan.max_num_seqs)
    for seed, key in enumerate(keys):
        spans = probe(random.Random(seed), key, plan, boundaries, 10)
        assert key.shape.holds(shape_of(Step.of(spans)))
        assert min(max(boundaries, default=0) + 1, plan.max_model_len) <= spans[0].end
        assert all(span.end <= plan.max_model_len for span in spans)
        written = [block for span in spans for block in span.blocks[span.start // 16 :]]
        used = [block for span in spans for block in span.blocks]
        assert all(used.count(block) == 1 for block in written)
        assert all(1 <= block <= blocks for block in used)
