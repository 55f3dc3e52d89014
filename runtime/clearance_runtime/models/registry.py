"""Architectures by the name in config.json. A module is imported only when its model is asked for."""

from collections.abc import Callable
from pkgutil import resolve_name

from clearance_runtime.errors import StartupError
from clearance_runtime.loading.builder import Builder
from clearance_runtime.loading.config import Config
from clearance_runtime.models.base import Model
from clearance_runtime.models.decoder import Decoder

MODELS = {
    "LlamaForCausalLM": "llama:llama",
    "Qwen2ForCausalLM": "llama:llama",
    "Qwen3ForCausalLM": "llama:llama",
    "Qwen3MoeForCausalLM": "qwen3_moe:qwen3_moe",
    "Qwen3VLForConditionalGeneration": "llama:llama",
    "Qwen3VLMoeForConditionalGeneration": "qwen3_moe:qwen3_moe",
    "Idefics3ForConditionalGeneration": "llama:llama",
    "SmolVLMForConditionalGeneration": "llama:llama",
    "OPTForCausalLM": "opt:Opt",
    "Llama4ForCausalLM": "llama4:llama4",
    "Llama4ForConditionalGeneration": "llama4:llama4",
    "DeepseekV3ForCausalLM": "deepseek:deepseek",
    "DeepseekV32ForCausalLM": "deepseek:deepseek",
    "Qwen3_5ForCausalLM": "qwen3_5:qwen3_5",
    "Qwen3_5ForConditionalGeneration": "qwen3_5:qwen3_5",
    "Qwen3_5MoeForCausalLM": "qwen3_5:qwen3_5",
    "Qwen3_5MoeForConditionalGeneration": "qwen3_5:qwen3_5",
}

# Multi-token prediction layers, which lie in the target's own checkpoint.
MTP_LAYERS = {
    "DeepseekV3ForCausalLM": "deepseek_mtp:deepseek_mtp",
    "DeepseekV32ForCausalLM": "deepseek_mtp:deepseek_mtp",
    "Qwen3_5ForCausalLM": "qwen3_5:qwen3_5_mtp",
    "Qwen3_5ForConditionalGeneration": "qwen3_5:qwen3_5_mtp",
    "Qwen3_5MoeForCausalLM": "qwen3_5:qwen3_5_mtp",
    "Qwen3_5MoeForConditionalGeneration": "qwen3_5:qwen3_5_mtp",
}


def _find(table: dict[str, str], config: Config, what: str) -> str:
    names = config["architectures"]
    for name in names:
        if name in table:
            return f"clearance_runtime.models.{table[name]}"
    raise StartupError("InvalidModel", f"{what} is not implemented for {', '.join(names)}")


def build_model(builder: Builder) -> Model:
    build: Callable[[Builder], Model] = resolve_name(_find(MODELS, builder.config, "generation"))
    builder.config.text.require("is_causal", True)
    return build(builder)


def build_mtp(builder: Builder, target: Decoder) -> Model:
    build: Callable[[Builder, Decoder], Model] = resolve_name(_find(MTP_LAYERS, builder.config, "MTP"))
    return build(builder, target)
