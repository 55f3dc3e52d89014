import json

import pytest
import torch
import transformers

from clearance.engines.native.adaptable import adaptable, short_name, why_fixed
from clearance.engines.native.architecture import all_architectures
from clearance.facts.model import ModelFacts
from clearance_kernels.cpu.graph import _Recording
from clearance_kernels.ops.lora import add_lora
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.download import fetch_model
from tests.runtime.adapters.peft_files import generate_with, open_with, save_adapter
from tests.runtime.checkpoints import VOCAB, assert_matches, generate, open_engine, random_prompts, save_tiny
from tests.runtime.formats.gguf_models import save_gguf, tiny_model
from tests.runtime.models.test_records import saved  # noqa: F401
from tests.runtime.speculation.heads import Head

PROMPTS = [prompt * 2 for prompt in random_prompts(17, 2, 5, 3)]
MIXED = [1, 0, 3, 2]
exhaustive = pytest.mark.exhaustive


def assert_as_peft(engine, models, adapters=MIXED, prompts=PROMPTS, count=4, tolerance=2e-4):
    results = generate_with(engine, prompts, adapters, count)
    for adapter, prompt, result in zip(adapters, prompts, results, strict=True):
        assert_matches(models[adapter], [prompt], [result], tolerance)
    return results


def assert_same_bits(found, expected):
    assert all(torch.equal(ours[1], theirs[1]) for ours, theirs in zip(found, expected, strict=True))


@pytest.mark.parametrize(
    ("backend", "mode"),
    [
        *(("CPU", mode) for mode in ("NONE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE")),
        ("TORCH", "PIECEWISE"),
        pytest.param("TRITON", "NONE", marks=exhaustive),
        pytest.param("TRITON", "FULL", marks=exhaustive),
    ],
)
def test_three_adapters_and_the_base_model_share_a_batch(family, backend, mode):
    engine = open_with(family.folder, family.paths, mode, sizes=(4, 24), attention_backend=backend)
    assert_as_peft(engine, family.models)
    assert (mode == "NONE") == (engine.stats.steps["eager"] == engine.stats.steps.total())


@pytest.mark.parametrize("quantization", [None, "int8", "int4"])
def test_a_request_has_the_same_bits_in_any_batch(family, quantization):
    common = {"quantization": quantization, "enable_prefix_caching": False}
    together = generate_with(open_with(family.folder, family.paths, "FULL", **common), PROMPTS, MIXED)
    one_slot = open_with(family.folder, family.paths, max_loras=1, max_num_batched_tokens=7, **common)
    assert_same_bits(together, [generate_with(one_slot, [PROMPTS[i]], [MIXED[i]])[0] for i in range(4)])
    without = generate(open_engine(family.folder, "NONE", **common), PROMPTS, 4)
    is_unchanged = [torch.equal(ours[1], theirs[1]) for ours, theirs in zip(together, without, strict=True)]
    assert is_unchanged == [adapter == 0 for adapter in MIXED]


def test_over_quantised_weights_only_their_rounding_differs(family):
    engine = open_with(family.folder, family.paths, quantization="int8")
    for adapter, prompt, (_, logits) in zip(MIXED, PROMPTS, generate_with(engine, PROMPTS, MIXED, 1), strict=True):
        with torch.no_grad():
            errors = [(model(torch.tensor([prompt])).logits[0, -1] - logits[0]).norm() for model in family.models]
        assert all(10 * errors[adapter] < error for other, error in enumerate(errors) if other != adapter)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_the_slots_take_the_type_that_is_asked_for(family, dtype):
    engine = open_with(family.folder, family.paths, lora_dtype=dtype)
    assert {lora.down.dtype for lora in engine.ranks.worker.adapted.loras} == {getattr(torch, dtype)}
    assert_as_peft(engine, family.models)  # the files' values are ones that either type holds


