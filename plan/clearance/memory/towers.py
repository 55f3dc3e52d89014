"""The sizes of a model's vision and audio encoders."""

from functools import lru_cache

from clearance.facts.model import ModelFacts
from clearance.inputs.containers import mapping
from clearance.memory.parameters import vision_tower

_GATED_TOWERS = ("gemma4_vision", "pixtral")  # whatever activation their configs name


@lru_cache(maxsize=256)
def vision_parameters(model: ModelFacts) -> int:
    return _parameters(vision_tower(model))


def projector_parameters(model: ModelFacts) -> int:
    """Of Llama 4's three matrices between its tower and its language model."""
    tower = vision_tower(model)
    inner, outer = (tower.number(f"projector_{end}_dim") or 0 for end in ("input", "output"))
    return tower_width(tower) * (tile_merge(model) or 1) ** 2 * inner + outer * (inner + (model.hidden_size or 0))


def tile_merge(model: ModelFacts) -> int | None:
    """Where a tower takes tiles, the side of the square of patches that becomes one token."""
    ratio = vision_tower(model).config.get("pixel_shuffle_ratio")
    if isinstance(ratio, int | float) and 2**-10 <= ratio <= 1:
        return round(1 / ratio)
    return ModelFacts({**model.config, "text_config": None}).number("scale_factor")


def audio_parameters(model: ModelFacts) -> int:
    return _parameters(ModelFacts(mapping(model.config, "audio_config")))


def tower_width(tower: ModelFacts) -> int:
    return tower.number("embed_dim", "hidden_size", "d_model") or 0


def feed_forward_columns(tower: ModelFacts) -> int:
    """The inner width of a feed-forward block, once for each of its matrices."""
    is_gated = tower.text.get("hidden_act") == "silu" or tower.model_type in _GATED_TOWERS
    return (3 if is_gated else 2) * (tower.number("intermediate_size", "encoder_ffn_dim") or 4 * tower_width(tower))


def _parameters(tower: ModelFacts) -> int:
    layers = tower.number("depth", "encoder_layers") or tower.num_layers or 0
    return layers * tower_width(tower) * (4 * tower_width(tower) + feed_forward_columns(tower))
