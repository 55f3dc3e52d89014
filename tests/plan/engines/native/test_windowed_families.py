"""Admitting Mistral, Mixtral, Gemma 3 and Phi-3. The configs have the figures of the published ones."""

import pytest

from clearance.engines.native.matrices import matrices
from clearance.facts.model import ModelFacts
from tests.plan import shapes
from tests.plan.resolving import denied, found, ours, rules

MISTRAL = shapes.dense("MistralForCausalLM", "mistral", 40, 5120, 32, 8, 32768, 131072, 131072, head_dim=128)
MIXTRAL = shapes.dense("MixtralForCausalLM", "mixtral", 2, 4096, 32, 8, 14336, 32000, 32768)
LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 48, "long_factor": [2] * 48}
PHI = shapes.dense("Phi3ForCausalLM", "phi3", 32, 3072, 24, 8, 8192, 200064, 131072, tie_word_embeddings=True)
PHI |= {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 4096, "rope_scaling": LONG_ROPE}
GEMMA = shapes.SLIDING
GEMMA_4B_TEXT = {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
GEMMA_4B = shapes.with_vision("Gemma3ForConditionalGeneration", "gemma3", GEMMA_4B_TEXT, {"hidden_size": 1152})
LONG = "longrope-long-factors"


def with_rope(**changes):
    return PHI | {"rope_scaling": LONG_ROPE | changes}


@pytest.mark.parametrize("config", [MISTRAL, MIXTRAL, PHI, GEMMA, GEMMA_4B, MISTRAL | {"sliding_window": 0}])
def test_they_are_admitted(config):
    assert ours(config, maxModelLen=4096).admitted


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (MISTRAL | {"attention_bias": True}, "attention_bias"),
        (MISTRAL | {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        (MISTRAL | {"llama_4_scaling": {"beta": 0.1}}, "llama_4_scaling"),
        (MISTRAL | {"model_type": "mistral4"}, "model_type 'mistral4'"),
        (MISTRAL | {"layer_types": ["chunked_attention"] * 40}, "chunked_attention layers"),
        (MISTRAL | {"rope_parameters": {"full_attention": {"rope_theta": 5}}}, "each kind of layer"),
        (MISTRAL | {"rope_scaling": LONG_ROPE}, "longrope RoPE"),
        (GEMMA | {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        (GEMMA | {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        (GEMMA | {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        (GEMMA | {"hidden_activation": "gelu"}, "hidden_activation"),
        (GEMMA | {"rope_parameters": {"sliding_attention": {"rope_type": "dynamic"}}}, "dynamic RoPE"),
        (PHI | {"lm_head_bias": True}, "lm_head_bias"),
        (with_rope(long_mscale=1.2), "long_mscale"),
    ],
)
def test_an_option_that_is_not_implemented_is_denied(config, named):
    finding = denied(ours(config), "engine-model")
    assert named in finding.message and "vLLM" in finding.fix


@pytest.mark.parametrize(
    ("config", "named"),
    [
        *((MISTRAL | {"sliding_window": window}, "sliding_window") for window in (-1, 1.5, True, 2**31, [1], "4096")),
        (MISTRAL | {"model_type": "ministral3"}, "has no llama_4_scaling_beta"),
        (MIXTRAL | {"num_experts_per_tok": 9}, "there are 8 experts"),
        (GEMMA | {"sliding_window": None}, "has no sliding_window"),
        (GEMMA | {"sliding_window_pattern": 0}, "sliding_window_pattern"),
        (GEMMA | {"query_pre_attn_scalar": 0}, "above 0"),
        (GEMMA | {"rope_parameters": {"rope_type": "linear", "factor": 8}}, "objects named full_attention"),
        (PHI | {"partial_rotary_factor": 1.0}, "short_factor must hold 64 numbers"),
        (PHI | {"partial_rotary_factor": 1.5}, "whole pairs"),
        *((with_rope(attention_factor=factor), "finite number") for factor in (0, float("nan"), 10**400)),
        (with_rope(long_factor=[0] * 48), "long_factor must hold"),
        (with_rope(original_max_position_embeddings=8192), "4096, and 8192"),
    ],
)
def test_a_config_that_cannot_be_right_is_denied(config, named):
    finding = denied(ours(config), "engine-model")
    assert named in finding.message and finding.fix == "repair config.json"


def test_longropes_long_factors_are_used_only_on_request_and_with_a_warning():
    assert ours(PHI).plan.max_model_len == 4096
    assert LONG not in rules(ours(PHI)) | rules(ours(PHI, maxModelLen=4096)) | rules(ours(MISTRAL))
    assert "4096" in found(ours(PHI, maxModelLen=4097), LONG, "warning").fix


@pytest.mark.parametrize("config", [GEMMA, GEMMA_4B])
def test_gemma_never_runs_in_float16(config):
    denied(ours(config, dtype="float16"), "float16-unstable")
    assert ours(config | {"torch_dtype": "float16"}).plan.dtype == "bfloat16"


def test_gemma_takes_no_images():
    assert (
        "takes no images" in denied(ours(GEMMA_4B, args=["--limit-mm-per-prompt.image", "1"]), "engine-encoder").message
    )


def test_phi_4_minis_matrices_and_norms_are_its_published_parameters():
    assert sum(each.rows * each.columns for each in matrices(ModelFacts(PHI))) + 65 * 3072 == 3_836_021_760


@pytest.mark.parametrize(("config", "spared"), [(PHI, "qkv_proj"), (PHI, "gate_up_proj"), (MIXTRAL, "w2")])
def test_a_module_that_is_spared_under_its_published_name_is_counted_in_16_bits(config, spared):
    def weights(*names):
        awq = {"quant_method": "awq", "modules_to_not_convert": list(names)}
        return ours(config | {"quantization_config": awq}).plan.memory.weights_bytes

    assert weights(spared) > 1.2 * weights()
