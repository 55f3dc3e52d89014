"""Idefics3 and SmolVLM: a Llama or Qwen behind a tower that takes square tiles of one size."""

from dataclasses import replace

from clearance.engines.native.architecture import Architecture, Vision
from clearance.engines.native.architectures.common import check_tower_activation
from clearance.engines.native.architectures.llama import check_wrapped_llama
from clearance.engines.native.config import Config

# Published configs leave out whatever equals transformers' defaults.
_DEFAULTS = {
    "hidden_size": 1152,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 16,
    "image_size": 224,
    "patch_size": 32,
    "layer_norm_eps": 1e-6,
}


def tower_config(config: Config) -> Config:
    return Config(config["vision_config"]).with_defaults(_DEFAULTS)


def check_tower(config: Config) -> None:
    tower = tower_config(config)
    check_tower_activation(tower)
    tower.needs(*_DEFAULTS)
    config.needs("image_token_id")
    config.may_have("scale_factor")


IDEFICS3 = Architecture(
    title="SmolVLM, Idefics3",
    names=("Idefics3ForConditionalGeneration",),
    model="models.llama:llama",
    check=check_wrapped_llama,
    vision=Vision(
        tower="vision.idefics3:Idefics3Tower",
        processor="vision.processors:TileProcessor",
        check=check_tower,
        heads=lambda config: tower_config(config)["num_attention_heads"],
        processor_options=("size", "do_image_splitting"),
        size_edges=("longest_edge",),
        usual_size=1024,
        needs_tokenizer=True,
    ),
    real_weights="SmolVLM-256M-Instruct",
)
SMOLVLM2 = replace(
    IDEFICS3, title="SmolVLM2, without video", names=("SmolVLMForConditionalGeneration",), real_weights=None
)
