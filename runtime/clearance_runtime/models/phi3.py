"""Phi-3 and Phi-4: Llama's layers with their projections stacked, and LongRoPE."""

import torch

from clearance.engines.native.architectures.phi3 import long_rope, unscaled
from clearance_runtime.layers.attention import Attention, Heads
from clearance_runtime.layers.mlp import GatedMLP
from clearance_runtime.layers.norm import RMSNorm
from clearance_runtime.layers.rope import Rope
from clearance_runtime.loading.builder import Builder
from clearance_runtime.models.decoder import Decoder, DecoderLayer
from clearance_runtime.models.language_model import find_body, load_layers, load_vocabularies


def _rope(builder: Builder, head_width: int) -> Rope:
    """One set of factors serves every request: a switch at the original length would spoil the keys in the cache."""
    config = builder.config.text
    rope = Rope(unscaled(config), head_width, builder.device)
    if scaling := long_rope(config):
        is_long = (builder.max_model_len or 0) > scaling.original_length
        rope.frequencies /= torch.tensor(scaling.long if is_long else scaling.short, device=builder.device)
        rope.scale = scaling.magnitude
    return rope


def phi3(builder: Builder) -> Decoder:
    config, body = builder.config.text, find_body(builder)
    heads, eps = Heads.of(config), config["rms_norm_eps"]

    def layer(at: Builder, index: int, window: int) -> DecoderLayer:
        return DecoderLayer(
            RMSNorm.load(at, "input_layernorm", heads.hidden, eps),
            Attention(at.at("self_attn"), heads, window=window, stacked_as="qkv_proj"),
            RMSNorm.load(at, "post_attention_layernorm", heads.hidden, eps),
            GatedMLP(at.at("mlp"), heads.hidden, config["intermediate_size"], stacked_as="gate_up_proj"),
        )

    embedding, head = load_vocabularies(builder, body)
    layers, norm = load_layers(body, layer), RMSNorm.load(body, "norm", heads.hidden, eps)
    return Decoder(embedding, layers, norm, head, _rope(builder, heads.width))
