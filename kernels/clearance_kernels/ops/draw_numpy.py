"""A draw on a CPU that has no C kernels. It goes row by row, so only the few tokens that can matter are sorted."""

import math

import numpy as np
from numpy.typing import NDArray

_BLOCK = 512
_BELOW_ONE = math.nextafter(1, 0)


@np.errstate(over="ignore")
def draw_row(logits: NDArray[np.float32], settings: list[float]) -> int | None:
    """`settings` is a row of `Draws`."""
    temperature, min_p, top_k, top_p, noise = settings
    best = int(logits.argmax())
    if not math.isfinite(logits[best]):
        return None
    if not temperature:
        return best

    weights = logits - logits[best]
    weights /= np.float32(temperature)
    np.exp(weights, out=weights)
    floor = np.float32(min_p)
    if 0 < top_k < len(weights):
        floor = max(floor, np.partition(weights, -int(top_k))[-int(top_k)])
    if top_p < 1:
        floor = _top_p_floor(weights[weights >= floor] if floor else weights, top_p)

    if not floor:
        return _locate(weights, noise)
    kept = np.flatnonzero(weights >= floor)
    return int(kept[_locate(weights[kept], noise)])


def _locate(weights: NDArray[np.float32], share: float) -> int:
    """The index at which the cumulative weight passes this share of the whole."""
    if len(weights) <= _BLOCK:
        cumulative = weights.cumsum(dtype=np.float64)
        return int(cumulative.searchsorted(share * cumulative[-1], side="right"))
    # A cumulative sum is several times slower than a plain one, so find the right block first.
    sums = np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK))
    cumulative = sums.cumsum(dtype=np.float64)
    target = share * cumulative[-1]
    block = int(cumulative.searchsorted(target, side="right"))
    within = (target - (cumulative[block - 1] if block else 0)) / float(sums[block])
    start = block * _BLOCK
    return start + _locate(weights[start : start + _BLOCK], min(within, _BELOW_ONE))


def _top_p_floor(weights: NDArray[np.float32], top_p: float) -> np.float32:
    """The smallest weight among the likeliest tokens that together reach top_p."""
    total = float(weights.sum())
    # All the tokens below this bound weigh less than 1 - top_p together, so none of them is needed.
    bound = (1 - top_p) * total / len(weights)
    descending = np.sort(weights[weights >= min(bound, 1.0)])[::-1]
    last = int(descending.cumsum(dtype=np.float64).searchsorted(top_p * total))
    return np.float32(descending[min(last, len(descending) - 1)])
