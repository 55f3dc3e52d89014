"""What our engine implements. Whatever is not listed here is denied."""

from collections.abc import Mapping

from clearance.graphs import Support
from clearance.model import LayerKind

BLOCK_SIZE = 16
MIN_CAPABILITY = (8, 0)

ARCHITECTURES = frozenset(
    {
        "LlamaForCausalLM",
        "Qwen2ForCausalLM",
        "Qwen3ForCausalLM",
        "Qwen3MoeForCausalLM",
        "OPTForCausalLM",
        "Llama4ForCausalLM",
        "Llama4ForConditionalGeneration",
        "DeepseekV3ForCausalLM",
        "DeepseekV32ForCausalLM",
        "Qwen3_5ForCausalLM",
        "Qwen3_5ForConditionalGeneration",
        "Qwen3_5MoeForCausalLM",
        "Qwen3_5MoeForConditionalGeneration",
        "Idefics3ForConditionalGeneration",
        "SmolVLMForConditionalGeneration",
        "Qwen3VLForConditionalGeneration",
        "Qwen3VLMoeForConditionalGeneration",
    }
)

# These take images, and their encoders can be captured. Any other multimodal checkpoint serves text only.
VISION_ARCHITECTURES = frozenset(
    {
        "Idefics3ForConditionalGeneration",
        "SmolVLMForConditionalGeneration",
        "Qwen3VLForConditionalGeneration",
        "Qwen3VLMoeForConditionalGeneration",
        "Qwen3_5ForConditionalGeneration",
        "Qwen3_5MoeForConditionalGeneration",
    }
)

# Of those, these cut an image into tiles of one size. The others keep it whole.
TILED_ARCHITECTURES = frozenset({"Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration"})

Options = Mapping[str, tuple[object, ...]]

# The values that a config may give these keys: in any model, by the start of its architecture, and in an encoder.
OPTIONS: Options = {"hidden_act": ("silu",), "is_causal": (True,)}
_WRAPPED: Options = {"model_type": ("llama", "qwen2", "qwen3", "qwen3_vl_text")}
FAMILY_OPTIONS: Mapping[str, Options] = {
    "OPT": {
        "hidden_act": ("relu", "gelu"),
        "activation_function": ("relu", "gelu"),
        "layer_norm_elementwise_affine": (True,),
    },
    "Deepseek": {
        "scoring_func": ("sigmoid",),
        "topk_method": ("noaux_tc",),
        "moe_layer_freq": (1,),
        "attention_bias": (False,),
        "mlp_bias": (False,),
    },
    "Qwen3_5": {"attn_output_gate": (True,), "output_gate_type": ("swish", "silu"), "mlp_only_layers": ([],)},
    "Qwen3Moe": {"use_sliding_window": (False,)},
    "Qwen3VLMoe": {"model_type": ("qwen3_vl_moe_text",), "use_sliding_window": (False,)},
    "Qwen3VLFor": _WRAPPED,
    "Idefics3": _WRAPPED,
    "SmolVLM": _WRAPPED,
}
VISION_OPTIONS: Options = {"hidden_act": ("gelu_pytorch_tanh", "gelu")}

LAYER_KINDS = (
    LayerKind.FULL,
    LayerKind.SLIDING,
    LayerKind.CHUNKED,
    LayerKind.MLA,
    LayerKind.SPARSE_MLA,
    LayerKind.GATED_DELTA,
)

# TORCH is the plain reference. It reads lengths on the host, so a recording has to break around its attention.
GRAPH_SUPPORT = {
    "CPU": dict.fromkeys(LAYER_KINDS, Support.ALWAYS),
    "TRITON": dict.fromkeys(LAYER_KINDS, Support.ALWAYS),
    "TORCH": dict.fromkeys(LAYER_KINDS, Support.NEVER),
}

ROPE_TYPES = frozenset({"default", "linear", "llama3", "yarn", "mrope"})

SPECULATIVE_METHODS = ("ngram", "draft_model", "eagle3", "mtp")
WITHOUT_EAGLE3 = frozenset({"OPTForCausalLM"})
METHOD_ALIASES = {"deepseek_mtp": "mtp", "qwen3_5_mtp": "mtp"}

# FP8 weights, with a scale for each channel or each block. The keys are `quant_method`s.
QUANTIZATION = ("fp8", "fbgemm_fp8", "compressed-tensors")
