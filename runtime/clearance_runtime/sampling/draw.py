"""Picking one token from each row of logits.

A row's token is where one uniform number falls among the kept tokens' cumulative weights, in the order of their ids.
min_p, top_k and top_p apply in that order, and each keeps the tokens that tie with its last one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from clearance_kernels.ops.draw import COLUMNS, Draws, draw_tokens
from clearance_kernels.ops.draw import NO_TOKEN as NO_TOKEN
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sampling.transfer import upload

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB))
_SHIFTS = {bits: np.uint64(bits) for bits in (11, 31)}
_WORD = 2**64 - 1
_BLOCK = 512
_BELOW_ONE = math.nextafter(1, 0)


def settings_of(params: SamplingParams) -> tuple[float, float, float, float]:
    """A row of `draw`'s settings."""
    temperature = 0.0 if params.greedy else float(params.temperature)
    return temperature, float(params.min_p), float(params.top_k), float(params.top_p)


def noise(seeds: NDArray[np.uint64], positions: NDArray[np.integer[Any]]) -> NDArray[np.float64]:
    """Uniform in [0, 1), for each position in an output.

    It has no state, so batching, preemption and speculation cannot change it.
    """
    streams = _mix(seeds + _GAMMA)
    return (_mix(streams + (positions + 1).astype(np.uint64) * _GAMMA) >> _SHIFTS[11]) * 2.0**-53


def _mix(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function, in place."""
    for shift, factor in _ROUNDS:
        states ^= states >> shift
        states *= factor
    states ^= states >> _SHIFTS[31]
    return states


def draw(logits: torch.Tensor, settings: NDArray[np.float64], noise: NDArray[np.float64]) -> torch.Tensor:
    """The int32 token of each row of float32 logits, or NO_TOKEN. It does not wait for the device."""
    table = np.empty((len(noise), COLUMNS))
    table[:, :-1], table[:, -1] = settings, noise
    return draw_tokens(logits, Draws(upload(table, np.float64, logits.device), table))


class Row(NamedTuple):
    params: SamplingParams
    seed: int
    position: int  # in the output

    @property
    def noise(self) -> float:
        """Uniform in [0, 1). It has no state, so batching, preemption and speculation cannot change it."""
        return (_splitmix(_splitmix(self.seed, 0), self.position) >> 11) / 2**53


def _splitmix(seed: int, index: int) -> int:
    """The number at `index` in the SplitMix64 stream of `seed`."""
    state = (seed + (index + 1) * 0x9E3779B97F4A7C15) & _WORD
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    state = (state ^ state >> 27) * 0x94D049BB133111EB & _WORD
    return state ^ state >> 31


def draw_on_host(logits: torch.Tensor, rows: list[Row]) -> torch.Tensor:
    """Row by row, so that only the few tokens that can matter are ever sorted."""
    return torch.tensor([_draw_row(values, row) for values, row in zip(logits.numpy(), rows, strict=True)])


def _draw_row(logits: NDArray[np.float32], row: Row) -> int:
    params = row.params
    best = int(logits.argmax())
    if not math.isfinite(logits[best]):
        return NO_TOKEN
    if params.greedy:
        return best

    weights = logits - logits[best]
    weights /= np.float32(params.temperature)
    np.exp(weights, out=weights)
    floor = np.float32(params.min_p)
    if 0 < params.top_k < len(weights):
        floor = max(floor, np.partition(weights, -params.top_k)[-params.top_k])
    if params.top_p < 1:
        floor = _top_p_floor(weights[weights >= floor] if floor else weights, params.top_p)

    if not floor:
        return _locate(weights, row.noise)
    kept = np.flatnonzero(weights >= floor)
    return int(kept[_locate(weights[kept], row.noise)])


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


def draw_on_device(logits: torch.Tensor, rows: list[Row]) -> torch.Tensor:
    """The whole batch at once, with no shape or branch that depends on the logits."""
    peaks, tokens = logits.max(dim=1)
    random = [index for index, row in enumerate(rows) if not row.params.greedy]
    if random:
        indices = upload(random, np.int64, logits.device)
        shifted = logits.index_select(0, indices).sub_(peaks.index_select(0, indices).unsqueeze(1))
        tokens.index_copy_(0, indices, _draw_batch(shifted, [rows[index] for index in random]))
    return tokens.masked_fill_(~peaks.isfinite(), NO_TOKEN)


def _draw_batch(shifted: torch.Tensor, rows: list[Row]) -> torch.Tensor:
    vocab_size = shifted.shape[1]
    top_ks = [row.params.top_k if 0 < row.params.top_k < vocab_size else vocab_size for row in rows]
    table = [(row.params.temperature, row.params.min_p, row.params.top_p, row.noise) for row in rows]
    temperature, min_p, top_p, noise = upload(table, np.float64, shifted.device).split(1, dim=1)

    weights = shifted.div_(temperature.float()).exp_()
    floor = min_p.float()
    if min(top_ks) < vocab_size or any(row.params.top_p < 1 for row in rows):
        descending = weights.sort(dim=1, descending=True).values
        floor = floor.maximum(descending.gather(1, upload(top_ks, np.int64, shifted.device).unsqueeze(1) - 1))
        cumulative = descending.masked_fill(descending < floor, 0).cumsum(dim=1, dtype=torch.float64)
        last = torch.searchsorted(cumulative, top_p * cumulative[:, -1:]).clamp_(max=vocab_size - 1)
        floor = torch.where(top_p < 1, floor.maximum(descending.gather(1, last)), floor)

    cumulative = weights.masked_fill_(weights < floor, 0).cumsum(dim=1, dtype=torch.float64)
    return torch.searchsorted(cumulative, noise * cumulative[:, -1:], right=True).squeeze(1)
