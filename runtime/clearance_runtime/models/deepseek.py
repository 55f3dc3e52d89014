"""DeepSeek V3, and V3.2, which adds the indexer: latent attention, and experts that are chosen by groups."""

import torch

from clearance_kernels.ops.routing import Routing
from clearance_runtime.layers.experts import MixtureOfExperts, Router, SharedExpert
from clearance_runtime.layers.latent import LatentAttention
from clearance_runtime.layers.linear import GatedMLP
from clearance_runtime.layers.norm import RMSNorm
from clearance_runtime.layers.rope import Rope
from clearance_runtime.loading.builder import Builder
from clearance_runtime.loading.config import Config
from clearance_runtime.loading.experts import ExpertShape
from clearance_runtime.models.decoder import Decoder, DecoderLayer
from clearance_runtime.models.llama import vocabularies


def has_experts(config: Config, layer: int) -> bool:
    if kinds := config.get("mlp_layer_types"):
        return bool(kinds[layer] == "sparse")
    return bool(layer >= config["first_k_dense_replace"])


def deepseek_norm(builder: Builder, name: str) -> RMSNorm:
    return RMSNorm.load(builder, name, builder.config["hidden_size"], builder.config.get("rms_norm_eps", 1e-6))


def _mixture(builder: Builder, config: Config) -> MixtureOfExperts:
    shape = ExpertShape(config["n_routed_experts"], config["hidden_size"], config["moe_intermediate_size"])
    routing = Routing(
        config["num_experts_per_tok"],
        normalise=config.get("norm_topk_prob", True),
        scale=config["routed_scaling_factor"],
        bias=builder.keep(builder.read("gate.e_score_correction_bias", shape.count), torch.float32),
        groups=config["n_group"],
        top_groups=config["topk_group"],
    )
    shared = None
    if count := config.unless_null("n_shared_experts", 1):
        shared = SharedExpert(GatedMLP(builder.at("shared_experts"), shape.hidden, count * shape.inner))
    return MixtureOfExperts(builder, shape, Router(builder, "gate", shape, routing, wide=True), shared)


def deepseek_layer(builder: Builder, with_experts: bool) -> DecoderLayer:
    config, mlp = builder.config, builder.at("mlp")
    return DecoderLayer(
        deepseek_norm(builder, "input_layernorm"),
        LatentAttention(builder.at("self_attn"), config),
        deepseek_norm(builder, "post_attention_layernorm"),
        _mixture(mlp, config) if with_experts else GatedMLP(mlp, config["hidden_size"], config["intermediate_size"]),
    )


def deepseek(builder: Builder) -> Decoder:
    config, body = builder.config, builder.at("model")
    config.require("hidden_act", "silu")
    config.require("scoring_func", "sigmoid")
    config.require("topk_method", "noaux_tc")
    config.require("moe_layer_freq", 1)
    config.require("attention_bias", False)
    config.require("mlp_bias", False)
    embedding, head = vocabularies(builder, body, config)
    layers = [
        deepseek_layer(body.at(f"layers.{index}"), has_experts(config, index))
        for index in range(config["num_hidden_layers"])
    ]
    rope = Rope(config, config["qk_rope_head_dim"], builder.device)
    return Decoder(embedding, layers, deepseek_norm(body, "norm"), head, rope)
