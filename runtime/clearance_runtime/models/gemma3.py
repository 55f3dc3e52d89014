"""Gemma 3's language model."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from clearance.engines.native.architectures.common import FULL, SLIDING, layer_types
from clearance.engines.native.architectures.gemma3 import rope_config
from clearance.engines.native.config import Config
from clearance_kernels.ops.activation import gated_gelu
from clearance_kernels.ops.rows import concat, times
from clearance_runtime.layers.attention import Attention, Heads
from clearance_runtime.layers.batch import Batch
from clearance_runtime.layers.mlp import GatedMLP
from clearance_runtime.layers.norm import RMSNorm
from clearance_runtime.layers.rope import Rope
from clearance_runtime.loading.builder import Builder
from clearance_runtime.models.decoder import Decoder, DecoderLayer
from clearance_runtime.models.language_model import find_body, load_layers, load_vocabularies


def _norm(builder: Builder, name: str, size: int) -> RMSNorm:
    return RMSNorm.load_centred(builder, name, size, builder.config.text["rms_norm_eps"])


class TwoRopes(Rope):
    """The angles of the layers that see everything, beside those of the layers that slide."""

    def __init__(self, config: Config, head_width: int, device: torch.device) -> None:
        super().__init__(rope_config(config, FULL), head_width, device)
        self.sliding = Rope(rope_config(config, SLIDING), head_width, device)

    def __call__(self, batch: Batch) -> Tensor:
        return concat(super().__call__(batch), self.sliding(batch))


class Gemma3Attention(Attention):
    def __init__(self, layer: Builder, slides: bool, window: int) -> None:
        config, own = layer.config.text, layer.at("self_attn")
        heads, bias = Heads.of(config), config.get("attention_bias", False)
        super().__init__(own, heads, qkv_bias=bias, out_bias=bias, window=window)
        self.attend.scale = config["query_pre_attn_scalar"] ** -0.5
        self.qk_norms = [_norm(own, name, heads.width) for name in ("q_norm", "k_norm")]
        self.output_norm = _norm(layer, "post_attention_layernorm", heads.hidden)
        self.own_angles = slice(heads.width, None) if slides else slice(heads.width)

    def __call__(self, x: Tensor, angles: Tensor | None, batch: Batch) -> Tensor:
        assert angles is not None
        return self.output_norm(super().__call__(x, angles[:, self.own_angles], batch))


@dataclass(frozen=True)
class NormedAfter:
    mlp: Callable[[Tensor], Tensor]
    norm: RMSNorm

    def __call__(self, x: Tensor) -> Tensor:
        return self.norm(self.mlp(x))


@dataclass
class Gemma3(Decoder):
    embedding_scale: float = 1.0

    def embed(self, batch: Batch) -> Tensor:
        return times(super().embed(batch), self.embedding_scale)


def gemma3(builder: Builder) -> Decoder:
    config, body = builder.config.text, find_body(builder)
    hidden, kinds = config["hidden_size"], layer_types(config)

    def layer(at: Builder, index: int, window: int) -> DecoderLayer:
        mlp = GatedMLP(at.at("mlp"), hidden, config["intermediate_size"], gating=gated_gelu)
        return DecoderLayer(
            _norm(at, "input_layernorm", hidden),
            Gemma3Attention(at, kinds[index] == SLIDING, window),
            _norm(at, "pre_feedforward_layernorm", hidden),
            NormedAfter(mlp, _norm(at, "post_feedforward_layernorm", hidden)),
        )

    embedding, head = load_vocabularies(builder, body, usually_tied=True)
    layers, rope = load_layers(body, layer), TwoRopes(config, config["head_dim"], builder.device)
    scale = float(torch.tensor(hidden**0.5).to(builder.weight_dtype))  # rounded, as in transformers and vLLM
    return Gemma3(embedding, layers, _norm(body, "norm", hidden), head, rope, embedding_scale=scale)
