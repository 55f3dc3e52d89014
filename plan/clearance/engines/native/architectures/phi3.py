"""Phi-3 and Phi-4: Llama's layers with their projections stacked, and LongRoPE."""

import math
from dataclasses import dataclass

from clearance.engines.native.architecture import Architecture
from clearance.engines.native.architectures.common import check_family, check_one_rope, positive_number, whole_number
from clearance.engines.native.config import Config, ConfigError
from clearance.engines.native.rope import LONG_ROPE, rope_parameters

_ORIGINAL = "original_max_position_embeddings"


@dataclass(frozen=True)
class LongRope:
    original_length: int
    short: list[float]  # what divides each frequency, for a context up to that length
    long: list[float]
    magnitude: float  # of the cosines and sines, under either


def _has_long_rope(config: Config) -> bool:
    return rope_parameters(config)["rope_type"] in (*LONG_ROPE, "yarn")  # transformers reads Phi-3's yarn so


def unscaled(config: Config) -> Config:
    """The RoPE settings, less LongRoPE."""
    if not _has_long_rope(config):
        return config
    rope = rope_parameters(config)
    return Config({key: rope.get(key) for key in ("rope_theta", "partial_rotary_factor")})


def long_rope(config: Config) -> LongRope | None:
    if not _has_long_rope(config):
        return None
    original = whole_number(config, _ORIGINAL, 2)
    rope = rope_parameters(Config({**config.values, "max_position_embeddings": original}))
    if rope[_ORIGINAL] != original:
        raise ConfigError(f"config.json has {_ORIGINAL} {original}, and {rope[_ORIGINAL]} among its RoPE settings")
    rope.only("short_mscale")
    rope.only("long_mscale")
    extension = positive_number(rope, "factor", whole_number(config, "max_position_embeddings", 1) / original)
    usual = math.sqrt(1 + math.log(extension) / math.log(original)) if extension > 1 else 1.0
    pairs = _rotated(config) // 2
    short, long = _factors(rope, "short_factor", pairs), _factors(rope, "long_factor", pairs)
    return LongRope(original, short, long, positive_number(rope, "attention_factor", usual))


def _rotated(config: Config) -> int:
    if config.get("head_dim"):
        width = whole_number(config, "head_dim", 1)
    else:
        width = whole_number(config, "hidden_size", 1) // config["num_attention_heads"]
    share = rope_parameters(config).get("partial_rotary_factor", 1.0)
    if not 0 < share <= 1 or (rotated := int(width * share)) % 2 or not rotated:
        raise ConfigError(f"partial_rotary_factor {share} does not give whole pairs of a head's {width} dimensions")
    return rotated


def _factors(rope: Config, key: str, pairs: int) -> list[float]:
    factors = rope[key]
    if len(factors) != pairs or not all(type(factor) in (int, float) and 0 < factor < 2**63 for factor in factors):
        raise ConfigError(f"config.json's {key} must hold {pairs} numbers above 0, one for each pair that RoPE turns")
    return [float(factor) for factor in factors]


def check_phi3(config: Config) -> None:
    check_family(config, "phi3")
    config.only("hidden_act", "silu")
    for bias in ("attention_bias", "mlp_bias", "lm_head_bias"):
        config.only(bias, False)
    check_one_rope(unscaled(config), partial=True)
    _rotated(config)
    long_rope(config)


PHI3 = Architecture(
    title="Phi-3, Phi-3.5, Phi-4, Phi-4-mini", names=("Phi3ForCausalLM",), model="models.phi3:phi3", check=check_phi3
)