def test_two_ranks_share_out_the_adapters_and_take_turns_in_the_slots(family):
    engine = open_with(family.folder, family.paths, "FULL", sizes=(4,), tensor_parallel_size=2, max_loras=2)
    try:
        assert_as_peft(engine, family.models)
    finally:
        engine.close()


@pytest.mark.parametrize("method", ["ngram", "draft_model", "eagle3"])
def test_speculation_changes_no_bit(family, tmp_path, method):
    drafts = {"draft_model": lambda: family.folder, "eagle3": lambda: Head(64, VOCAB, [0, 1]).save(tmp_path)}
    source = {"model": str(drafts[method]())} if method in drafts else {"prompt_lookup_min": 1, "prompt_lookup_max": 2}
    config = {"method": method, "num_speculative_tokens": 2, **source}
    engine = open_with(family.folder, family.paths, "FULL", sizes=(3, 12), speculative_config=config)
    results = assert_as_peft(engine, family.models, count=12)
    assert engine.stats.draft_tokens
    assert_same_bits(results, generate_with(open_with(family.folder, family.paths), PROMPTS, MIXED, 12))


def test_the_prefix_cache_keeps_adapters_apart_when_they_share_a_slot(family):
    engine = open_with(family.folder, family.paths, max_loras=1)
    for adapter, hits in ((1, 0), (0, 0), (2, 0), (1, 32), (0, 32)):
        before = engine.stats.prefix_cache_hits
        assert_as_peft(engine, family.models, [adapter], PROMPTS[:1])
        assert engine.stats.prefix_cache_hits - before == hits


@pytest.mark.parametrize("ahead", [False, True])
def test_a_preempted_request_gets_its_adapter_back(family, ahead):
    room = {"max_loras": 2, "max_model_len": 64, "num_gpu_blocks_override": 5}
    engine = open_with(family.folder, family.paths, async_scheduling=ahead, **room)
    assert_as_peft(engine, family.models, count=24)
    assert engine.stats.preemptions


@pytest.mark.parametrize("listed", [0, 1])
def test_the_start_up_comparison_finds_a_graph_that_leaves_the_adapters_out(family, monkeypatch, listed):
    record = _Recording.record

    def forgetful(recording, op, args, kwargs):
        return args[0] if op is add_lora else record(recording, op, args, kwargs)

    monkeypatch.setattr(_Recording, "record", forgetful)
    with pytest.raises(StartupError, match="GraphMismatch"):
        open_engine(family.folder, "FULL", enable_lora=True, lora_modules=[f"a={family.paths[0]}"][:listed] or None)


def test_an_embedding_that_peft_ties_to_the_head(family, tmp_path):
    base = family.models[0]
    tied = save_adapter(tmp_path, base, target_modules=["embed_tokens"], ensure_weight_tying=True)
    assert_as_peft(open_with(family.folder, [tmp_path]), [base, tied], [1, 0, 1, 1])


def test_sixteen_bit_weights_and_an_untied_head(tmp_path):
    base = save_tiny(tmp_path, "qwen2").bfloat16()
    base.save_pretrained(tmp_path)
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    adapted = save_adapter(tmp_path / "adapter", base, target_modules=r".*(lm_head|embed_tokens|[kv]_proj)")
    engine = open_with(tmp_path, [tmp_path / "adapter"], dtype="bfloat16", kv_cache_dtype="auto")
    assert engine.plan.lora.dtype == "bfloat16"
    assert_as_peft(engine, [base, adapted], [1, 0, 1, 1])


def test_over_a_gguf_file_whose_rows_are_reordered(tmp_path):
    base = tiny_model()
    path = save_gguf(tmp_path / "model.gguf", base, lambda _: "Q8_0")
    adapted = save_adapter(tmp_path, base, size=0.1, target_modules=["q_proj", "k_proj", "down_proj", "embed_tokens"])
    assert_as_peft(open_with(path, [tmp_path], attention_backend="TORCH"), [base, adapted], [1, 0, 1, 1])


