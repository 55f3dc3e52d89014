"""Which of a model's matrices our engine lets an adapter change."""

import re
from collections.abc import Iterator

from clearance.engines.native.matrices import Matrix, matrices
from clearance.facts.model import ModelFacts

EMBEDDING, HEAD = "embed_tokens", "lm_head"

_WRAPPERS = re.compile(r"(?:(?:base_model|model|language_model|text_model|decoder)\.)*")
_WHY_FIXED = {
    "experts": "the routed experts",
    "kv_b_proj": "latent attention's kv_b_proj",  # it is folded into the queries and the output
    "embed_positions": "the position embedding",
}


def short_name(name: str) -> str:
    """Without the modules around the language model, which differ among checkpoints and versions of transformers."""
    return _WRAPPERS.sub("", name, count=1)


def why_fixed(name: str) -> str | None:
    """What a module is, if it is of a kind that takes no adapter."""
    return next((_WHY_FIXED[part] for part in name.split(".") if part in _WHY_FIXED), None)


def adaptable(model: ModelFacts) -> dict[str, Matrix]:
    """By their short names. A head that is tied to the embedding is adapted apart from it, as in PEFT."""
    found = {short_name(matrix.name): matrix for matrix in matrices(model) if not why_fixed(matrix.name)}
    if EMBEDDING not in found:  # an encoder
        return {}
    return {HEAD: found[EMBEDDING], **found, **{matrix.name: matrix for matrix in _too_small_to_weigh(model, found)}}


def _too_small_to_weigh(model: ModelFacts, others: dict[str, Matrix]) -> Iterator[Matrix]:
    """What `matrices` leaves out: OPT's projections of a narrower embedding, and the gate of Qwen's shared expert."""
    hidden, width = model.hidden_size or 0, others[EMBEDDING].columns
    if width != hidden:
        yield from (Matrix("project_in", hidden, width), Matrix("project_out", width, hidden))
    for name in others:
        if name.endswith("mlp.shared_expert.down_proj"):
            yield Matrix(f"{name.removesuffix('.down_proj')}_gate", 1, hidden)
