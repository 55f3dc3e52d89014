"""The vision tower of Qwen3-VL and Qwen3.5: any resolution, with deep-stack features from inner layers."""

import math
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from clearance.engines.native.architectures.qwen3_vl import tower_config
from clearance.engines.native.rope import rope_parameters
from clearance_kernels.ops.rope import rope_angles
from clearance_kernels.ops.rows import add, concat
from clearance_runtime.layers.mlp import PlainMLP
from clearance_runtime.layers.norm import LayerNorm
from clearance_runtime.loading.builder import Builder
from clearance_runtime.vision.packing import MAX_ITEM_TOKENS
from clearance_runtime.vision.tower import (
    PatchAttention,
    PatchBatch,
    PatchEmbedding,
    TowerLayer,
    TowerSizes,
    activation_of,
    axial_frequencies,
)

EPS = 1e-6
MLP_NAMES = "linear_fc1", "linear_fc2"


class Merger:
    """From the patches of a token to its features. The norm is over each patch, or over all of them together."""

    def __init__(self, builder: Builder, merged: int, norm_width: int, features: int) -> None:
        self.merged, self.norm_width = merged, norm_width
        self.norm = LayerNorm(builder, "norm", norm_width, EPS)
        self.mlp = PlainMLP(builder, MLP_NAMES, (merged, merged, features), "gelu")

    def __call__(self, x: Tensor) -> Tensor:
        return self.mlp(self.norm(x.view(-1, self.norm_width)).view(-1, self.merged))


class Qwen3VLTower:
    class_token: Tensor | None = None

    def __init__(self, builder: Builder) -> None:
        config, body = tower_config(builder.config), builder.at("model.visual")
        self.text_config = builder.config.text
        hidden, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_heads"]
        kernel = 3, config["temporal_patch_size"], config["patch_size"], config["patch_size"]
        merge, features = config["spatial_merge_size"], config["out_hidden_size"]
        self.embedding = PatchEmbedding(body, "patch_embed.proj", hidden, *kernel)
        side = math.isqrt(config["num_position_embeddings"])
        positions = body.read("pos_embed.weight", side**2, hidden)
        self.positions = body.keep(positions.T, torch.float32).view(1, -1, side, side)
        self.layers = [
            TowerLayer(
                LayerNorm(layer, "norm1", hidden, EPS),
                PatchAttention(layer.at("attn"), ("qkv",), "proj", hidden, heads),
                LayerNorm(layer, "norm2", hidden, EPS),
                PlainMLP(layer.at("mlp"), MLP_NAMES, (hidden, inner, hidden), activation_of(config)),
            )
            for layer in (body.at(f"blocks.{index}") for index in range(config["depth"]))
        ]
        merged = hidden * merge**2
        self.merger = Merger(body.at("merger"), merged, hidden, features)
        self.deep_stack = {
            layer: Merger(body.at(f"deepstack_merger_list.{index}"), merged, merged, features)
            for index, layer in enumerate(config.get("deepstack_visual_indexes", []))
        }
        width = features * (1 + len(self.deep_stack))
        self.sizes = TowerSizes(math.prod(kernel), hidden, inner, merge, width, MAX_ITEM_TOKENS)

        theta = rope_parameters(config).get("rope_theta", 10000.0)
        self.frequencies, self.axes = axial_frequencies(body, hidden // heads, theta, (1, 2))

    def position_embeddings(self, grid: tuple[int, int]) -> Tensor:
        resized = functional.interpolate(self.positions, grid, mode="bilinear", align_corners=True)
        return resized[0].permute(1, 2, 0)

    def rope_axes(self, pairs: int) -> list[int]:
        """Time, row and column in turn. The frequencies that are left over follow time."""
        usual = [11, 11, 10] if self.text_config.get("linear_num_value_heads") else [24, 20, 20]
        sections = rope_parameters(self.text_config).get("mrope_section", usual)
        return [pair % 3 if pair < 3 * sections[pair % 3] else 0 for pair in range(pairs)]

    def forward(self, batch: PatchBatch) -> tuple[Tensor, ...]:
        """The features that replace the embedding, beside those that are added after the first layers."""
        angles = rope_angles(batch.coordinates, self.frequencies, 1.0, self.axes)
        x = add(self.embedding(batch.patches), batch.position_embeddings)
        deep = []
        for index, layer in enumerate(self.layers):
            x = layer(x, angles, batch.starts)
            if index in self.deep_stack:
                deep.append(self.deep_stack[index](x))
        return (reduce(concat, deep, self.merger(x)),)
