"""Gemma 3's language model."""

from collections.abc import Mapping

from clearance.engines.native.architecture import Architecture
from clearance.engines.native.architectures.common import (
    FULL,
    SLIDING,
    check_family,
    check_one_rope,
    layer_types,
    positive_number,
)
from clearance.engines.native.config import Config, ConfigError

# The older spelling of each kind of layer's base, and its default.
_THETAS = {FULL: ("rope_theta", 1e6), SLIDING: ("rope_local_base_freq", 1e4)}


def rope_config(config: Config, kind: str) -> Config:
    """As if all layers were of this kind. The older `rope_scaling` is for those that see the whole context."""
    sections = config.get("rope_parameters", {})
    if not all(name in _THETAS and isinstance(section, Mapping | None) for name, section in sections.items()):
        raise ConfigError(f"config.json's rope_parameters must hold only objects named {FULL} and {SLIDING}")
    own = {key: config.get(key) for key in ("max_position_embeddings", "partial_rotary_factor")}
    scaling = config.get("rope_scaling") if kind == FULL else None
    theta = config.get(*_THETAS[kind])
    return Config(own | {"rope_theta": theta, "rope_parameters": sections.get(kind), "rope_scaling": scaling})


def check_gemma3(config: Config) -> None:
    check_family(config, "gemma3_text")
    config.only("hidden_activation", "gelu_pytorch_tanh")
    config.only("use_bidirectional_attention", False)
    config.only("attn_logit_softcapping")
    config.only("final_logit_softcapping")
    config.needs("head_dim")
    positive_number(config, "query_pre_attn_scalar")
    config.may_have("attention_bias")
    if not config.get("layer_types"):
        config.needs("sliding_window_pattern")
    if SLIDING in layer_types(config):
        config.needs("sliding_window")
    for kind in _THETAS:
        check_one_rope(rope_config(config, kind))


GEMMA3 = Architecture(
    title="Gemma 3",
    names=("Gemma3ForCausalLM", "Gemma3ForConditionalGeneration"),
    model="models.gemma3:gemma3",
    check=check_gemma3,
)
