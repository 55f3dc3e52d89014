"""Mistral and Ministral, which are Llama with sliding windows, and Mixtral, which has experts."""

from collections.abc import Callable

from torch import Tensor

from clearance.engines.native.architectures.mistral import expert_count, query_scaling
from clearance_kernels.ops.gates import scale_queries
from clearance_kernels.ops.routing import Routing
from clearance_runtime.layers.attention import Attention, Heads
from clearance_runtime.layers.batch import Batch
from clearance_runtime.layers.experts import MixtureOfExperts, Router
from clearance_runtime.layers.grouped_linear import EXPERT_NAMES, ExpertSizes
from clearance_runtime.layers.mlp import GatedMLP
from clearance_runtime.layers.norm import RMSNorm
from clearance_runtime.layers.rope import Rope
from clearance_runtime.loading.builder import Builder
from clearance_runtime.models.decoder import Decoder, DecoderLayer
from clearance_runtime.models.language_model import find_body, load_layers, load_vocabularies


class SharpeningAttention(Attention):
    """Ministral 3's queries grow with their position."""

    def __init__(self, builder: Builder, heads: Heads, window: int, period: int, strength: float) -> None:
        super().__init__(builder, heads, window=window)
        self.period, self.strength = period, strength

    def __call__(self, x: Tensor, angles: Tensor | None, batch: Batch) -> Tensor:
        q, k, v = self.attend.split(self.qkv(x))
        q = scale_queries(q, batch.positions, self.period, self.strength, 0)
        return self.out(self.attend(q, k, v, angles, batch))


def _dense(layer: Builder) -> GatedMLP:
    config = layer.config.text
    return GatedMLP(layer.at("mlp"), config["hidden_size"], config["intermediate_size"])


def _mixture(layer: Builder) -> MixtureOfExperts:
    """Under the published names, or under those that transformers 5 gives its modules."""
    config, renamed = layer.config.text, layer.has_layer("mlp")
    block = layer.at("mlp" if renamed else "block_sparse_moe")
    sizes = ExpertSizes(expert_count(config), config["hidden_size"], config["intermediate_size"])
    router = Router(block, "gate", sizes, Routing(config["num_experts_per_tok"], softmax=True, normalise=True))
    return MixtureOfExperts(block, sizes, router, names=EXPERT_NAMES if renamed else ("w1", "w3", "w2"))


def _decoder(builder: Builder, mlp: Callable[[Builder], Callable[[Tensor], Tensor]], usual_theta: float) -> Decoder:
    config, body = builder.config.text, find_body(builder)
    heads, eps, scaling = Heads.of(config), config["rms_norm_eps"], query_scaling(config)

    def layer(at: Builder, index: int, window: int) -> DecoderLayer:
        own = at.at("self_attn")
        return DecoderLayer(
            RMSNorm.load(at, "input_layernorm", heads.hidden, eps),
            SharpeningAttention(own, heads, window, *scaling) if scaling else Attention(own, heads, window=window),
            RMSNorm.load(at, "post_attention_layernorm", heads.hidden, eps),
            mlp(at),
        )

    # Mistral Small 3.1's config is silent, which means tied, and yet it has a head. Random weights cannot tell.
    usually_tied = builder.config.values.get("model_type") == "mistral3" and not builder.is_random
    embedding, head = load_vocabularies(builder, body, usually_tied)
    layers, norm = load_layers(body, layer), RMSNorm.load(body, "norm", heads.hidden, eps)
    return Decoder(embedding, layers, norm, head, Rope(config, heads.width, builder.device, usual_theta))


def mistral(builder: Builder) -> Decoder:
    return _decoder(builder, _dense, 1e4)


def mixtral(builder: Builder) -> Decoder:
    return _decoder(builder, _mixture, 1e6)
