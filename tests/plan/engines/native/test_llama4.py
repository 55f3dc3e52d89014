"""Llama 4's images at admission, and the command line of vllm#25960."""

import shlex

import pytest

from clearance.values import MIB
from tests.plan import shapes
from tests.plan.resolving import denied, found, ours, rules

REPORTED = shlex.split(
    "--max-model-len 512K --max-num-batched-tokens 16K --max-num-seqs 16 --enable-auto-tool-choice "
    """--tool-call-parser pythonic --mm-encoder-tp-mode data --limit-mm-per-prompt '{"image":5}'"""
)
ASKING = ("--limit-mm-per-prompt", '{"image": 5}')
EIGHT = {"tensor": 8}  # its --tensor-parallel-size
TOWER = {
    "hidden_size": 1408,
    "intermediate_size": 5632,
    "num_hidden_layers": 34,
    "num_attention_heads": 16,
    "image_size": 336,
    "patch_size": 14,
    "pixel_shuffle_ratio": 0.5,
    "projector_input_dim": 4096,
    "projector_output_dim": 4096,
}
TOWER_BYTES = 2 * 871_932_416  # transformers' count of the tower's and the projector's parameters
CHANNELS = {"targets": ["Linear"], "weights": {"type": "float", "num_bits": 8, "strategy": "channel"}}
FP8 = {"quant_method": "compressed-tensors", "format": "float-quantized", "config_groups": {"group_0": CHANNELS}}
SCOUT = shapes.with_vision("Llama4ForConditionalGeneration", "llama4", shapes.CHUNKED, TOWER)
LONG = SCOUT | {"text_config": shapes.CHUNKED | {"max_position_embeddings": 10 * 2**20}}
MAVERICK = SCOUT | {
    "text_config": shapes.CHUNKED
    | {"num_local_experts": 128, "interleave_moe_layer_step": 2, "intermediate_size_mlp": 16384, "use_qk_norm": False},
    "quantization_config": FP8,
}


def scout(*args, tower=(), **fields):
    config = SCOUT | {"vision_config": TOWER | dict(tower)}
    return ours(config, args=args, parallelism=EIGHT, maxModelLen=8192, **fields)


@pytest.mark.parametrize("config", [SCOUT, MAVERICK], ids=["scout", "maverick-fp8"])
@pytest.mark.parametrize("mode", [None, "FULL", "FULL_AND_PIECEWISE"])
def test_the_reported_command_line_is_admitted_with_nothing_to_say(config, mode):
    resolution = ours(config, args=REPORTED, parallelism=EIGHT, compilation={"cudagraphMode": mode})
    plan = resolution.plan
    assert not resolution.findings
    assert (plan.graphs.mode, plan.max_model_len) == (mode or "FULL_AND_PIECEWISE", 2**19)
    assert (plan.encoder.tp_mode, plan.encoder.limit_per_prompt) == ("data", {"image": 5})


def test_budgets_double_from_one_tile():
    encoder = scout("--max-num-batched-tokens", "1152", compilation={"encoder": {"cudagraph": True}}).plan.encoder
    assert (encoder.token_budgets, encoder.max_items_per_batch) == ((144, 288, 576, 1152), 8)


@pytest.mark.parametrize("args", [(), ("--quantization", "int8")])
def test_every_rank_holds_the_whole_tower_in_data_mode(args):
    shared, whole = (scout(*args, "--mm-encoder-tp-mode", mode).plan.memory for mode in ("weights", "data"))
    assert whole.weights_bytes - shared.weights_bytes == pytest.approx(TOWER_BYTES * 7 / 8, abs=6 * MIB)


@pytest.mark.parametrize(
    ("tower", "words"),
    [
        ({"pixel_shuffle_ratio": 0}, "pixel_shuffle_ratio"),
        ({"pixel_shuffle_ratio": 0.2}, "24 by 24"),
        ({"pixel_shuffle_ratio": 0.4}, "pixel_shuffle_ratio"),
        ({"pixel_shuffle_ratio": float("nan")}, "pixel_shuffle_ratio"),
        ({"patch_size": 0}, "patch_size"),
        ({"image_size": [336, 336]}, "image_size"),
        ({"image_size": 340}, "whole number of patches"),
        ({"num_attention_heads": 64}, "multiple of 4"),
        ({"hidden_act": "relu"}, "hidden_act"),
        ({"multi_modal_projector_bias": True}, "multi_modal_projector_bias"),
    ],
)
def test_a_tower_that_cannot_be_built_is_denied_unless_it_is_left_out(tower, words):
    assert words in denied(scout(*ASKING, tower=tower), "engine-model").message
    unasked = scout(tower=tower)
    assert unasked.plan.encoder is None and words in found(unasked, "images-off", "warning").message
    assert scout("--language-model-only", tower=tower).plan


def test_the_processor_takes_its_own_options_only():
    assert not scout("--mm-processor-kwargs", '{"max_patches": 4, "resize_to_max_canvas": true}').findings
    assert "does not take size" in denied(scout("--mm-processor-kwargs", '{"size": 4}'), "engine-encoder").message
    denied(ours(shapes.VISION, args=["--mm-processor-kwargs", '{"max_patches": 4}']), "engine-encoder")
    for count in (0, 257):
        assert scout("--mm-processor-kwargs", f'{{"max_patches": {count}}}').verdict == "deny"


def test_without_a_tokenizer_it_serves_text_and_says_so():
    resolution = scout("--skip-tokenizer-init")
    assert resolution.plan.encoder is None and found(resolution, "images-off", "warning")
    assert "images-off" not in rules(scout("--skip-tokenizer-init", "--language-model-only"))
    assert scout("--skip-tokenizer-init", admission={"strict": True}).verdict == "admit"
    asking = scout("--skip-tokenizer-init", *ASKING)
    assert "without a tokenizer" in denied(asking, "engine-encoder").message


@pytest.mark.parametrize("args", [("--quantization", "int8"), ("--mm-encoder-tp-mode", "data")])
def test_a_tower_that_nobody_asked_for_costs_no_context(args):
    def resolved(*more, **fields):
        return ours(LONG, args=(*args, *more), parallelism=EIGHT, **fields)

    longest = resolved("--language-model-only").plan.max_model_len
    assert resolved(*ASKING).plan.max_model_len < longest
    for fields in ({}, {"maxModelLen": longest}, {"maxModelLen": longest, "admission": {"strict": True}}):
        unasked = resolved(**fields)
        assert (unasked.plan.encoder, unasked.plan.max_model_len) == (None, longest)
        assert found(unasked, "images-off", "warning")
    assert resolved(maxModelLen=longest // 2).plan.encoder


def test_a_measurement_never_changes_whether_the_tower_is_loaded():
    assert ours(SCOUT, parallelism=EIGHT, maxModelLen=8192, cache_bytes=256 * MIB).plan.encoder
    assert ours(LONG, parallelism=EIGHT, cache_bytes=2**40).plan.encoder is None
