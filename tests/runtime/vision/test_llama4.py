"""Llama 4's tower and the prompts around its tiles, beside transformers."""

import re
import shutil
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from clearance_kernels.gpu.graph import CudaCapturer
from clearance_kernels.op import fallbacks
from clearance_runtime import LLM, SamplingParams
from clearance_runtime.devices.device import Device
from clearance_runtime.errors import RequestError, StartupError
from tests.kernels.gpu.stand_in import StandInDriver
from tests.runtime.checkpoints import open_engine
from tests.runtime.gpu.fake_gpu import fake_gpu
from tests.runtime.models.tiny import CHUNK
from tests.runtime.text.vocabularies import save_byte_tokenizer
from tests.runtime.vision import tiny
from tests.runtime.vision.tiny_llama4 import (
    IMAGE,
    PATCH,
    PUBLISHED_TILES,
    TILE_TOKENS,
    assert_sees_like_transformers,
    save_llama4,
    tiled,
)

# 1 + 3, 7 and no tiles. Steps of 24 tokens cut through tiles, and so do the attention's chunks.
GALLERIES = [[tiled(1, 1), tiled(2, 1)], [tiled(2, 3)], []]
SHALLOW = {"num_hidden_layers": 1, "no_rope_layers": [1], "moe_layers": []}
ONE_TOKEN = SamplingParams(temperature=0, max_tokens=1, logprobs=0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama4")
    return folder, save_llama4(folder)


def seeing(folder, mode="FULL", budgets=(9, 20, 36), **keywords):
    compilation = {"cudagraph_mode": mode} | ({} if mode == "NONE" else {"cudagraph_capture_sizes": [1, 4, 24]})
    if budgets:
        compilation |= {"cudagraph_mm_encoder": True, "encoder_cudagraph_token_budgets": list(budgets)}
    settings = {"skip_tokenizer_init": False, "max_num_batched_tokens": 24, "compilation_config": compilation}
    return open_engine(folder, **settings | keywords)


def answer(engine, galleries, count=4):
    return tiny.answer(engine, galleries, count, IMAGE)


def test_it_matches_transformers_with_the_same_bits_in_every_graph_mode(saved):
    before = fallbacks.total()
    expected = answer(seeing(saved[0], "NONE", budgets=(), max_num_batched_tokens=256), GALLERIES)
    assert_sees_like_transformers(*saved, GALLERIES, expected)
    prompt = expected[1][0]
    assert any(prompt[edge - 1] == prompt[edge] == PATCH for edge in range(CHUNK, len(prompt), CHUNK))
    for mode in ("FULL", "PIECEWISE", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE"):
        engine = seeing(saved[0], mode)
        assert all(torch.equal(a[2], b[2]) for a, b in zip(answer(engine, GALLERIES), expected, strict=True)), mode
        assert engine.verified and engine.stats.encoder["replays"] and not engine.stats.encoder["eager"]
        assert mode != "FULL" or set(engine.stats.steps) == {"full"}
    assert fallbacks.total() == before


def test_a_small_graph_replays_after_a_large_one_and_a_budget_below_a_tile_is_passed_over(saved):
    engine = seeing(saved[0], budgets=(7, 10, 63), max_num_batched_tokens=128)
    for galleries in ([[tiled(2, 3)]], [[tiled(1, 1, seed=1)]], [[tiled(1, 2, seed=2)]]):
        assert_sees_like_transformers(*saved, galleries, answer(engine, galleries, 1))
    assert +engine.stats.encoder == {"replays": 3, "padding_tokens": 1 + 4 * TILE_TOKENS}


def test_the_checkpoint_has_the_published_names(saved):
    names = set(load_file(saved[0] / "model.safetensors"))
    assert {name.partition(".")[0] for name in names} == {"language_model", "vision_model", "multi_modal_projector"}


def test_the_torch_backend_matches(saved):
    engine = seeing(saved[0], "PIECEWISE", budgets=(), attention_backend="TORCH")
    assert_sees_like_transformers(*saved, GALLERIES, answer(engine, GALLERIES))


@pytest.mark.parametrize(
    ("backend", "tower"),
    [
        ("CPU", PUBLISHED_TILES),
        ("TRITON", PUBLISHED_TILES | {"image_size": 56}),
        pytest.param("TRITON", PUBLISHED_TILES, marks=pytest.mark.exhaustive),
    ],
    ids=["c", "triton-small-tiles", "triton"],
)
def test_heads_of_88_match_under_an_encoder_graph(tmp_path, monkeypatch, backend, tower):
    if backend == "TRITON":
        monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    model, side = save_llama4(tmp_path, tower | {"num_hidden_layers": 1}, **SHALLOW), tower["image_size"]
    galleries, tokens = [[tiled(1, 1, seed, side) for seed in range(2)]], (side // 28) ** 2
    engine = seeing(tmp_path, "NONE", [2 * tokens], attention_backend=backend, max_num_batched_tokens=512)
    assert_sees_like_transformers(tmp_path, model, galleries, answer(engine, galleries, 1))
    assert +engine.stats.encoder == {"replays": 1}


@pytest.mark.parametrize("mode", ["weights", pytest.param("data", marks=pytest.mark.exhaustive)])
def test_two_ranks_match(saved, mode):
    """test_llama4_report.py has `data` too."""
    with closing(seeing(saved[0], tensor_parallel_size=2, mm_encoder_tp_mode=mode)) as engine:
        assert_sees_like_transformers(*saved, GALLERIES, answer(engine, GALLERIES))


def test_the_prefix_cache_tells_images_of_one_size_apart(saved):
    engine = seeing(saved[0])
    for seed, cached_tokens in ((0, 0), (0, 32), (1, 32)):
        galleries = [[tiled(1, 2, seed)]]
        assert_sees_like_transformers(*saved, galleries, answer(engine, galleries))
        assert engine.stats.prefix_cache_hits == cached_tokens


def test_patch_tokens_in_the_text_do_not_draw_an_images_features(saved):
    llm = LLM(saved[0], enforce_eager=True, max_num_seqs=1)
    text = "<|patch|>" * TILE_TOKENS + "<|image|>"
    prompts = [{"prompt": text, "multi_modal_data": {"image": tiled(1, 1, seed)}} for seed in range(2)]
    first, second = llm.generate(prompts, replace(ONE_TOKEN, prompt_logprobs=0), use_tqdm=False)
    start = TILE_TOKENS + 2  # after the two marks
    assert first.prompt_logprobs[: start + 1] == second.prompt_logprobs[: start + 1]
    assert first.prompt_logprobs[start + 1] != second.prompt_logprobs[start + 1]


@pytest.mark.parametrize("field", ["patch_rows", "coordinates"])
def test_a_stale_encoder_buffer_stops_start_up(saved, monkeypatch, field):
    tiny.make_stale(monkeypatch, field)
    with pytest.raises(StartupError, match="GraphMismatch: the encoder's graph"):
        seeing(saved[0], "NONE")


def test_in_bfloat16_the_tower_keeps_to_the_device(saved):
    with fake_gpu() as gpu:
        llm = LLM(saved[0], load_format="dummy", dtype="bfloat16", enforce_eager=True, max_num_seqs=2)
        gpu.waits.clear()
        llm.generate({"prompt": "<|image|>", "multi_modal_data": {"image": tiled(1, 2)}}, ONE_TOKEN, use_tqdm=False)
    assert llm.engine.stats.encoder["eager"] == 3
    assert len(gpu.waits) == 1  # for the token


def test_without_a_tokenizer_it_serves_text(saved, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(saved[0] / name, tmp_path)
    llm = LLM(tmp_path, skip_tokenizer_init=True, enforce_eager=True)
    [result] = llm.generate([5, 9], ONE_TOKEN, use_tqdm=False)
    assert result.outputs[0].token_ids == [int(saved[1](input_ids=torch.tensor([[5, 9]])).logits[0, -1].argmax())]
    with pytest.raises(RequestError, match="text only"):
        llm.generate({"prompt_token_ids": [IMAGE], "multi_modal_data": {"image": tiled(1, 1)}})


@pytest.mark.parametrize("lost", ["vision_model", "multi_modal_projector", "<|image|>"])
def test_a_stripped_checkpoint_serves_text_unless_images_are_asked_for(saved, tmp_path, caplog, lost):
    shutil.copytree(saved[0], tmp_path, dirs_exist_ok=True)
    tensors = load_file(saved[0] / "model.safetensors")
    save_file({k: v for k, v in tensors.items() if not k.startswith(lost)}, tmp_path / "model.safetensors")
    if lost == "<|image|>":
        save_byte_tokenizer(tmp_path)
    llm = LLM(tmp_path, enforce_eager=True, max_num_seqs=1)
    assert llm.engine.plan.encoder is None
    assert any("images-off" in line and lost in line for line in caplog.messages)
    [result] = llm.generate([5, 9], ONE_TOKEN, use_tqdm=False)
    assert result.outputs[0].token_ids == [int(saved[1](input_ids=torch.tensor([[5, 9]])).logits[0, -1].argmax())]
    with pytest.raises(RequestError, match="text only"):
        llm.generate({"prompt_token_ids": [IMAGE], "multi_modal_data": {"image": tiled(1, 1)}})
    with pytest.raises(StartupError, match=re.escape(lost)):
        LLM(tmp_path, enforce_eager=True, limit_mm_per_prompt={"image": 1})
