"""SmolVLM2's own architecture name, every family served for text alone, and images in a crowded engine."""

import json
import random

import pytest
import torch
import transformers
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from clearance_runtime import LLM, SamplingParams
from clearance_runtime.errors import RequestError, StartupError
from tests.runtime.checkpoints import SHAPES, give_teeth, reference_logits, save_tiny
from tests.runtime.text.vocabularies import save_byte_tokenizer
from tests.runtime.vision import tiny
from tests.runtime.vision.tiny import picture, save_vision_model

IMAGE = 260
GREEDY = SamplingParams(temperature=0, max_tokens=5, ignore_eos=True, logprobs=0)
RESIZER = Idefics3ImageProcessorPil(size={"longest_edge": 48}, max_image_size={"longest_edge": 24})


def edit_text_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] = {
        key: value for key, value in (config["text_config"] | changes).items() if value is not None
    }
    (folder / "config.json").write_text(json.dumps(config))


def save_smolvlm(folder):
    text = SHAPES | {"model_type": "llama", "vocab_size": 264, "num_attention_heads": 32, "head_dim": 8}
    tower = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
    tower |= {"image_size": 24, "patch_size": 4}
    config = transformers.SmolVLMConfig(
        text_config=text, vision_config=tower, scale_factor=3, image_token_id=IMAGE, pad_token_id=None
    )
    model = give_teeth(transformers.SmolVLMForConditionalGeneration(config))
    model.save_pretrained(folder)
    RESIZER.save_pretrained(folder)
    save_byte_tokenizer(folder, ["<image>", "<fake_token_around_image>", "<global-img>"])
    edit_text_config(folder, num_attention_heads=None)  # published configs leave a nested default out
    return model


def test_smolvlm_sees_like_transformers(tmp_path):
    model, image = save_smolvlm(tmp_path), picture(3, 6)
    llm = LLM(tmp_path, max_num_seqs=1, compilation_config={"cudagraph_mm_encoder": True})
    [result] = llm.generate({"prompt": "a<image>b", "multi_modal_data": {"image": image}}, GREEDY)
    prompt, [output] = result.prompt_token_ids, result.outputs
    assert prompt.count(IMAGE) == 3 * 4
    with torch.no_grad():
        ids = torch.tensor([prompt + output.token_ids[:-1]])
        logits = model(input_ids=ids, **RESIZER([[image]], return_tensors="pt")).logits[0, len(prompt) - 1 :]
    best = logits.log_softmax(-1).max(-1)
    assert output.token_ids == best.indices.tolist()
    assert output.cumulative_logprob == pytest.approx(float(best.values.sum()), abs=1e-3)


@pytest.mark.parametrize("own", [{}, {"min_pixels": 64, "max_pixels": 400 * 64}])
def test_one_edge_of_size_replaces_that_limit_of_qwens_however_the_model_spells_it(tmp_path, own):
    save_vision_model(tmp_path, "qwen3_vl")
    path = tmp_path / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | own))
    llm = LLM(tmp_path, skip_tokenizer_init=True, mm_processor_kwargs={"size": {"longest_edge": 4 * 64}})
    prompts = [{"prompt_token_ids": [tiny.IMAGE], "multi_modal_data": {"image": picture(n, n)}} for n in (1, 4)]
    assert [len(result.prompt_token_ids) for result in llm.generate(prompts, GREEDY)] == [1, 4]


def test_a_language_model_of_another_kind_is_refused(tmp_path):
    save_smolvlm(tmp_path)
    edit_text_config(tmp_path, model_type="mistral", num_attention_heads=32)
    with pytest.raises(StartupError, match="mistral"):
        LLM(tmp_path)


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl", "qwen3_5"])
def test_with_no_images_allowed_text_is_served_without_the_encoder(tmp_path, family):
    model = save_smolvlm(tmp_path) if family == "smolvlm" else save_vision_model(tmp_path, family)
    (tmp_path / "preprocessor_config.json").unlink()
    llm = LLM(tmp_path, limit_mm_per_prompt={"image": 0}, skip_tokenizer_init=True, enforce_eager=True)
    assert llm.engine.ranks.worker.encoder is None
    tokens = llm.generate([5, 9, 3], GREEDY)[0].outputs[0].token_ids
    assert tokens == reference_logits(model, [5, 9, 3], tokens).argmax(-1).tolist()
    with pytest.raises(RequestError, match="text only"):
        llm.generate({"prompt_token_ids": [1], "multi_modal_data": {"image": picture(1, 1)}})


@pytest.mark.parametrize("family", ["qwen3_vl", "qwen3_5"])
def test_images_with_a_drafter_shared_prefixes_and_preemption_get_their_solo_replies(tmp_path, family):
    save_vision_model(tmp_path / "target", family)
    save_tiny(tmp_path / "draft")
    rng, prompts, params = random.Random(0), [], []
    for seed in range(8):
        tokens = [7] * 10 + [tiny.IMAGE] + [8] * rng.choice([0, 7, 8, 30])
        prompts.append({"prompt_token_ids": tokens, "multi_modal_data": {"image": picture(3, 5, seed % 2)}})
        params.append(SamplingParams(seed=seed, n=2, max_tokens=rng.choice([1, 30]), logprobs=0))
    common = {"skip_tokenizer_init": True, "max_model_len": 80}
    draft = {"model": str(tmp_path / "draft"), "num_speculative_tokens": 2}
    sizes = {"max_num_seqs": 4, "max_num_batched_tokens": 20, "num_gpu_blocks_override": 7}
    crowded = LLM(tmp_path / "target", speculative_config=draft, **sizes, **common)
    solo = LLM(tmp_path / "target", max_num_seqs=1, enable_prefix_caching=False, **common)
    found, expected = ([result.outputs for result in llm.generate(prompts, params)] for llm in (crowded, solo))
    assert found == expected
    assert crowded.engine.stats.preemptions > 0
    assert crowded.engine.kv_usage == 0
