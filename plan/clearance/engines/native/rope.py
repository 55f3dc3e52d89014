"""RoPE settings in a config, and the scalings that our engine implements."""

from typing import Any

from clearance.engines.native.config import Config, Unsupported

_ORIGINAL_LENGTH = "original_max_position_embeddings"

# For each `rope_type`, the keys that it needs and the keys that it may have.
SCALINGS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "default": ((), ()),
    "mrope": ((), ()),
    "linear": (("factor",), ()),
    "llama3": (("factor", "low_freq_factor", "high_freq_factor", _ORIGINAL_LENGTH), ()),
    "yarn": (
        ("factor", _ORIGINAL_LENGTH),
        ("beta_fast", "beta_slow", "truncate", "attention_factor", "mscale", "mscale_all_dim"),
    ),
}
LONG_ROPE = ("longrope", "su")  # Phi-3's alone, under its name and its first name


def rope_parameters(config: Config) -> Config:
    """One view of both spellings: `rope_parameters`, and the older `rope_scaling` beside `rope_theta`."""
    outer = {key: config.get(key) for key in ("rope_theta", "partial_rotary_factor")}
    outer[_ORIGINAL_LENGTH] = config.get("max_position_embeddings")
    scaling = config.get("rope_scaling", {})
    inner: dict[str, Any] = config.get("rope_parameters", {}) | scaling
    kind = scaling.get("type") or inner.get("rope_type") or inner.get("type") or "default"
    given = {key: value for key, value in inner.items() if value is not None}
    return Config(outer | given | {"rope_type": kind})


def check_rope(config: Config) -> None:
    rope = rope_parameters(config)
    if rope["rope_type"] not in SCALINGS:
        raise Unsupported(f"{rope['rope_type']} RoPE")
    needed, optional = SCALINGS[rope["rope_type"]]
    rope.needs(*needed)
    rope.may_have("rope_theta", "partial_rotary_factor", *optional)
