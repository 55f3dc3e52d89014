"""The Plan's `weightsBytes` for integer formats, against the tensors that a loaded model keeps."""

import gc
from pathlib import Path
from types import FunctionType, ModuleType

import pytest
import torch
import transformers

from tests.runtime.checkpoints import SHAPES, open_engine
from tests.runtime.models import tiny

HERE = Path(__file__).parent
PUBLISHED = [*sorted(path.parent for path in HERE.glob("published/*/config.json")), HERE / "gguf/k-quants.gguf"]

# Wide enough that what the Plan leaves out is small: norms, biases and padded rows.
WIDE = SHAPES | {"vocab_size": 512, "hidden_size": 256, "intermediate_size": 256}
EXPERTS = {"moe_intermediate_size": 64}
FAMILIES = {
    "llama": ("LlamaForCausalLM", {"tie_word_embeddings": True}),
    "qwen3": ("Qwen3ForCausalLM", {"head_dim": 48}),
    "mixtral": ("MixtralForCausalLM", {"num_local_experts": 4}),
    "gemma3_text": ("Gemma3ForCausalLM", {"head_dim": 48}),
    "phi3": ("Phi3ForCausalLM", {}),
    "opt": ("OPTForCausalLM", {"ffn_dim": 512, "word_embed_proj_dim": 256, "num_key_value_heads": None}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", tiny.QWEN_EXPERTS | EXPERTS | {"head_dim": 64, "mlp_only_layers": [0]}),
    "llama4_text": ("Llama4ForCausalLM", tiny.LLAMA4 | {"intermediate_size": 64, "intermediate_size_mlp": 256}),
    "deepseek_v32": ("DeepseekV32ForCausalLM", tiny.DEEPSEEK | tiny.INDEXER | EXPERTS),
    "qwen3_5_moe_text": ("Qwen3_5MoeForCausalLM", tiny.QWEN3_5_MOE | EXPERTS | {"linear_value_head_dim": 32}),
}


def held_bytes(*models):
    """Of every tensor that they keep alive, but for the caches."""
    storages, seen, pending = {}, set(), list(models)
    while pending:
        part = pending.pop()
        if id(part) in seen or isinstance(part, type | ModuleType) or type(part).__module__.endswith("loading.caches"):
            continue
        seen.add(id(part))
        if isinstance(part, torch.Tensor):
            storages[part.untyped_storage().data_ptr()] = part.untyped_storage().nbytes()
        else:
            pending += (part.__closure__ or ()) if isinstance(part, FunctionType) else gc.get_referents(part)
    return sum(storages.values())


def share_counted(folder, **keywords):
    engine = open_engine(folder, "NONE", **keywords)
    worker = engine.ranks.worker
    return engine.plan.memory.weights_bytes / held_bytes(worker.model, worker.drafter and worker.drafter.model)


@pytest.mark.parametrize(("family", "method"), [*((name, "int4") for name in FAMILIES), ("qwen3_moe", "int8")])
def test_weights_that_are_quantised_on_load(tmp_path, family, method):
    architecture, own = FAMILIES[family]
    transformers.AutoConfig.for_model(family, architectures=[architecture], **(WIDE | own)).save_pretrained(tmp_path)
    has_mtp = family.startswith(("deepseek", "qwen3_5"))
    drafts = {"speculative_config": {"method": "mtp", "num_speculative_tokens": 1}} if has_mtp else {}
    assert 0.9 < share_counted(tmp_path, load_format="dummy", dtype="bfloat16", quantization=method, **drafts) <= 1


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.name)
def test_published_checkpoints(path):
    assert 0.9 < share_counted(path, attention_backend="TORCH") <= 1
