"""Llama 4: a language model with chunked attention, behind a tower that takes square tiles of one size."""

from dataclasses import replace

from clearance.engines.native.architecture import Architecture, Vision
from clearance.engines.native.architectures.common import check_decoder, check_heads
from clearance.engines.native.config import Config, ConfigError
from clearance.engines.native.rope import rope_parameters
from clearance.facts.model import MAX_LAYERS

MAX_TILES = 256  # the most that `max_patches` may be

_TOWER_SIZES = {  # transformers' defaults
    "hidden_size": 768,
    "intermediate_size": 5632,
    "num_hidden_layers": 34,
    "num_attention_heads": 16,
    "image_size": 448,
    "patch_size": 14,
    "projector_input_dim": 4096,
    "projector_output_dim": 4096,
}


def has_experts(config: Config, layer: int) -> bool:
    if (layers := config.get("moe_layers")) is not None:
        return layer in layers
    return not (layer + 1) % config.get("interleave_moe_layer_step", 1)


def check_llama4(config: Config) -> None:
    check_decoder(config)
    check_heads(config)
    config.may_have("attention_bias", "attention_chunk_size", "layer_types", "use_qk_norm")
    config.may_have("no_rope_layers", "no_rope_layer_interval")
    config.may_have("attn_temperature_tuning", "floor_scale", "attn_scale")
    sparse = [has_experts(config, layer) for layer in config.layers]
    if any(sparse):
        config.needs("num_local_experts", "intermediate_size")
        config.may_have("num_experts_per_tok")
    if not all(sparse):
        config.needs("intermediate_size_mlp")


def tower_config(config: Config) -> Config:
    return Config(config["vision_config"]).with_defaults(_TOWER_SIZES)


def merge_side(tower: Config) -> int:
    """A square of patches with this side becomes one token."""
    ratio, side = tower.get("pixel_shuffle_ratio", 0.5), tower["image_size"] // tower["patch_size"]
    merge = round(1 / ratio) if side and 1 / side <= ratio <= 1 else 0
    if merge * ratio != 1 or side % merge:
        raise ConfigError(f"a pixel_shuffle_ratio of {ratio} does not divide a tile of {side} by {side} patches")
    return merge


def check_tower(config: Config) -> None:
    tower = tower_config(config)
    for key in _TOWER_SIZES:
        if type(tower[key]) is not int or not 0 < tower[key] <= (MAX_LAYERS if key == "num_hidden_layers" else 2**31):
            raise ConfigError(f"config.json sets the tower's {key} to {tower[key]!r:.80}, which is not a size")
    tower.only("hidden_act", "gelu")
    tower.only("num_channels", 3)
    tower.only("multi_modal_projector_bias", False)
    rope_parameters(tower).may_have("rope_theta")
    if tower["hidden_size"] % (4 * tower["num_attention_heads"]):
        raise ConfigError("the tower's RoPE needs heads whose size is a multiple of 4")
    if tower["image_size"] % tower["patch_size"]:
        raise ConfigError(f"a tile of {tower['image_size']} pixels is no whole number of patches")
    merge_side(tower)


LLAMA4_TEXT = Architecture(
    title="Llama 4, text only",
    names=("Llama4ForCausalLM",),
    model="models.llama4:llama4",
    check=check_llama4,
)
LLAMA4 = replace(
    LLAMA4_TEXT,
    title="Llama 4",
    names=("Llama4ForConditionalGeneration",),
    vision=Vision(
        tower="vision.llama4:Llama4Tower",
        processor="vision.canvas:CanvasProcessor",
        check=check_tower,
        heads=lambda config: tower_config(config)["num_attention_heads"],
        processor_options=("max_patches", "resize_to_max_canvas"),
        needs_tokenizer=True,
        is_optional=True,
    ),
)
