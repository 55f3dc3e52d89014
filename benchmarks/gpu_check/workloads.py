"""What is measured, at full size and in a tiny form for CPUs. The configs are written here, so nothing is fetched."""

import json
import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

SAMPLING = {"temperature": 0.6, "top_k": 20, "top_p": 0.95}  # the defaults that Qwen3 publishes


@dataclass(frozen=True)
class Qwen3:
    name: str
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int = 8
    head_dim: int = 128
    vocab: int = 151_936
    tied: bool = False

    @property
    def weights_read_per_token(self) -> int:
        """All the matrices but the embedding, of which a token reads one row."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_dim
        return (self.layers * (attention + 3 * self.intermediate) + self.vocab) * self.hidden

    @property
    def cached_per_token(self) -> int:
        return 2 * self.layers * self.kv_heads * self.head_dim

    @property
    def config(self) -> dict[str, Any]:
        return {
            "architectures": ["Qwen3ForCausalLM"],
            "model_type": "qwen3",
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_dim,
            "vocab_size": self.vocab,
            "tie_word_embeddings": self.tied,
            "hidden_act": "silu",
            "max_position_embeddings": 40_960,
            "rms_norm_eps": 1e-6,
            "rope_theta": 1_000_000,
            "torch_dtype": "bfloat16",
        }

    def save_config(self, parent: Path) -> Path:
        return _save(parent / self.name, self.config)


@dataclass(frozen=True)
class Tower:
    """A vision encoder of the Qwen3-VL family."""

    name: str
    layers: int
    hidden: int
    heads: int
    image_side: int  # in tokens

    def save_config(self, parent: Path, text: Qwen3) -> Path:
        tower = {
            "depth": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": 4 * self.hidden,
            "num_heads": self.heads,
            "patch_size": 16,
            "temporal_patch_size": 2,
            "spatial_merge_size": 2,
            "num_position_embeddings": 2304,
            "out_hidden_size": text.hidden,
        }
        config = {
            "architectures": ["Qwen3VLForConditionalGeneration"],
            "model_type": "qwen3_vl",
            "image_token_id": text.vocab - 1,
            "text_config": text.config | {"architectures": None, "model_type": "qwen3_vl_text"},
            "vision_config": tower,
        }
        return _save(parent / self.name, config)


def _save(folder: Path, config: dict[str, Any]) -> Path:
    folder = folder.parent / f"{os.getpid()}" / folder.name  # several parts run at once
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, **SAMPLING}))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@dataclass(frozen=True)
class OtherLayers:
    """Sizes for the kernels that Qwen3-8B does not use."""

    experts: int
    experts_a_token: int
    expert_width: int
    delta_heads: int
    latent_heads: int
    latent_rank: int
    slow_tokens: int  # where torch's way goes token by token, or holds all the scores


@dataclass(frozen=True)
class Request:
    prompt: list[int]
    max_tokens: int


@dataclass(frozen=True)
class Workload:
    device: str
    dtype: torch.dtype  # of the kernels' inputs
    large: Qwen3
    small: Qwen3
    tower: Tower
    others: OtherLayers
    requests: int
    lengths: tuple[int, int]  # of prompts and of replies
    decode_tokens: int
    kernel_tokens: int
    decode_shapes: tuple[tuple[int, int], ...]  # requests, and the context of each
    product_rows: tuple[int, ...]  # of the products with integer weights
    copy_bytes: int

    @property
    def max_model_len(self) -> int:
        return 4 * self.lengths[1]

    def make_requests(self) -> list[Request]:
        rng = random.Random(0)
        prompts = [rng.choices(range(self.small.vocab), k=rng.randint(*self.lengths)) for _ in range(self.requests)]
        return [Request(prompt, rng.randint(*self.lengths)) for prompt in prompts]


FULL = Workload(
    device="cuda",
    dtype=torch.bfloat16,
    large=Qwen3("Qwen3-8B", layers=36, hidden=4096, intermediate=12_288, heads=32),
    small=Qwen3("Qwen3-0.6B", layers=28, hidden=1024, intermediate=3072, heads=16, tied=True),
    tower=Tower("Qwen3-VL-2B's encoder", layers=24, hidden=1024, heads=16, image_side=16),
    others=OtherLayers(32, 4, 768, delta_heads=32, latent_heads=16, latent_rank=512, slow_tokens=1024),
    requests=256,
    lengths=(100, 1024),
    decode_tokens=128,
    kernel_tokens=4096,
    decode_shapes=((1, 16_384), (128, 1024)),
    product_rows=(1, 64, 2048),
    copy_bytes=2**30,
)

_TINY_MODEL = Qwen3("tiny", layers=1, hidden=32, intermediate=64, heads=2, kv_heads=1, head_dim=16, vocab=128)
TINY = Workload(
    device="cpu",
    dtype=torch.float32,
    large=_TINY_MODEL,
    small=_TINY_MODEL,
    tower=Tower("tiny encoder", layers=1, hidden=32, heads=2, image_side=2),
    others=OtherLayers(2, 1, 32, delta_heads=2, latent_heads=2, latent_rank=32, slow_tokens=16),
    requests=4,
    lengths=(4, 16),
    decode_tokens=4,
    kernel_tokens=16,
    decode_shapes=((1, 32),),
    product_rows=(1,),
    copy_bytes=2**20,
)
