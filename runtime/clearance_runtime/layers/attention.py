"""Grouped-query attention over the paged cache."""

from dataclasses import dataclass

import torch
from torch import Tensor

from clearance.engines.native.config import Config
from clearance_kernels.ops.attention import paged_attention, rope_kv_write
from clearance_runtime.layers.batch import Batch
from clearance_runtime.layers.linear import Linear, Projection, RowParallelLinear
from clearance_runtime.layers.norm import RMSNorm
from clearance_runtime.layers.stacked import stacked
from clearance_runtime.loading.builder import Builder, Shard
from clearance_runtime.loading.cache_scales import load_cache_scales


@dataclass(frozen=True)
class Heads:
    """Of the whole model, before it is split among ranks."""

    hidden: int
    queries: int
    kv: int
    width: int

    @classmethod
    def of(cls, config: Config) -> "Heads":
        hidden, queries = config["hidden_size"], config["num_attention_heads"]
        kv = config.get("num_key_value_heads", queries)
        width = config.get("head_dim", hidden // queries)
        return cls(hidden, queries, kv, width)

    def projections(self, shard: Shard) -> tuple[Projection, Projection, Projection]:
        """Of queries, keys and values, with this rank's heads."""
        own_kv = shard.heads(self.kv, self.width)
        return (
            Projection("q_proj", self.queries * self.width, shard.heads(self.queries, self.width)),
            Projection("k_proj", self.kv * self.width, own_kv),
            Projection("v_proj", self.kv * self.width, own_kv),
        )

    def output(self, builder: Builder, bias: bool, name: str = "o_proj") -> RowParallelLinear:
        own = builder.shard.heads(self.queries, self.width)
        return RowParallelLinear(builder, Projection(name, self.hidden), self.queries * self.width, own, bias)


class PagedAttention:
    """One layer's cache, and attention over it, for this rank's heads."""

    def __init__(self, builder: Builder, heads: Heads, window: int = 0, chunk: int = 0) -> None:
        self.query_heads = builder.shard.count(heads.queries, "attention heads")
        self.kv_heads = builder.shard.count(heads.kv, "KV heads")
        self.width, self.window, self.chunk = heads.width, window, chunk
        self.scale = heads.width**-0.5
        self.cache = builder.caches.add_paged(self.kv_heads, 2, builder.caches.block_size, heads.width)
        self.scales = load_cache_scales(builder, heads.kv) if self.cache.dtype == torch.float8_e4m3fn else None
        builder.caches.boundaries.update(size for size in (window, chunk) if size)

    def split(self, qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A fused projection's output as views of [tokens, heads, width]."""
        heads = qkv.view(qkv.shape[0], -1, self.width)
        q, k, v = heads.split_with_sizes((self.query_heads, self.kv_heads, self.kv_heads), dim=1)
        return q, k, v

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, angles: Tensor | None, batch: Batch) -> Tensor:
        q = rope_kv_write(q, k, v, angles, self.cache.data, batch.attention, self.scales)
        attended = paged_attention(
            q, self.cache.data, batch.attention, self.scale, self.window, self.chunk, self.scales
        )
        return attended.flatten(1)


class Attention:
    def __init__(
        self,
        builder: Builder,
        heads: Heads,
        *,
        qkv_bias: bool = False,
        out_bias: bool = False,
        out_name: str = "o_proj",
        qk_norm_eps: float | None = None,
        window: int = 0,
        in_features: int | None = None,
        stacked_as: str | None = None,
    ) -> None:
        """`stacked_as` names the checkpoint's layer, if one holds the queries, keys and values."""
        self.attend = PagedAttention(builder, heads, window)
        parts = heads.projections(builder.shard)
        projections = [stacked(stacked_as, *parts)] if stacked_as else parts
        self.qkv = Linear(builder, *projections, in_features=in_features or heads.hidden, bias=qkv_bias)
        self.out = heads.output(builder, out_bias, out_name)
        self.qk_norms = None
        if qk_norm_eps is not None:
            self.qk_norms = [RMSNorm.load(builder, name, heads.width, qk_norm_eps) for name in ("q_norm", "k_norm")]

    def __call__(self, x: Tensor, angles: Tensor | None, batch: Batch) -> Tensor:
        q, k, v = self.attend.split(self.qkv(x))
        if self.qk_norms:
            q, k = self.qk_norms[0](q), self.qk_norms[1](k)
        return self.out(self.attend(q, k, v, angles, batch))
