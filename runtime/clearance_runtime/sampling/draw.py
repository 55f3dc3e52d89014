"""A request's settings and seed, as the kernel that picks its tokens takes them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from clearance_kernels.ops.draw import COLUMNS, Draws, draw_tokens
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sampling.transfer import upload

# SplitMix64's constants. As arrays, they need no conversion at each use.
_GAMMA, _FIRST, _SECOND = (
    np.array(word, np.uint64) for word in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_BITS = {count: np.array(count, np.uint64) for count in (11, 27, 30, 31)}


def settings_of(params: SamplingParams) -> tuple[float, float, float, float]:
    """A row of `draw`'s settings."""
    temperature = 0.0 if params.greedy else float(params.temperature)
    return temperature, float(params.min_p), float(params.top_k), float(params.top_p)


def noise(seeds: NDArray[np.uint64], positions: NDArray[np.integer[Any]]) -> NDArray[np.float64]:
    """Uniform in [0, 1), for each position in an output.

    It has no state, so batching, preemption and speculation cannot change it.
    """
    streams = _mix(seeds + _GAMMA)
    return (_mix(streams + (positions + 1).astype(np.uint64) * _GAMMA) >> _BITS[11]) * 2.0**-53


def _mix(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function."""
    states = (states ^ states >> _BITS[30]) * _FIRST
    states = (states ^ states >> _BITS[27]) * _SECOND
    return states ^ states >> _BITS[31]


def draw(logits: torch.Tensor, settings: NDArray[np.float64], noise: NDArray[np.float64]) -> torch.Tensor:
    """The int32 token of each row of float32 logits, or NO_TOKEN. It does not wait for the device."""
    table = np.empty((len(noise), COLUMNS))
    table[:, :-1], table[:, -1] = settings, noise
    return draw_tokens(logits, Draws(upload(table, np.float64, logits.device), table))
