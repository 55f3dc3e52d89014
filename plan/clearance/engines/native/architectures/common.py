"""Checks that go with the runtime's shared layers."""

from collections.abc import Mapping

from clearance.engines.native.config import Config, ConfigError, Unsupported
from clearance.engines.native.rope import check_rope, rope_parameters

FULL, SLIDING = "full_attention", "sliding_attention"


def check_heads(config: Config) -> None:
    """For `Heads.of`."""
    config.needs("hidden_size", "num_attention_heads")
    config.may_have("num_key_value_heads", "head_dim")


def check_decoder(config: Config) -> None:
    """For a `Decoder`: RMS norms, RoPE and gated MLPs."""
    config.only("hidden_act", "silu")
    config.needs("vocab_size", "hidden_size", "num_hidden_layers")
    config.may_have("rms_norm_eps", "tie_word_embeddings")
    check_rope(config)


def check_family(config: Config, *model_types: str) -> None:
    """For a model that takes transformers' defaults from `ModelFacts`, where they go by `model_type`."""
    config.needs("model_type")
    config.only("model_type", *model_types)
    config.needs("vocab_size", "num_hidden_layers", "intermediate_size", "rms_norm_eps")
    config.may_have("tie_word_embeddings")
    check_heads(config)
    sliding_windows(config)


def check_one_rope(config: Config, *, partial: bool = False) -> None:
    """`check_rope`, and no sections for kinds of layer. Only with `partial` may part of a head stay unrotated."""
    rope = rope_parameters(config)
    if any(isinstance(value, Mapping) for value in rope.values.values()):
        raise Unsupported("RoPE settings for each kind of layer in this model")
    if not partial:
        rope.only("partial_rotary_factor", 1)
    check_rope(config)


def whole_number(config: Config, key: str, least: int) -> int:
    """For a count that the kernels keep in 32 bits."""
    value = config[key]
    if isinstance(value, bool) or not least <= value < 2**31 or value % 1:
        raise ConfigError(
            f"config.json sets {key} to {value!r:.80}, but it must be a whole number from {least} to {2**31 - 1}"
        )
    return int(value)


def positive_number(config: Config, key: str, default: float | None = None) -> float:
    value = config[key] if default is None else config.get(key, default)
    if isinstance(value, bool) or not 0 < value < 2**63:
        raise ConfigError(f"config.json sets {key} to {value!r:.80}, but it must be a finite number above 0")
    return float(value)


def layer_types(config: Config) -> list[str]:
    """Where the config lists none, every layer slides but the last of each `sliding_window_pattern`."""
    if kinds := config.get("layer_types"):
        if other := [kind for kind in kinds if kind not in (FULL, SLIDING)]:
            raise Unsupported(f"{other[0]!s:.80} layers in this model")
        return list(kinds[: len(config.layers)])
    period = config.get("sliding_window_pattern") is not None and whole_number(config, "sliding_window_pattern", 1)
    return [FULL if period and not (layer + 1) % period else SLIDING for layer in config.layers]


def sliding_windows(config: Config) -> list[int]:
    """Each layer's, or 0 where it sees the whole context."""
    window = 0 if config.get("sliding_window") is None else whole_number(config, "sliding_window", 0)
    return [window if kind == SLIDING else 0 for kind in layer_types(config)]


def check_tower_activation(tower: Config) -> None:
    tower.only("hidden_act", "gelu_pytorch_tanh", "gelu")
