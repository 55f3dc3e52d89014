"""Llama 4's tiling, resizing and normalising, beside transformers' image processor."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from clearance.engines.native.config import Config
from clearance_runtime.errors import StartupError
from clearance_runtime.text.tokenizer import Tokenizer
from clearance_runtime.vision.canvas import CanvasProcessor, Resizing, normalised_levels
from clearance_runtime.vision.fetch import ImageError
from tests.runtime.text.vocabularies import save_byte_tokenizer
from tests.runtime.vision.tiny_llama4 import MARKS, noise, normalised, tile_text

SIDE = 336
CONFIG = Config({"text_config": {"vocab_size": 272}, "vision_config": {"image_size": SIDE}})
# An image's size and the options; then the rows and columns, and the size on them, that Llama4ImageProcessor chose.
CHOSEN = [
    ((1, 1), {}, (1, 1), (336, 336)),
    ((3, 2), {}, (1, 1), (336, 224)),
    ((336, 336), {}, (1, 1), (336, 336)),
    ((337, 336), {}, (1, 2), (337, 336)),
    ((500, 100), {}, (1, 2), (500, 100)),
    ((640, 480), {}, (2, 2), (640, 480)),
    ((1920, 1080), {}, (3, 5), (1680, 945)),
    ((9000, 10), {}, (1, 16), (5376, 5)),
    ((2, 7000), {}, (16, 1), (1, 5376)),
    ((640, 480), {"max_patches": 1}, (1, 1), (336, 251)),
    ((1920, 1080), {"max_patches": 4}, (2, 2), (672, 378)),
    ((200, 300), {"resize_to_max_canvas": True}, (5, 3), (1008, 1512)),
]


@pytest.fixture
def folder(tmp_path):
    return save_byte_tokenizer(tmp_path, MARKS)


def processor(folder, **options):
    return CanvasProcessor(folder, CONFIG, Tokenizer(folder), options)


def assert_same_tiles(items, tiles):
    """torch's filter has fewer bits than Pillow's, so a few values differ by a level in each direction."""
    patches = functional.unfold(tiles.float(), 14, stride=14).mT  # as the model cuts them
    expected = patches.view(-1, 12, 2, 12, 2, 588).transpose(2, 3).flatten(1, 4)
    difference = (torch.from_numpy(np.stack([item.patches for item in items])) - expected).abs()
    assert difference.max() < 2.5 / 127.5 and difference.count_nonzero() < 0.02 * difference.numel()


@pytest.mark.parametrize(("size", "options", "canvas", "fitted"), CHOSEN)
def test_tiles_and_tokens_are_those_of_transformers(folder, size, options, canvas, fitted):
    image, ours = noise(*size), processor(folder, **options)
    found = ours.process(image)
    assert found.token_ids == Tokenizer(folder).encode(tile_text(canvas, 144))
    assert ours.item_tokens(*size) == [144] * len(found.items)

    def resized(width, height):
        pixels = torch.tensor(np.array(image)).permute(2, 0, 1)[None]
        return functional.interpolate(pixels, (height, width), mode="bilinear", antialias=True)  # as torchvision does

    padded = functional.pad(resized(*fitted), (0, canvas[1] * SIDE - fitted[0], 0, canvas[0] * SIDE - fitted[1]))
    tiles = [tile for row in padded.split(SIDE, 2) for tile in row.split(SIDE, 3)]
    assert_same_tiles(found.items, normalised(torch.cat(tiles + [resized(SIDE, SIDE)] * (len(tiles) > 1))))


@pytest.mark.exhaustive
@pytest.mark.parametrize(("size", "options", "canvas", "fitted"), CHOSEN)
def test_against_the_image_processor_itself(folder, size, options, canvas, fitted):
    pytest.importorskip("torchvision")
    from transformers import Llama4ImageProcessor

    expected = Llama4ImageProcessor(**options)([noise(*size)], return_tensors="pt")
    assert expected.aspect_ratios.tolist() == [list(canvas)]
    assert_same_tiles(processor(folder, **options).process(noise(*size)).items, expected.pixel_values)


def test_every_level_is_rounded_as_in_bfloat16():
    mean, std = (0.48, 0.45, 0.4), (0.27, 0.26, 0.28)
    means, stds = (torch.tensor(each).bfloat16()[:, None] for each in (mean, std))
    expected = (torch.arange(256).bfloat16() * (1 / 255) - means) / stds
    assert normalised_levels(Resizing(image_mean=mean, image_std=std)).tolist() == expected.tolist()


def test_the_options_beat_the_processors_config_and_that_the_older_file(folder):
    assert len(processor(folder).item_tokens(9000, 10)) == 17
    (folder / "preprocessor_config.json").write_text('{"max_patches": 4, "crop_size": null, "resample": null}')
    assert len(processor(folder).item_tokens(9000, 10)) == 5
    (folder / "processor_config.json").write_text('{"image_processor": {"max_patches": 3}}', encoding="utf-16")
    assert len(processor(folder).item_tokens(9000, 10)) == 4
    assert len(processor(folder, max_patches=2).item_tokens(9000, 10)) == 3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"size": {"height": 448, "width": 448}}, "disagree on the tiles' size"),
        ({"max_patches": 10**9}, "max_patches"),
        ({"image_std": [0.5, 0, 0.5]}, "image_std"),
        ({"do_normalize": False}, "do_normalize"),
    ],
)
def test_settings_that_cannot_be_honoured_stop_start_up(folder, settings, words):
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    with pytest.raises(StartupError, match=f"preprocessor_config.json .*{words}"):
        processor(folder)


def test_a_tokenizer_without_the_marks_stops_start_up(tmp_path):
    with pytest.raises(StartupError, match=r"no token <\|tile_y_separator\|>"):
        processor(save_byte_tokenizer(tmp_path, MARKS[:-1]))


def test_the_longest_side(folder):
    assert len(processor(folder).process(noise(65_535, 1)).items) == 17
    with pytest.raises(ImageError, match="the limit for a side is 65,535"):
        processor(folder).item_tokens(1, 65_536)


def test_it_needs_neither_torch_nor_transformers():
    imports = "import sys, clearance_runtime.vision.canvas, clearance_runtime.vision.prompt"
    code = imports + "; print({'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
