"""The server of vllm#25960: its command line, on a tiny checkpoint that is laid out as Maverick's FP8 one is."""

import json

import openai
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.plan.engines.native.test_llama4 import FP8, REPORTED
from tests.runtime.formats.quantise import _llama4_experts, edit_config
from tests.runtime.vision.served import served
from tests.runtime.vision.tiny import data_url, file_of
from tests.runtime.vision.tiny_llama4 import PATCH, noise, reference_logits, save_llama4, tile_text, tiled

MAVERICK = {
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "no_rope_layers": None,
    "moe_layers": None,
    "interleave_moe_layer_step": 2,
    "use_qk_norm": False,
    "max_position_embeddings": 2**20,
}
CANVASES = [(4, 4), (1, 1), (3, 5), (16, 1), (2, 8)]


def quantise_experts(folder, model):
    """The routed experts become FP8, with a tensor for each. `model` gets their rounded weights."""
    tensors, stored = load_file(folder / "model.safetensors"), {}
    for name in [name for name in tensors if ".experts." in name]:
        model.state_dict()[name].copy_(_llama4_experts(name, tensors.pop(name), None, stored))
    for module, (values, scales) in stored.items():
        tensors |= {f"{module}weight": values, f"{module}weight_scale": scales}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    edit_config(folder, quantization_config=FP8)


def question(files):
    parts = [{"type": "image_url", "image_url": {"url": data_url(file)}} for file in files]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": "What differs?"}]}]


@pytest.mark.parametrize(
    ("ranks", "side", "patch", "chunk", "graphs"),
    [
        (2, 24, 4, 508, {"cudagraph_mode": "FULL", "cudagraph_mm_encoder": True}),
        pytest.param(8, 336, 14, 8192, {}, marks=pytest.mark.exhaustive),
    ],
    ids=["small-under-full-graphs", "as-reported"],
)
def test_five_images_across_an_attention_chunk(tmp_path, ranks, side, patch, chunk, graphs):
    sizes = {"attention_chunk_size": chunk, "floor_scale": chunk}
    model = save_llama4(tmp_path, {"image_size": side, "patch_size": patch}, **MAVERICK, **sizes)
    quantise_experts(tmp_path, model)
    images = [tiled(*canvas, seed, side) for seed, canvas in enumerate(CANVASES)]
    files = [file_of(image) for image in images]
    args = [str(tmp_path), "--tensor-parallel-size", str(ranks), *REPORTED]
    args += ["--compilation-config", json.dumps(graphs)] if graphs else []

    with served(args, tmp_path) as url, openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as client:

        def ask(files):
            settings = {"max_tokens": 4, "temperature": 0, "logprobs": True, "extra_body": {"return_token_ids": True}}
            return client.chat.completions.create(model=str(tmp_path), messages=question(files), **settings)

        reply = ask(files)
        for bad, words in (
            (files[1:2] * 6, "6 images, and --limit-mm-per-prompt allows 5"),
            ([files[1], files[0][:200]], "image 2 is truncated"),
            ([file_of(noise(1, 70_000))], "the limit for a side"),
        ):
            with pytest.raises(openai.BadRequestError, match=words):
                ask(bad)

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    messages = question([])
    messages[0]["content"][:0] = [{"type": "image"}] * len(images)
    rendered = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    first, *rest = rendered.split("<|image|>")
    tiles = (tile_text(canvas, (side // patch // 2) ** 2) for canvas in CANVASES)
    prompt = tokenizer.encode(first + "".join(each + text for each, text in zip(tiles, rest, strict=True)))
    assert reply.prompt_token_ids == prompt
    assert prompt[chunk - 1] == prompt[chunk] == PATCH

    [choice] = reply.choices
    best = reference_logits(model, images, prompt, choice.token_ids).log_softmax(-1).max(-1)
    assert choice.token_ids == best.indices.tolist()
    found = torch.tensor([token.logprob for token in choice.logprobs.content])
    torch.testing.assert_close(found, best.values, atol=1e-3, rtol=0)
