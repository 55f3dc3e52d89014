"""Model facts: a config.json, read without transformers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from clearance.advisories.advisory import Advisory
from clearance.facts.modules import ModuleFiles

MAX_LAYERS = 4096
TEXT_SECTIONS = ("text_config", "llm_config", "language_config", "thinker_config", "transformer_layer_config")
_ROPE_KEYS = ("rope_scaling", "rope_parameters")

_MISTRAL = {
    "max_position_embeddings": 131072,
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rms_norm_eps": 1e-5,
}

# What transformers assumes where a checkpoint's config is silent.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "gemma3_text": {
        "max_position_embeddings": 131072,
        "vocab_size": 262208,
        "hidden_size": 2304,
        "intermediate_size": 9216,
        "num_hidden_layers": 26,
        "head_dim": 256,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "query_pre_attn_scalar": 256,
        "rms_norm_eps": 1e-6,
        "sliding_window": 4096,
        "sliding_window_pattern": 6,
        "tie_word_embeddings": True,
    },
    "mistral": _MISTRAL | {"rms_norm_eps": 1e-6, "sliding_window": 4096},
    "ministral": _MISTRAL | {"rms_norm_eps": 1e-6, "sliding_window": 4096},
    "ministral3": _MISTRAL
    | {"max_position_embeddings": 262144, "vocab_size": 131072, "num_hidden_layers": 34, "head_dim": 128},
    "mixtral": _MISTRAL | {"num_local_experts": 8, "num_experts_per_tok": 2},
    "phi3": {
        "max_position_embeddings": 4096,
        "original_max_position_embeddings": 4096,
        "vocab_size": 32064,
        "hidden_size": 3072,
        "intermediate_size": 8192,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "rms_norm_eps": 1e-5,
    },
    "gemma2": {"sliding_window_pattern": 2, "tie_word_embeddings": True},
    "gemma": {"tie_word_embeddings": True},
    "qwen3_5_text": {"full_attention_interval": 4},
    "qwen3_5_moe_text": {"full_attention_interval": 4},
    "opt": {"tie_word_embeddings": True},
    "llama": {"num_attention_heads": 32, "hidden_size": 4096, "num_hidden_layers": 32},
}


class LayerKind(StrEnum):
    FULL = "full_attention"
    SLIDING = "sliding_attention"
    CHUNKED = "chunked_attention"
    MLA = "mla"
    SPARSE_MLA = "sparse_mla"  # MLA behind an indexer
    GATED_DELTA = "gated_delta_net"
    MAMBA = "mamba"  # short convolutions too
    LINEAR = "linear_attention"
    NONE = "none"  # a feed-forward block that counts as a layer

    @property
    def is_recurrent(self) -> bool:
        return self in (LayerKind.GATED_DELTA, LayerKind.MAMBA, LayerKind.LINEAR)


@dataclass(frozen=True, eq=False)
class ModelFacts:
    """Accessors return None where the config is silent or holds nonsense."""

    config: Mapping[str, Any]
    name: str = ""
    commit: str | None = None
    parameters: Mapping[str, int] | None = None  # by safetensors dtype, where the hub gives them
    has_pooling_modules: bool = False  # sentence-transformers' modules.json lies beside the config
    has_quantization_file: bool = False  # a file beside the config says how the weights are quantised
    is_whole: bool = False  # the weights lie there too, so a file that is not there was not merely left out of a copy
    module_files: ModuleFiles | None = None  # modules.json and the files that it names, where they were read

    def with_overrides(self, overrides: Mapping[str, Any]) -> "ModelFacts":
        """Apply --hf-overrides: a nested config is updated, and any other value is replaced."""
        return replace(self, config=_updated(self.config, overrides), parameters=None) if overrides else self

    @cached_property
    def text(self) -> Mapping[str, Any]:
        """The language model's part of the config."""
        text = self.config
        for _ in range(2):
            text = next((text[key] for key in TEXT_SECTIONS if isinstance(text.get(key), Mapping)), text)
        return {**_DEFAULTS.get(str(text.get("model_type")), {}), **text}

    def number(self, *keys: str) -> int | None:
        """The first of these keys that holds a positive whole number in the text config."""
        for key in keys:
            value = self.text.get(key)
            if type(value) in (int, float) and value is not None and 1 <= value < 2**63:
                return int(value)
        return None

    @cached_property
    def architectures(self) -> tuple[str, ...]:
        names = self.config.get("architectures")
        return tuple(str(name) for name in names) if isinstance(names, list) else ()

    @property
    def architecture(self) -> str | None:
        return self.architectures[0] if self.architectures else None

    @cached_property
    def model_type(self) -> str:
        return str(self.config.get("model_type", ""))

    @cached_property
    def text_model_type(self) -> str:
        return str(self.text.get("model_type", self.model_type))

    @property
    def dtype(self) -> str | None:
        found = (part.get(key) for part in (self.config, self.text) for key in ("dtype", "torch_dtype"))
        return next((name.removeprefix("torch.") for name in found if isinstance(name, str)), None)

    @property
    def hidden_size(self) -> int | None:
        return self.number("hidden_size", "n_embd", "d_model")

    @property
    def num_layers(self) -> int | None:
        count = self.number("num_hidden_layers", "n_layer", "num_layers", "n_layers")
        return count if count and count <= MAX_LAYERS else None

    @property
    def num_heads(self) -> int | None:
        return self.number("num_attention_heads", "n_head", "n_heads")

    @property
    def num_kv_heads(self) -> int | None:
        if self.is_mla or self.text.get("multi_query") is True:
            return 1
        keys = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num", "num_attention_groups")
        return self.number(*keys) or self.num_heads

    @property
    def head_size(self) -> int | None:
        """As an attention backend sees it: under MLA, the width of the compressed cache."""
        if rank := self.number("kv_lora_rank"):
            return rank + (self.number("qk_rope_head_dim") or 0)
        derived = self.hidden_size // self.num_heads if self.hidden_size and self.num_heads else None
        return self.number("head_dim") or derived

    @property
    def vocab_size(self) -> int | None:
        return self.number("vocab_size", "padded_vocab_size")

    @property
    def num_experts(self) -> int:
        return self.number("n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts") or 0

    @property
    def expert_size(self) -> int | None:
        if isinstance(self.text.get("moe_intermediate_size"), list):
            return None  # it differs by layer or by modality
        return self.number("moe_intermediate_size", "expert_intermediate_size", "intermediate_size")

    @property
    def mtp_layers(self) -> int:
        return self.number("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules") or 0

    @property
    def is_mla(self) -> bool:
        return self.number("kv_lora_rank") is not None or self.is_sparse

    @property
    def is_sparse(self) -> bool:
        return self.number("index_topk") is not None

    @cached_property
    def is_hybrid(self) -> bool:
        return any(kind.is_recurrent for kind in self.layer_kinds)

    @property
    def is_multimodal(self) -> bool:
        nested = any(self.config.get(key) for key in ("vision_config", "audio_config", "thinker_config", "visual"))
        return nested or "mm_vision_tower" in self.config

    @property
    def sliding_window(self) -> int | None:
        return None if self.text.get("use_sliding_window") is False else self.number("sliding_window")

    @property
    def attention_boundaries(self) -> tuple[int, ...]:
        """The lengths from which some layer no longer attends to every token."""
        sizes = {
            LayerKind.SLIDING: self.sliding_window,
            LayerKind.CHUNKED: self.number("attention_chunk_size"),
            LayerKind.SPARSE_MLA: self.number("index_topk"),
        }
        return tuple(sorted({size for kind, size in sizes.items() if size and kind in self.layer_kinds}))

    @cached_property
    def quantization(self) -> Mapping[str, Any]:
        """The checkpoint's quantization_config; empty if it has none."""
        found = (part.get(key) for part in (self.config, self.text) for key in ("quantization_config", "quantization"))
        return next((section for section in found if isinstance(section, Mapping)), {})

    @property
    def quant_method(self) -> str | None:
        return str(self.quantization.get("quant_method", "unknown")).lower() if self.quantization else None

    @cached_property
    def layer_kinds(self) -> tuple[LayerKind, ...]:
        """One for each layer; empty if the config does not say how many there are."""
        return tuple(self._layer_kind(index) for index in range(self.num_layers or 0))

    def per_layer(self, key: str, index: int) -> Any:
        """One layer's entry in a list or pattern string of the text config."""
        entries = self.text.get(key)
        return entries[index] if isinstance(entries, list | str) and index < len(entries) else None

    def _layer_kind(self, index: int) -> LayerKind:
        named = self.per_layer("layer_types", index) or self.per_layer("layers_block_type", index)
        letter = self.per_layer("hybrid_override_pattern", index)
        if named in ("mamba", "conv") or letter == "M" or self.model_type in ("mamba", "mamba2", "falcon_mamba"):
            return LayerKind.MAMBA
        if named in ("moe", "mlp") or letter in ("E", "-"):
            return LayerKind.NONE
        period = self.number("attn_layer_period")
        if period and index % period != self.text.get("attn_layer_offset"):
            return LayerKind.MAMBA
        interval = self.number("full_attention_interval")
        if named == "linear_attention" or (named is None and interval and (index + 1) % interval):
            return LayerKind.GATED_DELTA if self.number("linear_num_value_heads") else LayerKind.LINEAR
        if self.per_layer("attn_type_list", index) == 0 or index + 1 in self._delta_layers:
            return LayerKind.LINEAR
        if self.is_mla:
            return LayerKind.SPARSE_MLA if self.is_sparse else LayerKind.MLA
        return self._attention_kind(index, named)

    @cached_property
    def _delta_layers(self) -> set[int]:
        section = self.text.get("linear_attn_config")
        return layer_numbers(section.get("kda_layers") if isinstance(section, Mapping) else None)

    def _attention_kind(self, index: int, named: object) -> LayerKind:
        if self.text_model_type.startswith("llama4") and self.number("attention_chunk_size"):
            has_rope = self.per_layer("no_rope_layers", index)
            if has_rope is None:
                has_rope = (index + 1) % (self.number("no_rope_layer_interval", "nope_layer_interval") or 4)
            return LayerKind.CHUNKED if has_rope else LayerKind.FULL
        if not self.sliding_window:
            return LayerKind.FULL
        if named is not None:
            slides = named == "sliding_attention"
        elif (marked := self.per_layer("hybrid_layer_pattern", index)) is not None:
            slides = bool(marked)
        elif pattern := self.number("sliding_window_pattern"):
            slides = (index + 1) % pattern != 0
        else:
            slides = index >= (self.number("max_window_layers") or 0)
        return LayerKind.SLIDING if slides else LayerKind.FULL