def test_an_mtp_layer_borrows_the_embedding_and_the_head_without_their_adapters(tiny, tmp_path):
    folder, base = tiny("qwen3_5")
    adapted = save_adapter(tmp_path, base, size=0.1, target_modules=["in_proj_qkv", "embed_tokens", "lm_head"])
    config = {"method": "mtp", "num_speculative_tokens": 2}
    engine = open_with(folder, [tmp_path], "FULL", sizes=(12,), speculative_config=config)
    assert_as_peft(engine, [base, adapted], [1, 0, 1, 1], count=6)
    assert engine.stats.draft_tokens


def test_opt_with_a_narrower_embedding(tmp_path):
    base = save_tiny(tmp_path, "opt", ffn_dim=88, word_embed_proj_dim=24, num_key_value_heads=None)
    adapted = save_adapter(tmp_path / "adapter", base)
    assert_as_peft(open_with(tmp_path, [tmp_path / "adapter"]), [base, adapted], [1, 0, 1, 1])


def test_the_plan_counts_what_the_slots_take(tmp_path):
    save_tiny(tmp_path, hidden_size=256, intermediate_size=448, vocab_size=1024)
    plain, engine = open_engine(tmp_path, "NONE"), open_engine(tmp_path, "NONE", enable_lora=True, max_loras=3)
    held = sum(lora.down.nbytes + lora.up.nbytes for lora in engine.ranks.worker.adapted.loras)
    assert engine.plan.memory.weights_bytes - plain.plan.memory.weights_bytes == held


# Among these are reordered rows, fused matrices, shared experts, a scaled embedding and a model inside another.
QUICK = ("DeepseekV3ForCausalLM", "Qwen3_5MoeForConditionalGeneration", "Llama4ForCausalLM", "OPTForCausalLM")
QUICK += ("MistralForCausalLM", "MixtralForCausalLM", "Gemma3ForCausalLM", "Phi3ForCausalLM")
GENERATIVE = [name for name in all_architectures() if name.endswith(("ForCausalLM", "ForConditionalGeneration"))]


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        pytest.param(name, ranks, marks=() if name in QUICK and ranks == 1 else exhaustive)
        for name in GENERATIVE
        for ranks in (1, 2)
    ],
)
def test_every_linear_layer_of_each_architecture(saved, tmp_path, name, ranks):  # noqa: F811
    folder, base = saved(name)
    known = adaptable(ModelFacts(json.loads((folder / "config.json").read_text())))
    linear = [layer for layer, module in base.named_modules() if type(module) is torch.nn.Linear]
    own = [layer for layer in linear if short_name(layer).startswith(("layers.", "lm_head")) and not why_fixed(layer)]
    assert {short_name(layer) for layer in own} <= known.keys()
    embeddings = [layer for layer, _ in base.named_modules() if short_name(layer) == "embed_tokens"]
    adapted = save_adapter(tmp_path, base, size=0.1, target_modules=own + embeddings)
    engine = open_with(folder, [tmp_path], "FULL", sizes=(4,), language_model_only=True, tensor_parallel_size=ranks)
    try:
        assert_as_peft(engine, [base, adapted], [1, 0, 1, 1])
    finally:
        engine.close()


@exhaustive
def test_smollm2(tmp_path):
    folder = fetch_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    base = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    options = {"r": 16, "lora_alpha": 32}, {"target_modules": ["q_proj", "v_proj", "embed_tokens", "lm_head"]}
    paths = [tmp_path / "all", tmp_path / "some"]
    models = [base, *(save_adapter(path, base, size=0.03, **own) for path, own in zip(paths, options, strict=True))]
    prompt = transformers.AutoTokenizer.from_pretrained(folder).encode("The harbour at dawn was quiet, except for")
    engine = open_with(folder, paths, "FULL", max_model_len=256)
    results = assert_as_peft(engine, models, [0, 1, 2], [prompt] * 3, count=24, tolerance=1e-3)
    assert len({tuple(output) for output, _ in results}) == 3
