"""Adapters, pooled models and vision towers beside transformers, for `correctness`."""

import copy
import json
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch.nn.functional import normalize

from clearance_runtime.sequence import Sequence
from tests.runtime.checkpoints import assert_matches, greedy, open_engine, random_prompts, save_tiny
from tests.runtime.pooling import tiny as pooled

COMMON: dict[str, Any] = {"dtype": "float32", "num_gpu_blocks_override": 64}
_TOLERANCE = 2e-4


@torch.no_grad()
def _save_adapter(folder: Path, base: Any, rank: int, targets: list[str]) -> Any:
    """In PEFT's layout. Returns a copy of the model with the update merged in."""
    merged, generator = copy.deepcopy(base), torch.Generator().manual_seed(rank)
    tensors: dict[str, torch.Tensor] = {}
    for name, layer in merged.named_modules():
        if name.rpartition(".")[2] in targets:
            a = torch.randn(rank, layer.in_features, generator=generator) * layer.in_features**-0.5
            b = torch.randn(layer.out_features, rank, generator=generator) * 0.1
            layer.weight += 2 * b @ a
            tensors |= {f"base_model.model.{name}.lora_A.weight": a, f"base_model.model.{name}.lora_B.weight": b}
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return merged


def adapters(folder: Path) -> None:
    """Three adapters take turns in two slots, in batches with the base model."""
    base = save_tiny(folder / "base")
    kinds = {4: ["q_proj", "v_proj", "o_proj"], 16: ["k_proj", "gate_proj", "down_proj"], 3: ["up_proj", "lm_head"]}
    models = [base, *(_save_adapter(folder / str(rank), base, rank, targets) for rank, targets in kinds.items())]
    listed = [f"rank-{rank}={folder / str(rank)}" for rank in kinds]
    prompts = random_prompts(3, 60, 17, 9)
    engine = open_engine(folder / "base", enable_lora=True, lora_modules=listed, max_loras=2, **COMMON)
    with closing(engine), greedy(engine) as sampler:
        sequences = [Sequence(list(prompt), 8, sampler, adapter=number) for number, prompt in enumerate(prompts)]
        for sequence in sequences:
            engine.add(sequence)
        while engine.has_work():
            engine.step()
    for model, prompt, sequence in zip(models, prompts, sequences, strict=True):
        assert_matches(model, [prompt], [(sequence.output, torch.stack(sampler.logits[sequence]))])


def embeddings(folder: Path, dtype: str) -> None:
    model, tokenizer = pooled.save(folder)
    pooled.save_modules(folder, "mean_tokens")
    with pooled.open_llm(folder, dtype=dtype) as llm:
        found = pooled.embed(llm, pooled.TEXTS)
    means = torch.stack([pooled.last_layer(model, tokenizer, text).mean(0) for text in pooled.TEXTS])
    tolerance = max(10 * torch.finfo(getattr(torch, dtype)).eps, _TOLERANCE)
    if not (distance := float((normalize(torch.from_numpy(found)) - normalize(means)).norm(dim=1).max())) < tolerance:
        raise AssertionError(f"a vector is {distance:.3g} of its length from transformers'")


def reranking(folder: Path) -> None:
    model, tokenizer = pooled.save(folder, "BertForSequenceClassification")
    query, documents = "who sat", ["a cat sat", "dogs", "the sky is blue"]
    with pooled.open_llm(folder, dtype="float32") as llm:
        found = pooled.score(llm, query, documents)
    pooled.assert_close(found, pooled.pair_logits(model, tokenizer, query, documents).sigmoid(), _TOLERANCE)


def _encoder_graphs(*budgets: int) -> dict[str, Any]:
    graphs = {"cudagraph_mm_encoder": True, "encoder_cudagraph_token_budgets": list(budgets)}
    return {"compilation_config": graphs | {"cudagraph_capture_sizes": [1, 4, 24]}, **COMMON}


def qwen_tower(folder: Path) -> None:
    from tests.runtime.vision import tiny

    model = tiny.save_vision_model(folder, "qwen3_vl")
    galleries = [[tiny.picture(2, 3), tiny.picture(1, 2)], [tiny.picture(5, 5)]]
    with closing(open_engine(folder, **_encoder_graphs(4, 16))) as engine:
        tiny.assert_sees_like_transformers(model, galleries, tiny.answer(engine, galleries))


def llama4_tower(folder: Path) -> None:
    """With the published tiles, whose heads of 88 and 577 rows fill no tile of a kernel."""
    from tests.runtime.vision import tiny, tiny_llama4

    model = tiny_llama4.save_llama4(folder, tiny_llama4.PUBLISHED_TILES)
    galleries = [[tiny_llama4.tiled(2, 1, side=model.config.vision_config.image_size)], []]
    settings = _encoder_graphs(288) | {"skip_tokenizer_init": False, "max_num_batched_tokens": 320}
    with closing(open_engine(folder, **settings)) as engine:
        results = tiny.answer(engine, galleries, 4, tiny_llama4.IMAGE)
    tiny_llama4.assert_sees_like_transformers(folder, model, galleries, results)


TOWERS = {"Qwen3-VL's tower": qwen_tower, "Llama 4's tower": llama4_tower}  # these need Pillow