def layer_numbers(listed: object) -> set[int]:
    """A config's list of layers, as a set, since each layer is looked up in it."""
    return {layer for layer in listed if isinstance(layer, int)} if isinstance(listed, list) else set()


def _updated(config: Mapping[str, Any], overrides: Mapping[str, Any], *, nested: bool = False) -> dict[str, Any]:
    """Inside a nested config every mapping is updated, at any depth."""
    updated = dict(config)
    for key, value in overrides.items():
        if key in _ROPE_KEYS:  # two names for one section
            old = [updated.pop(name, None) for name in _ROPE_KEYS]
            updated[key] = old[0] or old[1]
        merges = (nested or key.endswith("_config")) and isinstance(updated.get(key), Mapping)
        updated[key] = _updated(updated[key], value, nested=True) if merges and isinstance(value, Mapping) else value
    return updated


class Gap(StrEnum):
    """Why a model's facts are missing."""

    NOT_FOUND = "not-found"  # the hub has no such model or revision: the only gap that is proof
    NO_ACCESS = "no-access"  # gated or private
    HUB_DOWN = "hub-down"  # unreachable, failing or too slow
    OFFLINE = "offline"
    NOT_ON_HUB = "not-on-hub"  # a path or URI that only the pod can read
    UNREADABLE = "unreadable"  # there is no usable config.json


@dataclass(frozen=True)
class Missing:
    gap: Gap
    detail: str = ""


@dataclass(frozen=True)
class Facts:
    """The facts that one workload needs."""

    target: ModelFacts | Missing = field(default=Missing(Gap.OFFLINE))
    draft: ModelFacts | Missing | None = None  # None when no draft model is named
    advisories: tuple[Advisory, ...] = ()  # a team's own, beside the shipped ones
    likely: ModelFacts | None = None  # with no target: the hub model that its path is named after
    adapters: Mapping[str, ModelFacts | Missing] = field(default_factory=dict)  # each adapter_config.json, by path
    adapter_bases: Mapping[str, ModelFacts] = field(default_factory=dict)  # the models that those name, by hub id
