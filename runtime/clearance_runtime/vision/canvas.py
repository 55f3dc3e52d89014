"""Llama 4's images, each laid on a canvas of whole tiles. transformers' own processor would need torchvision."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from clearance.engines.native.architectures.llama4 import MAX_TILES, merge_side, tower_config
from clearance.engines.native.config import Config
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.files import read_optional_json
from clearance_runtime.text.tokenizer import Tokenizer
from clearance_runtime.vision.fetch import ImageError
from clearance_runtime.vision.processors import Processed, tile_item

MAX_SIDE = 65_535  # resizing first makes each row a tile wide, which for a long thread of pixels takes gigabytes
MARKS = ("image", "patch", "image_start", "image_end", "tile_x_separator", "tile_y_separator")

Positive = Annotated[float, Field(gt=0)]


class Resizing(BaseModel):
    """The keys of preprocessor_config.json that bear on the pixels, with transformers' defaults."""

    model_config = ConfigDict(allow_inf_nan=False)

    size: dict[str, int | None] | int | None = None
    max_patches: int = Field(16, ge=1, le=MAX_TILES)
    resize_to_max_canvas: bool = False
    resample: Image.Resampling = Image.Resampling.BILINEAR
    rescale_factor: Positive = 1 / 255
    image_mean: tuple[float, float, float] | float = 0.5
    image_std: tuple[Positive, Positive, Positive] | Positive = 0.5
    do_resize: Literal[True] = True
    do_rescale: Literal[True] = True
    do_normalize: Literal[True] = True


def choose_canvas(width: int, height: int, tile: int, resizing: Resizing) -> tuple[int, int]:
    """Rows and columns of tiles: the fewest that hold the image as it is, or else those that shrink it least."""
    most = resizing.max_patches
    scales = {
        (rows, columns): min(rows * tile / height, columns * tile / width)
        for rows in range(1, most + 1)
        for columns in range(1, most // rows + 1)
    }
    enough = [scale for scale in scales.values() if scale >= 1]
    best = min(enough) if enough and not resizing.resize_to_max_canvas else max(scales.values())
    return min((canvas for canvas, scale in scales.items() if scale == best), key=math.prod)


def fitted_size(width: int, height: int, canvas: tuple[int, int], tile: int, resizing: Resizing) -> tuple[int, int]:
    """The image's width and height on that canvas. Unless it is to fill the canvas, it grows to one tile at most."""

    def room(length: int, tiles: int) -> int | np.float32:
        """transformers scales to a canvas's edge in float32, which can cost the other side a pixel."""
        wanted = max(length, tile)
        return np.float32(tiles * tile) if resizing.resize_to_max_canvas or wanted > tiles * tile else wanted

    high, wide = room(height, canvas[0]), room(width, canvas[1])
    if wide / width < high / height:
        return int(wide), max(min(int(height * (wide / width)), int(high)), 1)
    return max(min(int(width * (high / height)), int(wide)), 1), int(high)


def _bfloat16(values: ArrayLike) -> NDArray[np.float32]:
    """Rounded to the nearest, ties to even."""
    bits = np.array(values, np.float32, ndmin=1).view(np.uint32)
    bits += 0x7FFF + (bits >> 16 & 1)
    bits &= 0xFFFF0000
    return bits.view(np.float32)


def normalised_levels(resizing: Resizing) -> NDArray[np.float32]:
    """[3, 256]: what each byte of each channel becomes. transformers rounds every step to bfloat16."""
    mean, std = (_bfloat16(np.broadcast_to(each, 3))[:, None] for each in (resizing.image_mean, resizing.image_std))
    scaled = _bfloat16(np.arange(256, dtype=np.float32) * np.float32(resizing.rescale_factor))
    return _bfloat16(_bfloat16(scaled - mean) / std)


class CanvasProcessor:
    """Tiles row by row with a mark between them, and then, if there are several, the whole image as one more."""

    multimodal_rope = False

    def __init__(self, folder: Path, config: Config, tokenizer: Tokenizer | None, options: Mapping[str, Any]) -> None:
        assert tokenizer is not None  # or the plan would have no encoder
        tower = tower_config(config)
        self.tile: int = tower["image_size"]
        self.patch: int = tower["patch_size"]
        self.merge = merge_side(tower)
        self.tile_tokens = (self.tile // self.patch // self.merge) ** 2
        self.resizing = _read_resizing(folder, options, self.tile)
        self.levels = normalised_levels(self.resizing)
        self.marks = {name: _mark(tokenizer, f"<|{name}|>", config.text["vocab_size"]) for name in MARKS}
        self.placeholder, self.patch_token = self.marks["image"], self.marks["patch"]

    def item_tokens(self, width: int, height: int) -> list[int]:
        if max(width, height) > MAX_SIDE:
            raise ImageError(f"has {width} by {height} pixels, and the limit for a side is {MAX_SIDE:,}")
        tiles = math.prod(choose_canvas(width, height, self.tile, self.resizing))
        return [self.tile_tokens] * (tiles + (tiles > 1))

    def process(self, image: Image.Image) -> Processed:
        side, resample = self.tile, self.resizing.resample
        rows, columns = canvas = choose_canvas(*image.size, side, self.resizing)
        fitted = image.resize(fitted_size(*image.size, canvas, side, self.resizing), resample)
        corners = [(column * side, row * side) for row in range(rows) for column in range(columns)]
        tiles = [fitted.crop((left, top, left + side, top + side)) for left, top in corners]  # black beyond its edge
        if len(tiles) > 1:
            tiles.append(image.resize((side, side), resample))
        items = [tile_item(self._normalise(tile), self.patch, self.merge) for tile in tiles]
        return Processed(items, self._tokens(rows, columns))

    def _normalise(self, tile: Image.Image) -> NDArray[np.float32]:
        return np.stack([levels.take(np.asarray(band)) for levels, band in zip(self.levels, tile.split(), strict=True)])

    def _tokens(self, rows: int, columns: int) -> list[int]:
        marks, tile = self.marks, [self.patch_token] * self.tile_tokens
        row = [*tile, marks["tile_x_separator"]] * (columns - 1) + [*tile, marks["tile_y_separator"]]
        grid = row * rows if rows * columns > 1 else []
        return [marks["image_start"], *grid, marks["image"], *tile, marks["image_end"]]


def _read_resizing(folder: Path, options: Mapping[str, Any], tile: int) -> Resizing:
    """Since version 5, transformers saves these settings inside the processor's."""
    path = folder / "processor_config.json"
    values = read_optional_json(path).get("image_processor")
    if not isinstance(values, dict):
        path = folder / "preprocessor_config.json"
        values = read_optional_json(path)
    try:
        resizing = Resizing.model_validate({k: v for k, v in values.items() if v is not None} | dict(options))
    except ValidationError as error:
        first = error.errors()[0]
        raise StartupError("InvalidModel", f"{path} has a bad {first['loc'][0]}: {first['msg']}") from None
    size = resizing.size
    sides = {size.get("height"), size.get("width")} if isinstance(size, dict) else {size or tile}
    if sides != {tile}:
        raise StartupError("InvalidModel", f"{path.name} and config.json disagree on the tiles' size")
    return resizing


def _mark(tokenizer: Tokenizer, spelling: str, vocab_size: int) -> int:
    token = tokenizer.token_id(spelling)
    if token is None or token >= vocab_size:
        message = f"the model has no token {spelling}, which images need; --language-model-only serves text alone"
        raise StartupError("InvalidModel", message)
    return token
