"""DeepSeek's multi-token prediction layer, which its checkpoints number as if it followed the last layer."""

from clearance_runtime.loading.builder import Builder, Part
from clearance_runtime.models.decoder import Decoder
from clearance_runtime.models.deepseek import deepseek_layer, deepseek_norm
from clearance_runtime.models.mtp import Mtp


def deepseek_mtp(builder: Builder, target: Decoder) -> Mtp:
    """The checkpoint repeats the embedding and the head in this layer. Those copies are not loaded."""
    hidden = builder.config["hidden_size"]
    layer = builder.at(f"model.layers.{builder.config['num_hidden_layers']}")
    return Mtp(
        target,
        embedding_norm=deepseek_norm(layer, "enorm"),
        feature_norm=deepseek_norm(layer, "hnorm"),
        join=layer.matrix(Part("eh_proj", hidden), in_features=2 * hidden),
        layer=deepseek_layer(layer, with_experts=True),
        norm=deepseek_norm(layer, "shared_head.norm"),
        feature_width=hidden,
    )
