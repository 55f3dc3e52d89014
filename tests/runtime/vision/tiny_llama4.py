"""A tiny random Llama 4 with its tower, and transformers' answers about images."""

import json

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.image_transforms import split_to_tiles
from transformers.models.llama4.processing_llama4 import Llama4Processor, chat_template

from clearance_runtime.text.tokenizer import Tokenizer
from tests.runtime.checkpoints import SHAPES
from tests.runtime.models.tiny import LLAMA4, sharpen
from tests.runtime.text.vocabularies import save_byte_tokenizer

MARKS = ["<|image|>", "<|patch|>", "<|image_start|>", "<|image_end|>", "<|tile_x_separator|>", "<|tile_y_separator|>"]
IMAGE, PATCH = 260, 261
TILE, TILE_TOKENS = 24, 9
TOWER = {
    **dict.fromkeys(("vision_output_dim", "projector_input_dim", "projector_output_dim"), 40),
    "hidden_size": 32,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": TILE,
    "patch_size": 4,
    "rope_parameters": {"rope_theta": 10.0},
}
# Heads of 88, and 577 rows in a tile.
PUBLISHED_TILES = {"hidden_size": 176, "intermediate_size": 704, "image_size": 336, "patch_size": 14}


def save_llama4(folder, tower=(), **text):
    text = SHAPES | LLAMA4 | {"vocab_size": 272, "max_position_embeddings": 1024} | text
    config = transformers.Llama4Config(text_config=text, vision_config=TOWER | dict(tower), image_token_index=PATCH)
    model = sharpen(transformers.Llama4ForConditionalGeneration(config))
    with torch.no_grad():
        model.get_output_embeddings().weight[PATCH] = 0  # in a reply, transformers would take it for part of an image
    model.save_pretrained(folder)
    side = config.vision_config.image_size
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"height": side, "width": side}}))
    save_byte_tokenizer(folder, MARKS)
    (folder / "chat_template.jinja").write_text(chat_template)
    return model


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def tiled(rows, columns, seed=0, side=TILE):
    """Noise that fills so many tiles as it is."""
    return noise(columns * side, rows * side, seed)


def normalised(pixels):
    return ((pixels.bfloat16() * (1 / 255) - 0.5) / 0.5).float()


def tiles_of(image, side):
    """Of an image that fills its tiles as it is."""
    both = image, image.resize((side, side), Image.Resampling.BILINEAR)
    whole, small = (torch.tensor(np.array(each)).permute(2, 0, 1)[None] for each in both)
    tiles = split_to_tiles(whole, image.height // side, image.width // side)[0]
    return normalised(torch.cat((tiles, small)) if len(tiles) > 1 else tiles)


def tile_text(canvas, tokens=TILE_TOKENS):
    return Llama4Processor._prompt_split_image(None, canvas, tokens)  # an instance would need torchvision


@torch.no_grad()
def reference_logits(model, images, prompt, output):
    side = model.config.vision_config.image_size
    pixels = torch.cat([tiles_of(image, side) for image in images]) if images else None
    ids = torch.tensor([prompt + output[:-1]])
    return model(input_ids=ids, pixel_values=pixels, use_cache=False).logits[0, len(prompt) - 1 :]


def assert_sees_like_transformers(folder, model, galleries, results):
    """For what `tiny.answer` returns."""
    tower, tokenizer = model.config.vision_config, Tokenizer(folder)
    side, tokens = tower.image_size, (tower.image_size // tower.patch_size // 2) ** 2
    for images, (prompt, output, logits) in zip(galleries, results, strict=True):
        texts = [tile_text((image.height // side, image.width // side), tokens) for image in images]
        assert prompt == [5, 9, *(token for text in texts for token in [*tokenizer.encode(text), 7]), 3]
        expected = reference_logits(model, images, prompt, output)
        torch.testing.assert_close(logits, expected, atol=3e-4, rtol=3e-4)
        assert output == expected.argmax(-1).tolist()
