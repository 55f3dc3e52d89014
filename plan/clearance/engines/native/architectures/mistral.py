"""Mistral and Ministral, which are Llama with sliding windows, and Mixtral, which has experts."""

from clearance.engines.native.architecture import Architecture
from clearance.engines.native.architectures.common import check_family, check_one_rope, positive_number, whole_number
from clearance.engines.native.config import Config, ConfigError, Unsupported
from clearance.engines.native.rope import rope_parameters


def query_scaling(config: Config) -> tuple[int, float] | None:
    """The period and the strength with which Ministral 3's queries grow."""
    rope = rope_parameters(config)
    if not rope.get("llama_4_scaling_beta"):
        return None
    return whole_number(rope, "original_max_position_embeddings", 1), positive_number(rope, "llama_4_scaling_beta")


def expert_count(config: Config) -> int:
    return whole_number(config, "num_local_experts" if config.get("num_experts") is None else "num_experts", 1)


def _check(config: Config, *model_types: str) -> None:
    check_family(config, *model_types)
    config.only("hidden_act", "silu")
    config.only("attention_bias", False)
    config.only("mlp_bias", False)
    if config.values.get("llama_4_scaling"):
        raise Unsupported("llama_4_scaling, other than as llama_4_scaling_beta in rope_parameters")
    check_one_rope(config)
    query_scaling(config)


def check_mistral(config: Config) -> None:
    _check(config, "mistral", "ministral", "ministral3")
    if config["model_type"] == "ministral3":
        rope_parameters(config).needs("llama_4_scaling_beta")


def check_mixtral(config: Config) -> None:
    _check(config, "mixtral")
    if (chosen := whole_number(config, "num_experts_per_tok", 1)) > (count := expert_count(config)):
        raise ConfigError(f"config.json sets num_experts_per_tok to {chosen}, but there are {count} experts")


MISTRAL = Architecture(
    title="Mistral 7B, Nemo, Small and Large 2, Ministral",
    names=("MistralForCausalLM", "MinistralForCausalLM", "Ministral3ForCausalLM", "Mistral3ForConditionalGeneration"),
    model="models.mistral:mistral",
    check=check_mistral,
)
MIXTRAL = Architecture(
    title="Mixtral", names=("MixtralForCausalLM",), model="models.mistral:mixtral", check=check_mixtral
)
