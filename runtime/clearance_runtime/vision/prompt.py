"""Putting a request's images into its prompt. This runs on the server's worker threads, never in the engine's loop."""

import hashlib
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
from numpy.typing import NDArray

from clearance.engines.native.options import Options
from clearance.plan import EnginePlan
from clearance.values import GIB
from clearance_runtime.errors import Overloaded, RequestError
from clearance_runtime.step import ImageItem, PlacedImage, PromptImages
from clearance_runtime.vision.decode import open_image, upright_rgb
from clearance_runtime.vision.fetch import ImageError
from clearance_runtime.vision.packing import MAX_ITEM_TOKENS
from clearance_runtime.vision.processors import Processed, Processor

MAX_HELD_BYTES = 2 * GIB  # of patches, over all the requests that a server has taken on
LARGE_PIXELS = 2**21  # a small file can decode to hundreds of megabytes, so larger images take turns

ImageSizes = Callable[[], dict[str, int]]  # in bytes, by key


def item_key(item: ImageItem) -> str:
    digest = hashlib.sha256(repr(item.grid).encode())
    digest.update(np.ascontiguousarray(item.patches).data)
    return digest.hexdigest()


def multimodal_positions(length: int, grids: list[tuple[int, int, int]]) -> NDArray[np.int32]:
    """[length, 3] for images at (start, rows, columns) in tokens. Text goes on after an image's longer side."""
    positions = np.empty((length, 3), np.int32)
    token = position = 0
    for start, rows, columns in [*grids, (length, 0, 0)]:
        positions[token:start] = np.arange(position, position + start - token)[:, None]
        position += start - token
        token = start + rows * columns
        positions[start:token] = position + np.indices((1, rows, columns)).reshape(3, -1).T
        position += max(rows, columns)
    return positions


class ImagePrompts:
    def __init__(self, plan: EnginePlan, options: Options, processor: Processor, in_engine: ImageSizes | None) -> None:
        assert plan.encoder is not None
        self.processor = processor
        self.limit, self.max_model_len = plan.encoder.limit_per_prompt["image"], plan.max_model_len
        self.allowed_hosts, self._in_engine = options.allowed_media_domains, in_engine
        self._held: weakref.WeakValueDictionary[str, ImageItem] = weakref.WeakValueDictionary()
        self._lock, self._large_turn = threading.Lock(), threading.Lock()

    def check_count(self, count: int, param: str) -> None:
        if count > self.limit:
            raise RequestError(f"{param} has {count} images, and --limit-mm-per-prompt allows {self.limit}", param)

    def _check_held(self, param: str) -> None:
        if self._in_engine is None:
            return
        with self._lock:
            held = {key: item.patches.nbytes for key, item in self._held.items()}
        if sum((held | self._in_engine()).values()) > MAX_HELD_BYTES:
            raise Overloaded("too many images are waiting; try again shortly", param)

    def expand(self, token_ids: list[int], sources: list[object], param: str) -> tuple[list[int], PromptImages]:
        """Replace each image's one placeholder with all its tokens."""
        placeholder, merge = self.processor.placeholder, self.processor.merge
        if (found := token_ids.count(placeholder)) != len(sources):
            message = f"{param} has {len(sources)} images, but {found} image placeholders (token {placeholder})"
            raise RequestError(message, param)
        processed = self._process(sources, self.max_model_len - len(token_ids) + len(sources), param)
        expanded: list[int] = []
        placed, items, grids, copied = [], {}, [], 0
        for image in processed:
            place = token_ids.index(placeholder, copied)
            expanded += token_ids[copied:place]
            copied, end = place + 1, len(expanded)  # the text before may hold patch tokens of its own
            expanded += image.token_ids
            for item in image.items:
                start, key = expanded.index(self.processor.patch_token, end), item_key(item)
                rows, columns = item.grid[0] // merge, item.grid[1] // merge
                end = start + rows * columns
                with self._lock:
                    items[key] = self._held.setdefault(key, item)  # requests for the same image share its pixels
                placed.append(PlacedImage(key, start, rows * columns))
                grids.append((start, rows, columns))
        expanded += token_ids[copied:]
        positions = multimodal_positions(len(expanded), grids) if self.processor.multimodal_rope else None
        return expanded, PromptImages(tuple(placed), items, positions)

    def _process(self, sources: list[object], room: int, param: str) -> list[Processed]:
        """Every image's size is checked before the first is decoded."""
        opened = []
        for index, source in enumerate(sources):
            with _naming(index, param):
                opened.append(open_image(source, self.allowed_hosts))
                tokens = self.processor.item_tokens(*opened[-1].size)
                if max(tokens) > MAX_ITEM_TOKENS:
                    raise ImageError(f"takes {max(tokens)} tokens, and the limit is {MAX_ITEM_TOKENS}")
                if sum(tokens) >= room:
                    context = f"This model's maximum context length is {self.max_model_len} tokens"
                    raise ImageError(f"takes {sum(tokens)} tokens, and there is room for {max(room - 1, 0)}. {context}")
                room -= sum(tokens)
        processed = []
        for index in range(len(opened)):
            with self._large_turn if opened[0].width * opened[0].height > LARGE_PIXELS else nullcontext():
                self._check_held(param)
                with _naming(index, param):
                    processed.append(self.processor.process(upright_rgb(opened.pop(0))))
        return processed


@contextmanager
def _naming(index: int, param: str) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        raise RequestError(f"image {index + 1} {error}", param) from None
    except ValueError as error:  # the resizer refuses extreme proportions
        raise RequestError(f"image {index + 1} cannot be resized: {error}", param) from None
