"""Graph modes, support levels and capture sizes: the arithmetic that both engines share."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum

from clearance.findings import rule
from clearance.values import ceil_div

MODE_LOWERED = rule(
    "graph-mode-lowered", "graph", "adjustment", "The graph mode that will run is not the one that was asked for."
)
MODE_UNSUPPORTED = rule(
    "graph-mode-unsupported", "graph", "error", "FULL graphs are asked of an attention backend that cannot be captured."
)
SIZES_ROUNDED = rule(
    "capture-sizes-rounded", "graph", "adjustment", "Capture sizes are rounded to multiples of draft tokens + 1."
)
SIZES_DROPPED = rule(
    "capture-sizes-dropped", "graph", "adjustment", "Capture sizes that no step can reach are not captured."
)
SIZES_INVALID = rule(
    "capture-sizes-invalid", "graph", "error", "Capture sizes are empty, not positive, or contradict their maximum."
)


class GraphMode(StrEnum):
    NONE = "NONE"
    PIECEWISE = "PIECEWISE"
    FULL = "FULL"
    FULL_DECODE_ONLY = "FULL_DECODE_ONLY"
    FULL_AND_PIECEWISE = "FULL_AND_PIECEWISE"

    @property
    def decode(self) -> "GraphMode":
        """How a uniform decode batch runs: NONE, PIECEWISE or FULL."""
        return self if self in (GraphMode.NONE, GraphMode.PIECEWISE) else GraphMode.FULL

    @property
    def mixed(self) -> "GraphMode":
        """How any other batch runs: NONE, PIECEWISE or FULL."""
        if self is GraphMode.FULL_DECODE_ONLY:
            return GraphMode.NONE
        return GraphMode.PIECEWISE if self is GraphMode.FULL_AND_PIECEWISE else self


class Support(IntEnum):
    """Which batches a full graph can hold on a backend. A model's level is the lowest of its layers'."""

    NEVER = 0
    UNIFORM_SINGLE_TOKEN_DECODE = 1
    UNIFORM_BATCH = 2
    ALWAYS = 3


def supported_mode(mode: GraphMode, support: Support, query_len: int, *, piecewise: bool = True) -> GraphMode | None:
    """The nearest mode that the backend can run, or None for FULL on a backend that captures nothing.

    `query_len` is draft tokens + 1. `piecewise` says whether the recording can break around attention.
    """
    if mode is GraphMode.FULL and support < Support.ALWAYS:
        if support is Support.NEVER:
            return None
        mode = GraphMode.FULL_AND_PIECEWISE if piecewise else GraphMode.FULL_DECODE_ONLY
    needed = Support.UNIFORM_BATCH if query_len > 1 else Support.UNIFORM_SINGLE_TOKEN_DECODE
    if mode.decode is GraphMode.FULL and support < needed:
        return GraphMode.PIECEWISE if piecewise else GraphMode.NONE
    return mode


def ladder(largest: int) -> tuple[int, ...]:
    """1, 2, 4, then steps of 8, and from 256 steps of 16."""
    steps = (1, 2, 4, *range(8, 256, 8), *range(256, largest + 1, 16))
    return tuple(size for size in steps if size <= largest)


def round_sizes(sizes: Iterable[int], step: int, largest: int) -> tuple[int, ...]:
    """Round each size up to a multiple of `step`, and keep those up to `largest`."""
    rounded = {ceil_div(size, step) * step for size in sizes}
    return tuple(sorted(size for size in rounded if size <= largest))
