"""Whole engines under `--quantization`, against transformers running the same rounded weights."""

from contextlib import closing
from functools import cache, partial

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from clearance.engines.native.formats.on_load import int4_bits
from clearance_kernels.op import fallbacks
from clearance_kernels.ops.quantise import quantise
from clearance_runtime import LLM, SamplingParams
from clearance_runtime.formats.dense import DenseWeight
from clearance_runtime.formats.on_load import Int4Weight, Int8Weight
from clearance_runtime.formats.second_pass import measure, standing_out
from clearance_runtime.layers.experts import Router
from clearance_runtime.layers.named import linear_layers
from tests.runtime.checkpoints import (
    VOCAB,
    assert_matches,
    generate,
    open_engine,
    random_prompts,
    reference_logits,
    save_tiny,
)
from tests.runtime.models.tiny import TINY, WITH_MTP
from tests.runtime.models.windowed import WINDOWED
from tests.runtime.speculation.heads import Head
from tests.runtime.vision.tiny import answer, picture, save_vision_model

OTHERS = WINDOWED | {
    "llama": partial(save_tiny, tie_word_embeddings=True),
    "qwen2": partial(save_tiny, model_type="qwen2", use_sliding_window=True, sliding_window=9, max_window_layers=1),
    "qwen3": partial(save_tiny, model_type="qwen3", head_dim=24),
    "opt": partial(save_tiny, model_type="opt", ffn_dim=88, word_embed_proj_dim=64, num_key_value_heads=None),
}
CASES = [(name, "int4") for name in (*OTHERS, *TINY)] + [(name, "int8") for name in ("llama", "qwen3_5_moe", *WINDOWED)]
UNROUNDED = ("gate", "router", "kv_b_proj", "conv1d")
PROMPTS = [prompt * 2 for prompt in random_prompts(10, 2, 5)]  # they repeat, so that ngram has drafts


@pytest.fixture(scope="module")
def saved(tiny, tmp_path_factory):
    @cache
    def save(name):
        if name in TINY:
            return tiny(name)[0]
        OTHERS[name](folder := tmp_path_factory.mktemp(name))
        return folder

    return save


