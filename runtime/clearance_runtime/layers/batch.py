"""What the runner gives a model, and a model its layers."""

from dataclasses import dataclass

from torch import Tensor

from clearance_kernels.metadata import AttentionMetadata, IndexerMetadata, LatentMetadata, StateMetadata


@dataclass(frozen=True)
class Batch:
    """Views of the runner's fixed buffers."""

    token_ids: Tensor  # [tokens]
    token_types: Tensor  # [tokens]; 1 in the second text of an encoder's pair
    positions: Tensor  # [tokens]
    rope_positions: Tensor  # [tokens, 3], for multimodal RoPE; each axis equals `positions` in plain text
    adapters: Tensor  # [tokens]; 0 for the base model, and for padding
    attention: AttentionMetadata
    latent: LatentMetadata
    indexer: IndexerMetadata
    state: StateMetadata
    # [tokens, feature_width]. A drafter's are the target's hidden states; a vision model's are image features.
    features: Tensor
    has_features: Tensor  # [tokens]; 1 where an image stands. Other rows of a vision model's `features` are zeros
