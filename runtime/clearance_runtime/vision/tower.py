"""What the vision towers share: a pre-norm transformer over packed patches."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from clearance.engines.native.config import Config
from clearance_kernels.ops.activation import Activation
from clearance_kernels.ops.packed_attention import packed_attention
from clearance_kernels.ops.rope import rotate
from clearance_kernels.ops.rows import add
from clearance_runtime.errors import StartupError
from clearance_runtime.formats.dense import DenseWeight
from clearance_runtime.formats.weight import Weight
from clearance_runtime.layers.linear import Linear, Projection, RowParallelLinear
from clearance_runtime.layers.mlp import PlainMLP
from clearance_runtime.layers.norm import LayerNorm
from clearance_runtime.layers.rotary_rows import halved_rows
from clearance_runtime.loading.builder import Builder

ACTIVATIONS: dict[str, Activation] = {"gelu_pytorch_tanh": "gelu_tanh", "gelu": "gelu"}


@dataclass(frozen=True)
class PatchBatch:
    """Items end to end. A graph's are views of fixed buffers."""

    patches: Tensor  # [rows, patch_width]
    position_embeddings: Tensor  # [rows, hidden]
    coordinates: Tensor  # [rows, 3]: 0, row and column
    starts: Tensor  # [items + 1]
    patch_rows: Tensor  # [patches]: the rows that are not class tokens


@dataclass(frozen=True)
class TowerSizes:
    patch_width: int
    hidden: int
    intermediate: int
    merge: int  # a square of patches with this side becomes one token
    feature_width: int
    max_item_tokens: int


class Tower(Protocol):
    sizes: TowerSizes
    # [hidden]. If there is one, each item ends in a row with no pixels and this embedding, at row and column -1.
    class_token: Tensor | None

    def position_embeddings(self, grid: tuple[int, int]) -> Tensor:
        """[rows, columns, hidden]. It depends on the item's size, so it runs outside the graph."""

    def rope_axes(self, pairs: int) -> list[int] | None:
        """For multimodal RoPE, the position axis that each of the language model's frequencies follows."""

    def forward(self, batch: PatchBatch) -> tuple[Tensor, ...]:
        """One result: [tokens, feature_width]."""


def activation_of(config: Config) -> Activation:
    return ACTIVATIONS[config.get("hidden_act", "gelu_pytorch_tanh")]


def axial_frequencies(builder: Builder, head_dim: int, theta: float, axes: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Half of a head's frequencies follow one of a patch's coordinates, and the same ones again the other."""
    half = head_dim // 2
    frequencies = 1.0 / theta ** (torch.arange(0, half, 2) / half)
    followed = torch.tensor(axes).repeat_interleave(len(frequencies))
    return builder.keep(frequencies.repeat(2), torch.float32), builder.keep(followed, torch.int32)


class PatchEmbedding(Linear):
    """A convolution whose stride is its size is a linear layer over flattened patches. No format quantises it."""

    def __init__(self, builder: Builder, name: str, hidden: int, *kernel: int) -> None:
        self.kernel = kernel
        super().__init__(builder, Projection(name, hidden), in_features=math.prod(kernel), bias=True)

    def _load(self, builder: Builder) -> Weight:
        name = f"{self.projections[0].name}.weight"
        return DenseWeight(builder.read(name, self.out_features, *self.kernel).flatten(1))


class PatchAttention:
    """`inputs` names the query, key and value projections, or the one that holds all three.

    `interleaved` is for three projections, where the checkpoint's RoPE pairs neighbours.
    """

    def __init__(
        self, builder: Builder, inputs: tuple[str, ...], output: str, hidden: int, heads: int, interleaved: bool = False
    ) -> None:
        if heads % builder.shard.size:
            message = f"{builder.shard.size} ranks cannot share the encoder's {heads} heads"
            raise StartupError("PlanDenied", f"{message}; set --mm-encoder-tp-mode data")
        self.width = hidden // heads
        own = builder.shard.heads(heads, self.width)
        rows = 3 * hidden // len(inputs)
        own_rows = torch.arange(rows).view(-1, hidden)[:, own].flatten()
        projections = [Projection(name, rows, own_rows) for name in inputs]
        if interleaved:
            projections[:2] = [replace(each, rows=halved_rows(own, self.width, self.width)) for each in projections[:2]]
        self.qkv = Linear(builder, *projections, in_features=hidden, bias=True)
        self.out = RowParallelLinear(builder, Projection(output, hidden), hidden, own, bias=True)

    def __call__(self, x: Tensor, angles: Tensor | None, starts: Tensor) -> Tensor:
        q, k, v = self.qkv(x).view(len(x), 3, -1, self.width).unbind(1)
        if angles is not None:
            q, k = rotate(q, angles), rotate(k, angles)
        return self.out(packed_attention(q, k, v, starts, self.width**-0.5).flatten(1))


@dataclass(frozen=True)
class TowerLayer:
    attention_norm: LayerNorm
    attention: PatchAttention
    mlp_norm: LayerNorm
    mlp: PlainMLP

    def __call__(self, x: Tensor, angles: Tensor | None, starts: Tensor) -> Tensor:
        x = add(x, self.attention(self.attention_norm(x), angles, starts))
        return add(x, self.mlp(self.mlp_norm(x)))
