"""The vision tower of Idefics3 and SmolVLM: SigLIP over square tiles of one size."""

from torch import Tensor

from clearance.engines.native.architectures.idefics3 import tower_config
from clearance_kernels.ops.rows import add
from clearance_runtime.layers.linear import Linear, Projection
from clearance_runtime.layers.mlp import PlainMLP
from clearance_runtime.layers.norm import LayerNorm
from clearance_runtime.loading.builder import Builder
from clearance_runtime.vision.tower import (
    PatchAttention,
    PatchBatch,
    PatchEmbedding,
    TowerLayer,
    TowerSizes,
    activation_of,
)


class Idefics3Tower:
    class_token: Tensor | None = None

    def __init__(self, builder: Builder) -> None:
        config, body = tower_config(builder.config), builder.at("model.vision_model")
        hidden, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
        patch, eps = config["patch_size"], config["layer_norm_eps"]
        side = config["image_size"] // patch
        merge = builder.config.get("scale_factor", 2)
        features = builder.config.text["hidden_size"]
        self.sizes = TowerSizes(3 * patch**2, hidden, inner, merge, features, (side // merge) ** 2)
        self.embedding = PatchEmbedding(body, "embeddings.patch_embedding", hidden, 3, patch, patch)
        positions = body.read("embeddings.position_embedding.weight", side**2, hidden)
        self.positions = body.keep(positions).view(side, side, -1)
        self.layers = [
            TowerLayer(
                LayerNorm(layer, "layer_norm1", hidden, eps),
                PatchAttention(layer.at("self_attn"), ("q_proj", "k_proj", "v_proj"), "out_proj", hidden, heads),
                LayerNorm(layer, "layer_norm2", hidden, eps),
                PlainMLP(layer.at("mlp"), ("fc1", "fc2"), (hidden, inner, hidden), activation_of(config)),
            )
            for layer in (body.at(f"encoder.layers.{index}") for index in config.layers)
        ]
        self.norm = LayerNorm(body, "post_layernorm", hidden, eps)
        connector = Projection("model.connector.modality_projection.proj", features)
        self.connector = Linear(builder, connector, in_features=hidden * merge**2)

    def position_embeddings(self, grid: tuple[int, int]) -> Tensor:
        return self.positions[: grid[0], : grid[1]]

    def rope_axes(self, pairs: int) -> None:
        return None

    def forward(self, batch: PatchBatch) -> tuple[Tensor, ...]:
        x = add(self.embedding(batch.patches), batch.position_embeddings)
        for layer in self.layers:
            x = layer(x, None, batch.starts)
        # The patches of a token are neighbours, so the pixel shuffle is a view.
        return (self.connector(self.norm(x).view(-1, self.connector.in_features)),)
