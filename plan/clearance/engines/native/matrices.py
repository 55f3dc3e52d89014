"""The matrices that our engine loads for a model, under the names that Transformers gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from clearance.engines.native.architectures.bert import MODEL_TYPES
from clearance.engines.native.eagle3 import LAYER_IDS, is_eagle3
from clearance.facts.model import LayerKind, ModelFacts
from clearance.memory.parameters import feed_forward_blocks, is_gated

_FUSED = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"), ("w1", "w3"))


@dataclass(frozen=True)
class Matrix:
    name: str
    rows: int
    columns: int
    split: Literal["rows", "columns"] | None = "rows"  # what tensor parallelism shares out
    most_ranks: int | None = None  # beyond this many, ranks repeat each other's share
    count: int = 1  # of experts, which the first stands for
    kept_as: Literal["dtype", "activations"] | None = None  # the type that it has whatever the format

    @property
    def fused(self) -> tuple[str, ...]:
        """The names of the matrices that run as one with it, itself included."""
        parent, _, last = self.name.rpartition(".")
        return tuple(f"{parent}.{name}" for names in _FUSED if last in names for name in names) or (self.name,)

    def under(self, prefix: str) -> "Matrix":
        return replace(self, name=f"{prefix}.{self.name}")


def matrices(model: ModelFacts) -> Iterator[Matrix]:
    """Of the language model, or of an EAGLE-3 head. The config must have its main shapes."""
    hidden, words = model.hidden_size or 0, model.vocab_size or 0
    if model.model_type in MODEL_TYPES:
        yield from _encoder(model, hidden, words)
        return
    is_opt = model.text_model_type == "opt"
    if is_eagle3(model):
        body, layers = "", model.config.get(LAYER_IDS)
        yield Matrix("fc", hidden, hidden * (len(layers) if isinstance(layers, list) else 3), None)
        known = model.config.get("draft_vocab_size")
        yield Matrix("lm_head", known if type(known) is int and 0 < known < words else words, hidden)
    else:
        body, width = "model.decoder." if is_opt else "model.", model.number("word_embed_proj_dim") or hidden
        yield Matrix(f"{body}embed_tokens", words, width)
        if not model.config.get("tie_word_embeddings", model.text.get("tie_word_embeddings", is_opt)):
            yield Matrix("lm_head", words, width)
    if is_opt:
        yield Matrix(f"{body}embed_positions", model.number("max_position_embeddings") or 0, hidden, None)
    blocks = feed_forward_blocks(model, hidden)
    for index, kind in enumerate(model.layer_kinds):
        layer = (*_mixer(model, kind, hidden), *_feed_forward(model, hidden, *blocks.get(index, (0, 0, 0))))
        yield from (matrix.under(f"{body}layers.{index}") for matrix in layer)


def mtp_matrices(model: ModelFacts) -> Iterator[Matrix]:
    """One more layer, with attention, and the matrix that joins its two inputs."""
    hidden, depth = model.hidden_size or 0, len(model.layer_kinds)
    prefix, join = ("mtp.layers.0", "mtp.fc") if model.is_hybrid else (f"model.layers.{depth}", None)
    yield Matrix(join or f"{prefix}.eh_proj", hidden, 2 * hidden, None)
    kind = LayerKind.FULL if model.is_hybrid else model.layer_kinds[-1]
    block = feed_forward_blocks(model, hidden).get(depth - 1, (0, 0, 0))
    yield from (
        matrix.under(prefix) for matrix in (*_mixer(model, kind, hidden), *_feed_forward(model, hidden, *block))
    )


def _encoder(model: ModelFacts, hidden: int, words: int) -> Iterator[Matrix]:
    inner, positions = (model.number(key) or 0 for key in ("intermediate_size", "max_position_embeddings"))
    yield Matrix("embeddings.word_embeddings", words, hidden)
    yield Matrix("embeddings.position_embeddings", positions, hidden, None, kept_as="dtype")
    layer = (
        *(Matrix(f"attention.self.{name}", hidden, hidden) for name in ("query", "key", "value")),
        Matrix("attention.output.dense", hidden, hidden, "columns"),
        Matrix("intermediate.dense", inner, hidden),
        Matrix("output.dense", hidden, inner, "columns"),
    )
    yield from (matrix.under(f"encoder.layer.{index}") for index in range(model.num_layers or 0) for matrix in layer)


def _mixer(model: ModelFacts, kind: LayerKind, hidden: int) -> Iterator[Matrix]:
    if kind is LayerKind.GATED_DELTA:
        return (matrix.under("linear_attn") for matrix in _delta_net(model, hidden))
    return (matrix.under("self_attn") for matrix in (_latent if model.is_mla else _attention)(model, hidden))


def _attention(model: ModelFacts, hidden: int) -> Iterator[Matrix]:
    queries, kv_heads = (model.num_heads or 0) * (model.head_size or 0), model.num_kv_heads or 1
    keys = kv_heads * (model.head_size or 0)
    if model.text_model_type == "phi3":
        yield Matrix("qkv_proj", queries + 2 * keys, hidden)
    else:
        yield Matrix("q_proj", queries * (2 if model.is_hybrid else 1), hidden)  # Qwen3.5's also holds a gate
        yield from (Matrix(name, keys, hidden, most_ranks=kv_heads) for name in ("k_proj", "v_proj"))
    yield Matrix("out_proj" if model.text_model_type == "opt" else "o_proj", hidden, queries, "columns")


def _latent(model: ModelFacts, hidden: int) -> Iterator[Matrix]:
    keys = ("kv_lora_rank", "q_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim")
    rank, query_rank, rotary, plain, value = (model.number(key) or 0 for key in keys)
    heads = model.num_heads or 0
    if query_rank:
        yield Matrix("q_a_proj", query_rank, hidden, None)
    yield Matrix("q_b_proj" if query_rank else "q_proj", heads * (plain + rotary), query_rank or hidden)
    yield Matrix("kv_a_proj_with_mqa", rank + rotary, hidden, None)
    yield Matrix("kv_b_proj", heads * (plain + value), rank, kept_as="activations")
    yield Matrix("o_proj", hidden, heads * value, "columns")
    if model.is_sparse:
        count, width = model.number("index_n_heads") or 0, model.number("index_head_dim") or 0
        yield Matrix("indexer.wq_b", count * width, query_rank, None)
        yield Matrix("indexer.wk", width, hidden, None)
        yield Matrix("indexer.weights_proj", count, hidden, None)


def _delta_net(model: ModelFacts, hidden: int) -> Iterator[Matrix]:
    heads = model.number("linear_num_value_heads") or 0
    keys = (model.number("linear_num_key_heads") or 0) * (model.number("linear_key_head_dim") or 0)
    values = heads * (model.number("linear_value_head_dim") or 0)
    for name, rows in {"qkv": 2 * keys + values, "z": values, "b": heads, "a": heads}.items():
        yield Matrix(f"in_proj_{name}", rows, hidden)
    yield Matrix("out_proj", hidden, values, "columns")


def _feed_forward(model: ModelFacts, hidden: int, plain: int, shared: int, experts: int) -> Iterator[Matrix]:
    """Takes the parameters of the layer's plain block, its shared experts and its routed ones."""
    if model.text_model_type == "opt":
        inner = model.number("ffn_dim") or 0
        yield from (Matrix("fc1", inner, hidden), Matrix("fc2", hidden, inner, "columns"))
        return
    block, router = ("feed_forward", "router") if model.text_model_type.startswith("llama4") else ("mlp", "gate")
    gate, up, down = "gate_proj", "up_proj", "down_proj"
    if model.text_model_type == "mixtral":
        block, gate, up, down = "block_sparse_moe", "w1", "w3", "w2"
    if experts:
        yield Matrix(f"{block}.{router}", model.num_experts, hidden, None, kept_as="dtype")
    parts = (
        (block, plain, 1),
        (f"{block}.shared_expert{'s' * model.is_mla}", shared, 1),
        (f"{block}.experts.0", experts, model.num_experts),
    )
    for name, parameters, count in parts:
        if inner := parameters and parameters // (count * (3 if is_gated(model) else 2) * hidden):
            inputs = {"gate_up_proj": 2 * inner} if model.text_model_type == "phi3" else {gate: inner, up: inner}
            yield from (Matrix(f"{name}.{each}", rows, hidden, count=count) for each, rows in inputs.items())
            yield Matrix(f"{name}.{down}", hidden, inner, "columns", count=count)
