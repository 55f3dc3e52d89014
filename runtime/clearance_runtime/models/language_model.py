"""A language model's place in its checkpoint, whether it was saved alone or beside a vision tower."""

import logging
from collections.abc import Callable

import torch

from clearance.engines.native.architectures.common import sliding_windows
from clearance_runtime.layers.vocabulary import Embedding, LMHead
from clearance_runtime.loading.builder import Builder
from clearance_runtime.models.decoder import DecoderLayer

logger = logging.getLogger(__name__)

_BODIES = ("model", "language_model.model", "model.language_model", "model.language_model.model", "language_model", "")


def find_body(builder: Builder) -> Builder:
    """Releases of transformers differ in where they save it."""
    return builder.at_first(*_BODIES, holding="embed_tokens")


def load_layers(body: Builder, layer: Callable[[Builder, int, int], DecoderLayer]) -> list[DecoderLayer]:
    """`layer` also takes its index and its window, which is 0 if no request can outgrow it."""
    longest = body.max_model_len
    windows = (0 if longest and window >= longest else window for window in sliding_windows(body.config.text))
    return [layer(body.at(f"layers.{index}"), index, window) for index, window in enumerate(windows)]


def load_vocabularies(builder: Builder, body: Builder, usually_tied: bool = False) -> tuple[Embedding, LMHead]:
    """As in transformers, a stored head that is not a copy of the embedding is used even if the config ties them."""
    config, root = builder.config.text, builder.at_first("", "language_model", holding="lm_head")
    shape = config["vocab_size"], config["hidden_size"]
    embedding = Embedding(body, "embed_tokens", *shape)
    said = builder.config.get("tie_word_embeddings", config.get("tie_word_embeddings"))
    if usually_tied if said is None else said:
        if not root.has_layer("lm_head") or _is_copy(root, body, shape):
            return embedding, embedding
        if said:
            logger.warning("config.json ties lm_head to the embedding, but the checkpoint has its own, which is used")
    return embedding, LMHead(root, "lm_head", *shape)


def _is_copy(root: Builder, body: Builder, shape: tuple[int, int]) -> bool:
    if not root.shape("lm_head.weight") == body.shape("embed_tokens.weight") == shape:
        return False
    head, embedding = root.read("lm_head.weight", *shape), body.read("embed_tokens.weight", *shape)
    return head.dtype == embedding.dtype and torch.equal(head, embedding)
