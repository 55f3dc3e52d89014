"""The vision tower of Llama 4: square tiles of one size, each with a class token, under RoPE in two dimensions."""

from torch import Tensor

from clearance.engines.native.architectures.llama4 import merge_side, tower_config
from clearance.engines.native.rope import rope_parameters
from clearance_kernels.ops.activation import activate
from clearance_kernels.ops.rope import rope_angles
from clearance_kernels.ops.rows import add, gather_rows
from clearance_runtime.layers.linear import Linear, Projection, RowParallelLinear
from clearance_runtime.layers.mlp import PlainMLP
from clearance_runtime.layers.norm import LayerNorm
from clearance_runtime.loading.builder import Builder
from clearance_runtime.vision.tower import PatchAttention, PatchBatch, TowerLayer, TowerSizes, axial_frequencies

EPS = 1e-5  # transformers and vLLM both pass over the config's `norm_eps`
INPUTS = "q_proj", "k_proj", "v_proj"
MLP_NAMES = "fc1", "fc2"


class Llama4Tower:
    def __init__(self, builder: Builder) -> None:
        config, body = tower_config(builder.config), builder.at("vision_model")
        hidden, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
        side, merge = config["image_size"] // config["patch_size"], merge_side(config)
        pixels, features = 3 * config["patch_size"] ** 2, builder.config.text["hidden_size"]
        self.sizes = TowerSizes(pixels, hidden, inner, merge, features, (side // merge) ** 2)

        self.embedding = Linear(body, Projection("patch_embedding.linear", hidden), in_features=pixels)
        positions = body.keep(body.read("positional_embedding_vlm", side**2 + 1, hidden))
        self.positions = positions[:-1].view(side, side, -1)
        self.class_token: Tensor | None = body.vector("class_embedding", hidden) + positions[-1]
        # The model puts the class token at 0 and counts patches from 1. RoPE sees only the distances.
        theta = rope_parameters(config).get("rope_theta", 10000.0)
        self.frequencies, self.axes = axial_frequencies(body, hidden // heads, theta, (2, 1))

        self.first_norm = LayerNorm(body, "layernorm_pre", hidden, EPS)
        self.layers = [
            TowerLayer(
                LayerNorm(layer, "input_layernorm", hidden, EPS),
                PatchAttention(layer.at("self_attn"), INPUTS, "o_proj", hidden, heads, interleaved=True),
                LayerNorm(layer, "post_attention_layernorm", hidden, EPS),
                PlainMLP(layer.at("mlp"), MLP_NAMES, (hidden, inner, hidden), "gelu"),
            )
            for layer in (body.at(f"model.layers.{index}") for index in config.layers)
        ]
        self.last_norm = LayerNorm(body, "layernorm_post", hidden, EPS)

        self.merged, adapted = hidden * merge**2, config["projector_output_dim"]
        widths = self.merged, config["projector_input_dim"], adapted
        self.adapter = PlainMLP(body.at("vision_adapter.mlp"), MLP_NAMES, widths, "gelu", bias=False)
        self.own = builder.shard.split(adapted)
        projection = Projection("multi_modal_projector.linear_1", features)
        self.projector = RowParallelLinear(builder, projection, adapted, self.own)

    def position_embeddings(self, grid: tuple[int, int]) -> Tensor:
        return self.positions[: grid[0], : grid[1]]

    def rope_axes(self, pairs: int) -> None:
        return None

    def forward(self, batch: PatchBatch) -> tuple[Tensor, ...]:
        angles = rope_angles(batch.coordinates, self.frequencies, 1.0, self.axes)
        x = self.first_norm(add(self.embedding(batch.patches), batch.position_embeddings))
        for layer in self.layers:
            x = layer(x, angles, batch.starts)
        # Without the class tokens, the patches of a token are neighbours, so the pixel shuffle is a view.
        x = self.last_norm(gather_rows(x, batch.patch_rows)).view(-1, self.merged)
        return (self.projector(activate(self.adapter(x)[:, self.own], "gelu")),)
