"""BERT and RoBERTa: every token of a text sees every other, so there is no cache, and texts lie end to end."""

from typing import cast

import torch
from torch import Tensor

from clearance.engines.native.architectures.bert import ACTIVATIONS, first_position, is_roberta
from clearance.engines.native.config import Config
from clearance_kernels.ops.activation import Activation
from clearance_kernels.ops.packed_attention import packed_attention
from clearance_kernels.ops.rows import add
from clearance_runtime.layers.batch import Batch
from clearance_runtime.layers.linear import EmbeddingTable, Linear, Projection, RowParallelLinear
from clearance_runtime.layers.mlp import PlainMLP
from clearance_runtime.layers.norm import LayerNorm
from clearance_runtime.layers.vocabulary import Embedding
from clearance_runtime.loading.builder import Builder


class BertLayer:
    def __init__(self, builder: Builder, config: Config) -> None:
        hidden, heads, eps = config["hidden_size"], config["num_attention_heads"], config.get("layer_norm_eps", 1e-12)
        self.width = hidden // heads
        builder.shard.require_even(heads, "attention heads")
        own = builder.shard.heads(heads, self.width)
        projections = (Projection(f"attention.self.{name}", hidden, own) for name in ("query", "key", "value"))
        self.qkv = Linear(builder, *projections, in_features=hidden, bias=True)
        self.out = RowParallelLinear(builder, Projection("attention.output.dense", hidden), hidden, own, bias=True)
        self.attention_norm = LayerNorm(builder, "attention.output.LayerNorm", hidden, eps)
        activation = cast(Activation, ACTIVATIONS[config.get("hidden_act", "gelu")])
        sizes = hidden, config["intermediate_size"], hidden
        self.mlp = PlainMLP(builder, ("intermediate.dense", "output.dense"), sizes, activation)
        self.mlp_norm = LayerNorm(builder, "output.LayerNorm", hidden, eps)

    def __call__(self, x: Tensor, starts: Tensor) -> Tensor:
        q, k, v = self.qkv(x).view(len(x), 3, -1, self.width).unbind(1)
        attended = packed_attention(q, k, v, starts, self.width**-0.5)
        x = self.attention_norm(add(x, self.out(attended.flatten(1))))
        return self.mlp_norm(add(x, self.mlp(x)))


class Bert:
    feature_width = 0

    def __init__(self, builder: Builder) -> None:
        config, body = builder.config, _body(builder)
        hidden, tables = config["hidden_size"], body.at("embeddings")
        self.words = Embedding(tables, "word_embeddings", config["vocab_size"], hidden)
        positions = Projection("position_embeddings", config["max_position_embeddings"])
        self.positions = EmbeddingTable(tables.as_stored(), positions, in_features=hidden)
        self.first_position = first_position(config)
        count = config.get("type_vocab_size", 2)
        rows = torch.tensor([0, min(1, count - 1)])  # with one type, a pair's second text has that one too
        types = Projection("token_type_embeddings", count, rows)
        self.types = EmbeddingTable(tables.as_stored(), types, in_features=hidden)
        self.norm = LayerNorm(tables, "LayerNorm", hidden, config.get("layer_norm_eps", 1e-12))
        self.layers = [BertLayer(body.at(f"encoder.layer.{index}"), config) for index in config.layers]

    def forward(self, batch: Batch) -> tuple[Tensor, ...]:
        x = add(self.words.embed(batch.token_ids), self.types.look_up(batch.token_types, 0))
        x = self.norm(add(x, self.positions.look_up(batch.positions, -self.first_position)))
        for layer in self.layers:
            x = layer(x, batch.attention.query_starts)
        return (x,)

    def logits(self, hidden: Tensor) -> Tensor:
        raise TypeError("an encoder is pooled, and has no logits")


def score_head(builder: Builder) -> list[tuple[Linear, str]]:
    """A cross-encoder's layers from its first token to one score, each with its activation."""
    hidden = builder.config["hidden_size"]
    if is_roberta(builder.config):
        at, first, last = builder, "classifier.dense", "classifier.out_proj"
    else:
        at, first, last = _body(builder), "pooler.dense", "classifier"
    return [
        (Linear(at, Projection(first, hidden), in_features=hidden, bias=True), "tanh"),
        (Linear(builder, Projection(last, 1), in_features=hidden, bias=True), "identity"),
    ]


def _body(builder: Builder) -> Builder:
    return builder.at_first("", "bert", "roberta", holding="embeddings")
