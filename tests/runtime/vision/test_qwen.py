"""Qwen3-VL and Qwen3.5 beside transformers, and the encoder's graphs and caches."""

from contextlib import closing

import pytest
import torch
from safetensors.torch import load_file, save_file

from clearance_runtime.errors import StartupError
from clearance_runtime.vision import encoder, multimodal
from clearance_runtime.vision.qwen3_vl import Qwen3VLTower
from tests.runtime.checkpoints import open_engine
from tests.runtime.formats.quantise import FORMATS, edit_config, round_to_fp8
from tests.runtime.vision.tiny import (
    FAMILIES,
    answer,
    assert_sees_like_transformers,
    make_stale,
    picture,
    save_vision_model,
)

BUDGETS = [6, 12, 24]
# Mixed sizes, the largest budget's exact edge, one above it that also spans two prefill chunks, and no image at all.
GALLERIES = [[picture(1, 1), picture(2, 3), picture(3, 1)], [picture(4, 6)], [picture(5, 10)], []]


@pytest.fixture(scope="module", params=FAMILIES)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return folder, save_vision_model(folder, request.param)


@pytest.fixture(scope="module")
def qwen3_vl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen3_vl")
    return folder, save_vision_model(folder, "qwen3_vl")


def seeing(folder, graphs=True, **keywords):
    compilation = {"cudagraph_capture_sizes": [1, 4, 24]}
    if graphs:
        compilation |= {"cudagraph_mm_encoder": True, "encoder_cudagraph_token_budgets": BUDGETS}
        compilation["encoder_cudagraph_max_vision_items_per_batch"] = 3
    return open_engine(folder, compilation_config=compilation, **keywords)


def test_matches_transformers_with_the_same_bits_under_graphs_and_without(saved):
    folder, model = saved
    captured, eager = seeing(folder), seeing(folder, graphs=False)
    results = answer(captured, GALLERIES)
    assert_sees_like_transformers(model, GALLERIES, results)
    assert all(torch.equal(a[2], b[2]) for a, b in zip(results, answer(eager, GALLERIES), strict=True))
    assert +captured.stats.encoder == {"replays": 2, "eager": 1, "padding_tokens": 2}
    assert +eager.stats.encoder == {"eager": 5}


@pytest.mark.parametrize("backend", ["TORCH", "TRITON"])
def test_the_other_backends_match(qwen3_vl, backend):
    folder, model = qwen3_vl
    compilation = {"cudagraph_mode": "NONE", "cudagraph_mm_encoder": True, "encoder_cudagraph_token_budgets": [12]}
    engine = open_engine(folder, attention_backend=backend, compilation_config=compilation)
    assert_sees_like_transformers(model, GALLERIES[:1], answer(engine, GALLERIES[:1], count=2))
    assert bool(engine.stats.encoder["replays"]) == (backend == "TRITON")


@pytest.mark.parametrize("mode", ["weights", "data"])
def test_two_ranks_match(qwen3_vl, mode):
    folder, model = qwen3_vl
    with closing(seeing(folder, tensor_parallel_size=2, mm_encoder_tp_mode=mode)) as engine:
        assert_sees_like_transformers(model, GALLERIES, answer(engine, GALLERIES))
        whole = engine.ranks.worker.encoder.graphs.tower.layers[0].attention.qkv.out_features == 3 * 32
        assert whole == (mode == "data")


@pytest.mark.parametrize("form", [None, "blocks-32"])
def test_experts_load_as_they_are_published_with_their_inputs_first(tmp_path, form):
    model = save_vision_model(tmp_path, "qwen3_vl_moe", moe_intermediate_size=64)  # so the down projection is square
    tensors = load_file(tmp_path / "model.safetensors")
    for name, experts in model.state_dict().items():
        if ".experts." in name:
            stored = experts
            if form:
                rounded = [round_to_fp8(expert, FORMATS[form][2]) for expert in experts]
                stored, scales, exact = map(torch.stack, zip(*rounded, strict=True))
                experts.copy_(exact)
                tensors[f"{name}_scale_inv"] = scales.mT.contiguous()
                edit_config(tmp_path, quantization_config=FORMATS[form][0])
            assert name in tensors
            tensors[name] = stored.mT.contiguous()
    save_file(tensors, tmp_path / "model.safetensors")
    assert_sees_like_transformers(model, GALLERIES[:1], answer(seeing(tmp_path), GALLERIES[:1]))


def test_speculation_beside_images_matches(saved):
    folder, model = saved
    engine = seeing(folder, speculative_config={"method": "ngram", "num_speculative_tokens": 2, "prompt_lookup_min": 1})
    assert_sees_like_transformers(model, GALLERIES[:2], answer(engine, GALLERIES[:2], count=24))
    assert engine.stats.drafts


def test_without_deep_stack_features_it_does_not_match(qwen3_vl, monkeypatch):
    folder, model = qwen3_vl
    monkeypatch.delattr(multimodal.MultimodalDecoder, "after_layer")
    with pytest.raises(AssertionError, match="not close"):
        assert_sees_like_transformers(model, GALLERIES[:1], answer(seeing(folder), GALLERIES[:1]))


def test_without_multimodal_rope_it_does_not_match(saved, monkeypatch):
    folder, model = saved
    monkeypatch.setattr(Qwen3VLTower, "rope_axes", lambda tower, pairs: [0] * pairs)
    with pytest.raises(AssertionError, match="not close"):
        assert_sees_like_transformers(model, GALLERIES[1:2], answer(seeing(folder), GALLERIES[1:2]))


def test_a_repeated_image_is_encoded_once_and_another_of_its_size_is_not_taken_for_it(qwen3_vl):
    folder, model = qwen3_vl
    engine = seeing(folder)
    for seed, replays, cached_tokens in ((0, 1, 0), (0, 1, 16), (1, 2, 16)):
        galleries = [[picture(4, 6, seed)]]
        assert_sees_like_transformers(model, galleries, answer(engine, galleries))
        assert (engine.stats.encoder["replays"], engine.stats.prefix_cache_hits) == (replays, cached_tokens)
    assert engine.stats.encoder["cache_hits"] == 1


def test_a_full_cache_keeps_what_the_step_needs(qwen3_vl, monkeypatch):
    folder, model = qwen3_vl
    monkeypatch.setattr(encoder, "CACHE_BYTES", 1)
    engine = seeing(folder)
    assert_sees_like_transformers(model, GALLERIES, answer(engine, GALLERIES))
    assert len(engine.ranks.worker.encoder.features) == 1


@pytest.mark.parametrize("field", ["starts", "coordinates", "position_embeddings"])
def test_a_stale_encoder_buffer_stops_start_up(qwen3_vl, monkeypatch, field):
    make_stale(monkeypatch, field)
    with pytest.raises(StartupError, match="GraphMismatch: the encoder's graph"):
        seeing(qwen3_vl[0])
