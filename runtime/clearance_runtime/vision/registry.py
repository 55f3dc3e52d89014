"""Joining a vision tower to its language model."""

import torch
from torch import Tensor

from clearance_kernels.ops.rows import add, replace_rows
from clearance_runtime.loading.builder import Builder
from clearance_runtime.loading.config import Config
from clearance_runtime.models.base import Batch, Model
from clearance_runtime.models.decoder import Decoder
from clearance_runtime.vision.idefics3 import Idefics3Tower
from clearance_runtime.vision.qwen3_vl import Qwen3VLTower, multimodal_axes
from clearance_runtime.vision.tower import Tower


def has_tiles(config: Config) -> bool:
    """The Idefics3 family. The plan admits only one other, Qwen3-VL's."""
    return config.get("model_type") in ("idefics3", "smolvlm")


class SeeingDecoder(Decoder):
    """Features are the embeddings of image tokens, then whatever is added to them after each of the first layers."""

    def embed(self, batch: Batch) -> Tensor:
        x = super().embed(batch)
        return replace_rows(x, batch.features[:, : x.shape[1]], batch.has_features)

    def after_layer(self, index: int, x: Tensor, batch: Batch) -> Tensor:
        start = (index + 1) * x.shape[1]
        return add(x, batch.features[:, start : start + x.shape[1]]) if start < self.feature_width else x


def add_vision(builder: Builder, text: Model) -> tuple[Model, Tower]:
    assert isinstance(text, Decoder)
    tower: Tower
    if has_tiles(builder.config):
        tower = Idefics3Tower(builder)
    else:
        tower = Qwen3VLTower(builder)
        axes = multimodal_axes(builder.config.text, len(text.rope.frequencies))
        text.rope.axes = builder.keep(torch.tensor(axes), torch.int32)
    seeing = SeeingDecoder(**vars(text))
    seeing.feature_width = tower.shape.feature_width
    return seeing, tower
