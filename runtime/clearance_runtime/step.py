"""What the scheduler hands to the workers: plain data, so that it can be sent to every rank."""

import struct
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ImageItem:
    """What the encoder takes at once: an image, or one tile of it."""

    patches: NDArray[np.float32]  # [patches, values]; those that merge into one token are neighbours
    grid: tuple[int, int]  # rows and columns of patches


@dataclass(frozen=True)
class PlacedImage:
    """An item's features replace `length` tokens from `start` on."""

    key: str  # a hash of the item
    start: int
    length: int


@dataclass(frozen=True)
class PromptImages:
    placed: tuple[PlacedImage, ...]
    items: dict[str, ImageItem]
    rope_positions: NDArray[np.int32] | None = None  # [prompt tokens, 3], for multimodal RoPE

    def overlapping(self, start: int, end: int) -> tuple[PlacedImage, ...]:
        return tuple(image for image in self.placed if image.start < end and start < image.start + image.length)

    def positions(self, start: int, end: int) -> NDArray[np.int32] | None:
        """Multimodal positions of these tokens. Output goes on from the end of the prompt, which is text."""
        if (prompt := self.rope_positions) is None:
            return None
        shift = prompt[-1].max() + 1 - len(prompt)
        output = np.arange(max(start, len(prompt)), end, dtype=np.int32) + shift
        return np.concatenate((prompt[start:end], output[:, None].repeat(3, axis=1)))


def int_array(values: list[int]) -> NDArray[np.int32]:
    """Read-only. It is several times as quick as `np.array`, which would be a tenth of the host's time for a step."""
    return np.frombuffer(struct.pack(f"{len(values)}i", *values), np.int32)


def placeholder(index: int) -> int:
    """Stands for a token that is still on the device, at this index of what the last step left there."""
    return ~index


@dataclass(slots=True)
class TokenSpan:
    """One request's part of a made-up step, with its whole block table."""

    tokens: list[int]
    start: int  # the position of the first
    blocks: list[int]
    num_logits: int = 0
    state_slots: list[int] = field(default_factory=list)
    second_text: int = 0
    adapter: int = 0  # its slot

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


@dataclass(slots=True)
class Step:
    """The tokens to compute, and what has changed in the requests' rows of state. Nothing here grows with a context."""

    # For each place in the batch.
    rows: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # the position of its first token
    lengths: list[int] = field(default_factory=list)
    num_logits: list[int] = field(default_factory=list)  # 0 within a prompt, else 1 + drafts

    tokens: list[int] = field(default_factory=list)  # of all places, end to end
    num_carried: int = 0  # how many tokens on the device its placeholders choose from

    # By row.
    begun: dict[int, int] = field(default_factory=dict)  # the adapter's slot, of the request that has just taken it
    new_blocks: dict[int, tuple[int, list[int]]] = field(
        default_factory=dict
    )  # an index in its table, and what follows

    # By place, for those that have any.
    state_slots: dict[int, list[int]] = field(default_factory=dict)  # read the first; the last tokens write one each
    rope_positions: dict[int, NDArray[np.int32]] = field(default_factory=dict)  # [tokens, 3]
    images: dict[int, tuple[PlacedImage, ...]] = field(default_factory=dict)  # those that overlap its tokens
    second_texts: dict[int, int] = field(default_factory=dict)  # the position from which its tokens have type 1

    @classmethod
    def of(cls, spans: list[TokenSpan]) -> "Step":
        """A step that takes the first rows for itself, so only for an idle engine."""
        return cls(
            rows=list(range(len(spans))),
            starts=[span.start for span in spans],
            lengths=[len(span.tokens) for span in spans],
            num_logits=[span.num_logits for span in spans],
            tokens=[token for span in spans for token in span.tokens],
            begun={row: span.adapter for row, span in enumerate(spans)},
            new_blocks={row: (0, span.blocks) for row, span in enumerate(spans)},
            state_slots={place: span.state_slots for place, span in enumerate(spans) if span.state_slots},
            second_texts={place: span.second_text for place, span in enumerate(spans) if span.second_text},
        )

    def offsets(self) -> list[int]:
        """Where each place's tokens begin among `tokens`, and where the last one's end."""
        return [0, *accumulate(self.lengths)]
