"""Tiny random vision models of the Qwen family, pictures for them, and transformers' answers."""

import base64
import io
from dataclasses import replace

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from clearance_runtime.prepare import Preparer
from clearance_runtime.prompting import ModelSource, Prompting
from clearance_runtime.sequence import Sequence
from clearance_runtime.vision.graphs import TowerGraphs
from tests.runtime.checkpoints import SHAPES, greedy
from tests.runtime.models.tiny import QWEN3_5, QWEN_EXPERTS, sharpen

IMAGE = 130  # the placeholder
SIDE = 8  # pixels along one token
TOWER = {
    "depth": 3,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_heads": 2,
    "patch_size": 4,
    "out_hidden_size": 64,
    "num_position_embeddings": 25,
}
ROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
QWEN3_VL = {"head_dim": 16, "num_hidden_layers": 3, "rope_parameters": ROPE}
DEEP_STACK = {"deepstack_visual_indexes": [0, 1]}
FAMILIES = {
    "qwen3_vl": (QWEN3_VL, DEEP_STACK),
    "qwen3_vl_moe": (QWEN3_VL | QWEN_EXPERTS, DEEP_STACK),
    "qwen3_5": (QWEN3_5 | {"mtp_num_hidden_layers": 0}, {}),
}
RESIZER = Qwen2VLImageProcessorPil(patch_size=4, size={"shortest_edge": SIDE**2, "longest_edge": 400 * SIDE**2})


def save_vision_model(folder, family, image_token_id=IMAGE, **text):
    own_text, own_tower = FAMILIES[family]
    config = transformers.AutoConfig.for_model(
        family, text_config=SHAPES | own_text | text, vision_config=TOWER | own_tower, image_token_id=image_token_id
    )
    model = sharpen(transformers.AutoModelForImageTextToText.from_config(config))
    with torch.no_grad():
        model.model.visual.patch_embed.proj.weight.mul_(0.2)
    model.save_pretrained(folder)
    RESIZER.save_pretrained(folder)
    return model


def picture(rows, columns, seed=0):
    """Noise that takes so many rows and columns of tokens."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (rows * SIDE, columns * SIDE, 3), np.uint8))


def file_of(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def make_stale(monkeypatch, field):
    """The encoder's graphs capture a copy of this buffer, which nothing writes to."""
    view = TowerGraphs._view

    def rebuilt(self, budget):
        batch = view(self, budget)
        return replace(batch, **{field: getattr(batch, field).clone()})

    monkeypatch.setattr(TowerGraphs, "_view", rebuilt)


def answer(engine, galleries, count=6, placeholder=IMAGE):
    """One request for each list of images. Returns each one's expanded prompt, greedy tokens and logits."""
    preparer = Preparer(engine, Prompting(ModelSource.of(engine.survey)))
    prompts = [preparer.prompt([5, 9, *[placeholder, 7] * len(images), 3], images=images) for images in galleries]
    with greedy(engine) as sampler:
        sequences = [Sequence(list(prompt.token_ids), count, sampler, prompt.images) for prompt in prompts]
        for sequence in sequences:
            engine.add(sequence)
        while engine.has_work():
            engine.step()
    return [(p.token_ids, s.output, torch.stack(sampler.logits[s])) for p, s in zip(prompts, sequences, strict=True)]


@torch.no_grad()
def assert_sees_like_transformers(model, galleries, results):
    for images, (prompt, output, logits) in zip(galleries, results, strict=True):
        ids = torch.tensor([prompt])
        pixels = {**RESIZER(images, return_tensors="pt"), "mm_token_type_ids": (ids == IMAGE).int()} if images else {}
        model.model.rope_deltas = None
        options = {"max_new_tokens": len(output), "do_sample": False, "output_logits": True}
        expected = model.generate(input_ids=ids, **pixels, **options, return_dict_in_generate=True)
        torch.testing.assert_close(logits, torch.cat(expected.logits), atol=3e-4, rtol=3e-4)
        assert output == expected.sequences[0, len(prompt) :].tolist()
