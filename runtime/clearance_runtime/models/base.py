"""What the runner gives a model, and what it expects back."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from clearance_kernels.metadata import AttentionMetadata, IndexerMetadata, LatentMetadata, StateMetadata


@dataclass(frozen=True)
class Batch:
    """Views of the runner's fixed buffers."""

    token_ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    rope_positions: Tensor  # [tokens, 3], for multimodal RoPE; each axis equals `positions` in plain text
    attention: AttentionMetadata
    latent: LatentMetadata
    indexer: IndexerMetadata
    state: StateMetadata
    # [tokens, feature_width]. A drafter's are the target's hidden states; a vision model's are image features.
    features: Tensor
    has_features: Tensor  # [tokens]; 1 where an image stands. Other rows of a vision model's `features` are zeros


class Model(Protocol):
    """`forward` and `logits` use only kernel operations and views, so that they can be captured."""

    feature_width: int  # 0 if it takes no features

    def forward(self, batch: Batch) -> tuple[Tensor, ...]:
        """The last layer's normalised output, then whatever else a drafter has asked for. Each is [tokens, width]."""

    def logits(self, hidden: Tensor) -> Tensor:
        """[rows, vocabulary], whole on every rank."""
