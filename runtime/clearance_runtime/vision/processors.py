"""Each family's way from an image to encoder items and the tokens that stand for them, over transformers' resizing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from clearance.engines.native.architectures import idefics3, qwen3_vl
from clearance.engines.native.config import Config
from clearance_runtime.errors import StartupError
from clearance_runtime.implementations import architecture, implementation
from clearance_runtime.step import ImageItem
from clearance_runtime.text.tokenizer import Tokenizer

_PIXEL_LIMITS = {"shortest_edge": "min_pixels", "longest_edge": "max_pixels"}


@dataclass(frozen=True)
class Processed:
    items: list[ImageItem]
    token_ids: list[int]  # they replace the image's placeholder, and hold a run of `patch_token` for each item


class Processor(Protocol):
    """Built from the arguments of `load_processor`."""

    placeholder: int  # stands for an image in a prompt
    patch_token: int  # stands where an item's features go
    merge: int
    multimodal_rope: bool

    def item_tokens(self, width: int, height: int) -> list[int]:
        """What each item will take, without touching a pixel. Rounding may add a row of tiles later."""

    def process(self, image: Image.Image) -> Processed: ...


def tile_item(tile: np.ndarray, patch: int, merge: int) -> ImageItem:
    """From a square of [3, height, width] values."""
    side = tile.shape[1] // patch
    blocks, used = side // merge, side * patch
    cut = tile[:, :used, :used].reshape(3, blocks, merge, patch, blocks, merge, patch)
    patches = cut.transpose(1, 4, 2, 5, 0, 3, 6).reshape(side**2, -1)
    return ImageItem(patches.astype(np.float32, copy=False), (side, side))


class TileProcessor:
    """Idefics3: tiles row by row, each under its label, and then the whole image as one more."""

    multimodal_rope = False

    def __init__(self, folder: Path, config: Config, tokenizer: Tokenizer | None, options: Mapping[str, Any]) -> None:
        from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

        assert tokenizer is not None  # or the plan would have no encoder
        tower = idefics3.tower_config(config)
        self.tokenizer = tokenizer
        self.resizer = _load(Idefics3ImageProcessorPil, folder, options)
        self.placeholder = self.patch_token = int(config["image_token_id"])
        self.merge: int = config.get("scale_factor", 2)
        self.patch: int = tower["patch_size"]
        self.side: int = self.resizer.max_image_size["longest_edge"] // self.patch
        if self.side != tower["image_size"] // self.patch:
            raise StartupError("InvalidModel", "preprocessor_config.json and config.json disagree on the tiles' size")

    def item_tokens(self, width: int, height: int) -> list[int]:
        tiles, _, _ = self.resizer.get_number_of_image_patches(height, width, {})
        return [(self.side // self.merge) ** 2] * max(int(tiles), 1)

    def process(self, image: Image.Image) -> Processed:
        found = self.resizer([[image]], do_pad=False, return_row_col_info=True)
        items = [tile_item(tile, self.patch, self.merge) for tile in found["pixel_values"][0]]
        rows, columns = found["rows"][0][0], found["cols"][0][0]
        edge, tile = "<fake_token_around_image>", "<image>" * (self.side // self.merge) ** 2
        lines = [
            "".join(f"{edge}<row_{row + 1}_col_{column + 1}>{tile}" for column in range(columns)) for row in range(rows)
        ]
        text = "\n".join([*lines, "", ""] if lines else []) + f"{edge}<global-img>{tile}{edge}"
        return Processed(items, self.tokenizer.encode(text, False))


class GridProcessor:
    """Qwen3-VL: one item, near the image's own size."""

    multimodal_rope = True

    def __init__(self, folder: Path, config: Config, tokenizer: Tokenizer | None, options: Mapping[str, Any]) -> None:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

        # As `size`, one edge would erase the model's other, and both would lose to its own min_pixels and max_pixels.
        edges = {_PIXEL_LIMITS.get(edge, edge): pixels for edge, pixels in (options.get("size") or {}).items()}
        limits = edges | {key: value for key, value in options.items() if key != "size"}
        self.resizer = _load(Qwen2VLImageProcessorPil, folder, limits)
        tower = qwen3_vl.tower_config(config)
        self.placeholder = self.patch_token = int(config["image_token_id"])
        self.merge: int = tower["spatial_merge_size"]
        if (self.resizer.patch_size, self.resizer.merge_size) != (tower["patch_size"], self.merge):
            raise StartupError("InvalidModel", "preprocessor_config.json and config.json disagree on the patches' size")

    def item_tokens(self, width: int, height: int) -> list[int]:
        return [self.resizer.get_number_of_image_patches(height, width, {}) // self.merge**2]

    def process(self, image: Image.Image) -> Processed:
        found = self.resizer([image], return_tensors="np")
        _, rows, columns = found["image_grid_thw"][0].tolist()
        item = ImageItem(found["pixel_values"], (rows, columns))
        return Processed([item], [self.placeholder] * (rows * columns // self.merge**2))


def load_processor(folder: Path, config: Config, tokenizer: Tokenizer | None, options: Mapping[str, Any]) -> Processor:
    vision = architecture(config).vision
    assert vision is not None
    if unknown := [key for key in options if key not in vision.processor_options]:
        raise StartupError("InvalidArguments", f"this model's image processor does not take {unknown[0]}")
    processor: Processor = implementation(vision.processor)(folder, config, tokenizer, options)
    return processor


def _load(kind: Any, folder: Path, options: Mapping[str, Any]) -> Any:
    """The class is ours to choose, so a model's files cannot name code to run."""
    try:
        values, _ = kind.get_image_processor_dict(folder)
    except (OSError, ValueError) as error:
        raise StartupError("InvalidModel", f"{folder} has no readable preprocessor_config.json") from error
    try:
        return kind.from_dict(values | dict(options))
    except (TypeError, ValueError) as error:
        raise StartupError("InvalidArguments", f"the image processor refuses its settings: {error}") from error