def rounded_model(folder, method, scratch):
    tensors = load_file(folder / "model.safetensors")
    exact = {name: tensor.clone() for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        layer = name.removesuffix(".weight")
        if tensor.ndim > 1 and layer.rpartition(".")[2] not in UNROUNDED:
            matrices = tensor.mT if tensor.ndim == 3 else tensor[None]  # Llama 4's experts are [count, in, out]
            for matrix in matrices:
                matrix.copy_(quantise(matrix.contiguous(), 8 if method == "int8" else int4_bits(layer)).dequantise())
    for layer in linear_layers(open_engine(folder, "NONE").ranks.worker.model) if method == "int4" else ():
        names = [f"{each.name}.weight" for each in getattr(layer, "projections", ())]
        if names and int4_bits(layer.projections[0].name) == 4 and not isinstance(layer, Router):
            columns = standing_out([measure(exact[name]) for name in names])
            for name in set(names):
                tensors[name][:, columns] += quantise((exact[name] - tensors[name])[:, columns], 4).dequantise()
    save_file(tensors, scratch / "model.safetensors", {"format": "pt"})
    (scratch / "config.json").write_bytes((folder / "config.json").read_bytes())
    return transformers.AutoModelForCausalLM.from_pretrained(scratch)


def assert_near(model, results):
    """The C kernels round activations, which now and then changes a token's experts: so the median row is judged."""
    errors = []
    for prompt, (output, logits) in zip(PROMPTS, results, strict=True):
        expected = reference_logits(model, prompt, output)
        errors.append((logits - expected).norm(dim=1) / expected.norm(dim=1))
    assert torch.cat(errors).median() < 0.2  # 0.02 to 0.07 on these sharp models, and about 1 for a fault


def assert_same_bits(results, others):
    for (tokens, logits), (other_tokens, other_logits) in zip(results, others, strict=True):
        assert tokens == other_tokens and torch.equal(logits, other_logits)


def alone(folder, method):
    engine = open_engine(folder, "NONE", quantization=method)
    return [generate(engine, [prompt], 6)[0] for prompt in PROMPTS]


def formats(model):
    return {layer.format for layer in linear_layers(model)}


@pytest.mark.parametrize(("name", "method"), CASES)
def test_a_family_matches_transformers_and_keeps_its_bits_in_any_batch(saved, tmp_path, name, method):
    folder = saved(name)
    model = rounded_model(folder, method, tmp_path)
    weight_only = open_engine(folder, "NONE", quantization=method, attention_backend="TORCH")
    assert_matches(model, PROMPTS[:1], generate(weight_only, PROMPTS[:1], 2), tolerance=5e-4)

    before, expected = fallbacks.copy(), alone(folder, method)
    assert_near(model, expected)
    drafts = {"method": "mtp" if name in WITH_MTP else "ngram", "num_speculative_tokens": 2}
    busy = open_engine(folder, sizes=(3, 9), quantization=method, max_num_batched_tokens=13, speculative_config=drafts)
    together = generate(busy, PROMPTS, 6, stagger=1)
    assert busy.verified and busy.stats.steps["full"] and (busy.stats.drafts or name not in WITH_MTP)
    if name.startswith("deepseek"):  # latent attention runs in torch, whose sums depend on the batch
        assert_near(model, together)
    else:
        assert_same_bits(together, expected)
        assert fallbacks == before


@pytest.mark.parametrize("method", ["draft_model", "eagle3"])
@pytest.mark.parametrize(("own", "kept"), [(None, DenseWeight), ("int8", Int8Weight)])
def test_a_drafter_has_its_own_format_and_changes_no_bit(saved, tmp_path, method, own, kept):
    folder = saved("llama")
    draft = Head(64, VOCAB, [0, 1], words=range(0, VOCAB, 2)).save(tmp_path) if method == "eagle3" else folder
    drafts = {"method": method, "model": str(draft), "num_speculative_tokens": 2, "quantization": own}
    engine = open_engine(folder, sizes=(9,), quantization="int4", speculative_config=drafts)
    worker = engine.ranks.worker
    assert (formats(worker.model), formats(worker.drafter.model.layers)) == ({Int4Weight}, {kept})
    assert_same_bits(generate(engine, PROMPTS, 6), alone(folder, "int4"))
    assert engine.stats.drafts


def test_two_ranks_cut_through_groups_of_layers_and_experts(saved, tmp_path):
    folder = saved("qwen3_moe")  # each rank gets 44 columns of the MLP, and 16 of an expert
    with closing(open_engine(folder, sizes=(4,), quantization="int4", tensor_parallel_size=2)) as engine:
        assert_near(rounded_model(folder, "int4", tmp_path), generate(engine, PROMPTS, 6))
        assert engine.verified and engine.stats.steps["full"]


def test_a_vision_tower_stays_in_floating_point(tmp_path):
    save_vision_model(tmp_path, "qwen3_vl")
    engine = open_engine(tmp_path, "NONE", quantization="int8")
    worker = engine.ranks.worker
    assert (formats(worker.model), formats(worker.encoder)) == ({Int8Weight}, {DenseWeight})
    galleries = [[picture(2, 3)]]
    [(_, _, logits)], [(_, _, exact)] = (
        answer(engine, galleries, 1),
        answer(open_engine(tmp_path, "NONE"), galleries, 1),
    )
    assert 0 < (logits - exact).norm() < 0.1 * exact.norm()


def test_the_python_class_takes_the_keyword(saved):
    with LLM(saved("llama"), quantization="int4", skip_tokenizer_init=True, enforce_eager=True) as llm:
        [reply] = llm.generate(PROMPTS[0], SamplingParams(temperature=0, max_tokens=6))
        assert llm.engine.plan.quantization == "int4"
    assert reply.outputs[0].token_ids == alone(saved("llama"), "int4")[0][0]
