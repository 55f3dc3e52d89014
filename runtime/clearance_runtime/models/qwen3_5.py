"""Qwen3.5's language model, dense or with experts: gated delta nets, and gated attention every few layers."""

from collections.abc import Callable

import torch
from torch import Tensor

from clearance.engines.native.architectures.qwen3_5 import has_attention
from clearance.engines.native.config import Config
from clearance_kernels.ops.gates import sigmoid_gate
from clearance_runtime.layers.attention import Heads, PagedAttention
from clearance_runtime.layers.batch import Batch
from clearance_runtime.layers.delta_net import DeltaNet
from clearance_runtime.layers.linear import Linear, Projection
from clearance_runtime.layers.mlp import GatedMLP
from clearance_runtime.layers.norm import RMSNorm
from clearance_runtime.layers.rope import Rope
from clearance_runtime.loading.builder import Builder
from clearance_runtime.models.decoder import Decoder, DecoderLayer, Mixer
from clearance_runtime.models.llama import vocabularies
from clearance_runtime.models.mtp import MtpModel
from clearance_runtime.models.qwen3_moe import qwen_mixture


def _norm(builder: Builder, name: str, size: int) -> RMSNorm:
    return RMSNorm.load_centred(builder, name, size, builder.config.text.get("rms_norm_eps", 1e-6))


class GatedAttention:
    def __init__(self, builder: Builder, config: Config) -> None:
        heads, bias = Heads.of(config), config.get("attention_bias", False)
        width, query_rows = heads.width, heads.queries * heads.width
        self.attend = PagedAttention(builder, heads)
        # Each head of q_proj is a query, then a gate.
        by_head = torch.arange(2 * query_rows).view(-1, 2, width)
        own_queries = builder.shard.heads(heads.queries, width)
        queries, gates = by_head.transpose(0, 1).flatten(1)[:, own_queries]
        q = Projection("q_proj", 2 * query_rows, torch.cat((gates, queries)))
        _, k, v = heads.projections(builder.shard)
        self.inputs = Linear(builder, q, k, v, in_features=heads.hidden, bias=bias)
        self.gate_width = len(gates)
        self.q_norm, self.k_norm = _norm(builder, "q_norm", width), _norm(builder, "k_norm", width)
        self.out = heads.output(builder, bias)

    def __call__(self, x: Tensor, angles: Tensor, batch: Batch) -> Tensor:
        projected = self.inputs(x)
        q, k, v = self.attend.split(projected[:, self.gate_width :])
        attended = self.attend(self.q_norm(q), self.k_norm(k), v, angles, batch)
        return self.out(sigmoid_gate(attended, projected[:, : self.gate_width]))


def _mixer(builder: Builder, config: Config, attends: bool) -> Mixer:
    if attends:
        return GatedAttention(builder.at("self_attn"), config)
    return DeltaNet(builder.at("linear_attn"), config)


def _mlp(builder: Builder, config: Config) -> Callable[[Tensor], Tensor]:
    if not config.get("num_experts"):
        return GatedMLP(builder, config["hidden_size"], config["intermediate_size"])
    shared_inner = config["shared_expert_intermediate_size"]
    return qwen_mixture(builder, config, normalise=True, shared_inner=shared_inner)


def _layer(builder: Builder, config: Config, attends: bool) -> DecoderLayer:
    hidden = config["hidden_size"]
    return DecoderLayer(
        _norm(builder, "input_layernorm", hidden),
        _mixer(builder, config, attends),
        _norm(builder, "post_attention_layernorm", hidden),
        _mlp(builder.at("mlp"), config),
    )


def qwen3_5(builder: Builder) -> Decoder:
    """In plain text the axes of multimodal RoPE agree, so this builds ordinary RoPE."""
    config = builder.config.text
    body = builder.at_first("model.language_model", "model", holding="embed_tokens")
    embedding, head = vocabularies(builder, body, config)
    layers = [_layer(body.at(f"layers.{index}"), config, has_attention(config, index)) for index in config.layers]
    partial = Config({"partial_rotary_factor": 0.25, **config.values})
    rope = Rope(partial, Heads.of(config).width, builder.device)
    return Decoder(embedding, layers, _norm(body, "norm", config["hidden_size"]), head, rope)


def qwen3_5_mtp(builder: Builder, target: Decoder) -> MtpModel:
    config, mtp = builder.config.text, builder.at("mtp")
    hidden = config["hidden_size"]
    return MtpModel(
        target,
        embedding_norm=_norm(mtp, "pre_fc_norm_embedding", hidden),
        feature_norm=_norm(mtp, "pre_fc_norm_hidden", hidden),
        join=Linear(mtp, Projection("fc", hidden), in_features=2 * hidden),
        layer=_layer(mtp.at("layers.0"), config, attends=True),
        norm=_norm(mtp, "norm", hidden),
        feature_width=hidden,
    )
