"""What our engine admits and refuses, apart from graph sizes and memory."""

import pytest

from clearance.graphs import GraphMode
from tests.plan import shapes
from tests.plan.resolving import denied, found, ours

GRAPHS_ON = {"encoder": {"cudagraph": True}}


def speculative(method, model=None, tokens=2, **more):
    return {"speculative": {"method": method, "numTokens": tokens, "model": model, **more}}


@pytest.mark.parametrize(
    ("config", "fields", "rule"),
    [
        (shapes.SLIDING | {"architectures": ["Gemma2ForCausalLM"], "model_type": "gemma2"}, {}, "engine-model"),
        (shapes.DENSE | {"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, {}, "engine-model"),
        (shapes.DENSE | {"quantization_config": {"quant_method": "awq", "bits": 3}}, {}, "engine-quantization"),
        (shapes.DENSE | {"quantization_config": {"quant_method": "fp8"}}, {}, "engine-quantization"),
        (shapes.DENSE, {"kvCacheDtype": "fp8_e5m2"}, "engine-kv-dtype"),
        (shapes.SMALL, {"on": "T4-16GB"}, "engine-hardware"),
        (shapes.SMALL, {"on": "MI300X"}, "engine-hardware"),
        (shapes.DENSE, {"attentionBackend": "FLASH_ATTN"}, "engine-backend"),
        (shapes.DENSE, {"attentionBackend": "CPU"}, "engine-backend"),
        (shapes.DENSE, {"parallelism": {"pipeline": 2}}, "engine-parallelism"),
        (shapes.MOE, {"parallelism": {"expert": True}}, "engine-parallelism"),
        (shapes.DENSE, {"maxNumSeqs": 64, "maxNumBatchedTokens": 32}, "engine-token-budget"),
        (shapes.DENSE, {"maxNumBatchedTokens": "0k"}, "engine-token-budget"),
        (shapes.DENSE, {"args": ["--enable-sleep-mode"]}, "unknown-flag"),
        (shapes.DENSE, {"args": ["-cc", '{"mode": 3}']}, "unknown-key"),
        (shapes.DENSE, {"args": ["-cc", '{"cudagraph_mode": "NONE"}', "-cc.cudagraph_mm_encoder=0"]}, "flag-replaced"),
        (shapes.DENSE, {"args": ["--enable-auto-tool-choice"]}, "invalid-value"),
        (shapes.DENSE, {"args": ["--hf-overrides", "[1]"]}, "invalid-value"),
        (shapes.DENSE, {"engine": {"version": "0.19.0"}}, "engine-setting-unused"),
        (shapes.DENSE, {"model": {"source": "s3://bucket/model"}}, "engine-setting-unused"),
        (shapes.DENSE, speculative("medusa"), "engine-speculation"),
        (shapes.DENSE, speculative("ngram", tokens=None), "engine-speculation"),
        (shapes.DENSE, speculative("mtp"), "engine-speculation"),
        (shapes.DENSE, speculative("draft_model"), "engine-speculation"),
        (shapes.OPT, speculative("eagle3", "org/draft"), "engine-speculation"),
        (shapes.DENSE, {"draft": shapes.DRAFT, **speculative("eagle3", "org/draft")}, "engine-draft-model"),
        (shapes.SMALL, {"draft": shapes.EAGLE3, **speculative("eagle3", "org/draft")}, "engine-draft-model"),
        (shapes.HYBRID, {"draft": shapes.HYBRID, **speculative("draft_model", "org/draft")}, "engine-draft-model"),
        (shapes.VISION, {"parallelism": {"tensor": 32}}, "heads-not-divisible"),
        (shapes.DENSE, {"args": ["--mm-processor-kwargs.max_pixels", "4096"]}, "engine-encoder"),
        (shapes.TILED_VISION, {"args": ["--mm-processor-kwargs.max_pixels", "4096"]}, "engine-encoder"),
        (shapes.TILED_VISION, {"args": ["--mm-processor-kwargs.size.shortest_edge", "512"]}, "engine-encoder"),
        (shapes.VISION, {"args": ["--mm-processor-kwargs.do_image_splitting", "false"]}, "engine-encoder"),
        (shapes.VISION, {"args": ["--mm-processor-kwargs", '{"size": 448}']}, "engine-encoder"),
        (shapes.VISION, {"args": ["--mm-processor-kwargs", '{"size": {"longest_edge": 0}}']}, "engine-encoder"),
        (shapes.DENSE, {"compilation": GRAPHS_ON}, "engine-encoder"),
        (shapes.VISION, {"compilation": {"encoder": {"tokenBudgets": [8], "maxItemsPerBatch": 9}}}, "engine-encoder"),
        (shapes.VISION, {"args": ["-cc.encoder_cudagraph_token_budgets", "[0]"]}, "engine-encoder"),
        (shapes.VISION, {"args": ["--limit-mm-per-prompt.video", "1"]}, "engine-encoder"),
    ],
)
def test_what_it_does_not_implement_is_denied(config, fields, rule):
    assert denied(ours(config, **fields), rule).fix


@pytest.mark.parametrize(
    ("on", "stored", "dtype", "kv_dtype"),
    [
        ("cpu-aarch64", "float16", "float16", "float32"),
        ("cpu-x86_64", "float32", "float32", "float32"),
        ("L4-24GB", "float32", "bfloat16", "bfloat16"),
    ],
)
def test_dtypes_follow_the_platform(on, stored, dtype, kv_dtype):
    plan = ours(shapes.SMALL | {"torch_dtype": stored}, on=on).plan
    assert (plan.dtype, plan.kv_cache_dtype) == (dtype, kv_dtype)


def test_default_limits_make_room_for_each_other():
    assert ours(maxNumBatchedTokens=30, **speculative("ngram")).plan.max_num_seqs == 10
    assert ours(on="L40S", maxNumSeqs=1000, **speculative("ngram")).plan.max_num_batched_tokens == 3000


@pytest.mark.parametrize(
    ("depth", "head", "rule"),
    [
        (40, {"eagle_aux_hidden_state_layer_ids": [2, 32, 61]}, "engine-draft-model"),  # Qwen3-32B's, on Qwen3-14B
        (40, {"eagle_aux_hidden_state_layer_ids": ["2", None]}, "engine-draft-model"),
        (5, {}, "engine-draft-model"),
        (40, {"transformer_layer_config": shapes.DENSE | {"hidden_act": "gelu"}}, "engine-model"),
        (40, {"transformer_layer_config": shapes.DENSE | {"rope_scaling": {"rope_type": "dynamic"}}}, "engine-model"),
    ],
)
def test_an_eagle3_head_that_would_fail_after_the_weights_have_loaded_is_denied(depth, head, rule):
    target = shapes.DENSE | {"num_hidden_layers": depth}
    denied(ours(target, draft=shapes.EAGLE3 | head, **speculative("eagle3", "org/draft")), rule)


def test_the_drafter_has_graphs_of_its_own():
    sizes = {"compilation": {"captureSizes": [6, 12]}}
    captured = ours(draft=shapes.EAGLE3, **speculative(None, "org/draft"), **sizes).plan.drafter
    assert (captured.method, captured.graphs.capture_sizes) == ("eagle3", (2, 4, 6, 12))
    eager = ours(shapes.HYBRID, **speculative("deepseek_mtp", enforceEager=True), **sizes).plan
    assert (eager.drafter.method, eager.drafter.graphs.capture_sizes) == ("mtp", ())
    assert (eager.drafter.graphs.mode, eager.graphs.mode) == (GraphMode.NONE, GraphMode.FULL_AND_PIECEWISE)


def test_a_draft_with_a_shorter_context_lowers_only_an_unset_one():
    fields = {"draft": shapes.DRAFT | {"max_position_embeddings": 2048}, **speculative("draft_model", "org/draft")}
    assert found(ours(**fields), "context-lowered").fix == "set maxModelLen: 2048"
    denied(ours(**fields, maxModelLen=4096), "engine-draft-model")


def test_the_ngram_window_bends_to_the_end_that_is_given():
    drafter = ours(args=["-sc.prompt_lookup_max=1"], **speculative("ngram")).plan.drafter
    assert (drafter.prompt_lookup_min, drafter.prompt_lookup_max) == (1, 1)
    backwards = ["-sc.prompt_lookup_max=2", "-sc.prompt_lookup_min=3"]
    denied(ours(args=backwards, **speculative("ngram")), "engine-speculation")


def test_encoder_budgets_are_inferred_or_taken():
    assert ours(shapes.VISION, on="L40S", compilation=GRAPHS_ON).plan.encoder.token_budgets[:3] == (64, 128, 256)
    given = {"encoder": {"cudagraph": True, "tokenBudgets": [256, 64]}}
    encoder = ours(shapes.TILED_VISION, on="cpu-x86_64", compilation=given).plan.encoder
    assert (encoder.cudagraph, encoder.token_budgets, encoder.max_items_per_batch) == (True, (64, 256), 4)


def test_encoder_graphs_that_cannot_run_are_reported():
    resolution = ours(shapes.VISION, enforceEager=True, compilation=GRAPHS_ON)
    found(resolution, "encoder-graphs-off", "adjustment")
    assert (resolution.plan.encoder.cudagraph, resolution.plan.encoder.token_budgets) == (False, ())


def test_a_hybrid_model_has_no_prefix_caching():
    resolution = ours(shapes.HYBRID, args=["--enable-prefix-caching"])
    found(resolution, "prefix-caching-off", "adjustment")
    assert resolution.plan.enable_prefix_caching is False


def test_one_of_vllms_variables_is_not_ignored_in_silence():
    resolution = ours(pod={"env": [{"name": "VLLM_ATTENTION_BACKEND", "value": "FLASHINFER"}]})
    assert "VLLM_ATTENTION_BACKEND" in found(resolution, "engine-variable-unused").message


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (shapes.DENSE | {"hidden_act": "gelu"}, "hidden_act"),
        (shapes.DENSE | {"is_causal": False}, "is_causal"),
        (shapes.OPT | {"layer_norm_elementwise_affine": False}, "layer_norm_elementwise_affine"),
        (shapes.MOE | {"use_sliding_window": True}, "use_sliding_window"),
        (shapes.SPARSE | {"scoring_func": "softmax"}, "scoring_func"),
        (shapes.HYBRID | {"mlp_only_layers": [0]}, "mlp_only_layers"),
        (shapes.TILED_VISION | {"text_config": shapes.SMALL | {"model_type": "mistral"}}, "model_type"),
        (shapes.VISION | {"vision_config": {"hidden_act": "quick_gelu"}}, "hidden_act"),
    ],
)
def test_an_option_that_the_models_code_refuses_is_denied(config, key):
    assert key in denied(ours(config), "engine-model").message


def test_a_limit_may_be_lifted_but_may_not_refuse_every_request():
    assert ours(args=["--max-logprobs", "-1"]).admitted
    denied(ours(args=["--max-num-queued-reqs", "0"]), "invalid-value")
