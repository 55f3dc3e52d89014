"""What our engine supports of an architecture: one record, which admission and the runtime both read.

A record names the runtime's code as `module:name` below `clearance_runtime`, since admission must not import torch.
Its `check` functions read every key that this code will read, and raise `ConfigError` for what it could not build.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from clearance.engines.native import architectures
from clearance.engines.native.config import Config
from clearance.engines.native.records import records_in
from clearance.facts.model import ModelFacts


@dataclass(frozen=True, kw_only=True)
class Mtp:
    """A multi-token prediction layer, which lies in the target's own checkpoint."""

    model: str  # takes a Builder and the target
    check: Callable[[Config], None] | None = None  # of the text config, beyond what the target's layers read


@dataclass(frozen=True, kw_only=True)
class Vision:
    """A vision tower. A multimodal checkpoint whose record has none serves text only."""

    tower: str  # takes a Builder
    processor: str  # turns an image into the tower's input
    check: Callable[[Config], None]  # of the whole config
    heads: Callable[[Config], int]  # the tower's, which tensor parallelism must divide
    processor_options: tuple[str, ...]  # the keys of --mm-processor-kwargs that it takes
    size_edges: tuple[str, ...] = ()  # the keys of their `size`, if it takes one
    usual_size: int = 0  # a `longest_edge` to suggest
    needs_tokenizer: bool = False  # the processor marks an image's tiles with tokens that only the tokenizer knows
    is_optional: bool = False  # unless images are asked for, the tower is left out where it would be in text's way


@dataclass(frozen=True, kw_only=True)
class Architecture:
    title: str  # for docs/models.md
    names: tuple[str, ...]  # as in `architectures` in config.json
    model: str  # takes a Builder
    check: Callable[[Config], None]  # of the text config
    causal: bool = True  # false for an encoder, which can only be pooled
    eagle3: bool = True  # the model is a `Decoder`, which can give a head its hidden states
    mtp: Mtp | None = None
    vision: Vision | None = None
    real_weights: str | None = None  # a published checkpoint that the tests compare with transformers


@cache
def all_architectures() -> Mapping[str, Architecture]:
    """By each of their names."""
    by_name: dict[str, Architecture] = {}
    for record in records_in(architectures, Architecture):
        for name in record.names:
            if by_name.setdefault(name, record) is not record:
                raise ValueError(f"two records describe {name}")
    return by_name


def architecture_of(model: ModelFacts) -> Architecture | None:
    """The first of the config's architectures that our engine implements. A decoder may be saved without its head."""
    known = all_architectures()
    headed = (f"{name.removesuffix('Model')}ForCausalLM" for name in model.architectures if name.endswith("Model"))
    return next((known[name] for name in (*model.architectures, *headed) if name in known), None)
