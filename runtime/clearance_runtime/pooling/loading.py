"""Building a model that is pooled, and the layers that follow its pooling."""

from dataclasses import replace
from pathlib import Path

from clearance.engines.native.config import Config
from clearance.plan import Dense, Pooling
from clearance_runtime.layers.linear import Linear, Projection
from clearance_runtime.loading.builder import Builder, Shard
from clearance_runtime.loading.checkpoint import FileCheckpoint
from clearance_runtime.models.base import Model
from clearance_runtime.models.bert import score_head
from clearance_runtime.models.build import build_model
from clearance_runtime.pooling.pooler import Head

_OLDER_NAMES = {"gamma": "weight", "beta": "bias"}  # of a LayerNorm in the first BERT checkpoints


def build_pooled(builder: Builder, pooling: Pooling, folder: Path) -> tuple[Model, Head]:
    if isinstance(checkpoint := builder.checkpoint, FileCheckpoint):
        if not pooling.causal:
            checkpoint.rename(_modern)
        elif not builder.has_layer("model") and not builder.has_layer("language_model"):
            checkpoint.rename(lambda name: f"model.{name}")  # saved without its head
        checkpoint.rename(lambda name: name.replace("lm_head.", "unused_head."))  # some models prefer a stored one
    # The output head is never run, and one that is tied is not looked for.
    tied = Config({**builder.config.values, "tie_word_embeddings": True})
    model = build_model(replace(builder, config=tied))
    whole = replace(builder, shard=Shard(), weight_format=None)
    if pooling.task == "classify":
        return model, score_head(whole)
    return model, [(_dense(whole, folder, layer), layer.activation) for layer in pooling.dense]


def _modern(name: str) -> str:
    layer, _, last = name.rpartition(".")
    return f"{layer}.{_OLDER_NAMES[last]}" if last in _OLDER_NAMES else name


def _dense(builder: Builder, folder: Path, layer: Dense) -> Linear:
    if not builder.is_random:
        builder = replace(builder, checkpoint=FileCheckpoint(folder / layer.folder))
    return Linear(builder, Projection("linear", layer.out_features), in_features=layer.in_features, bias=layer.bias)
