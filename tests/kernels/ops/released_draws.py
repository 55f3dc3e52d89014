"""Rows of logits, and what commit b7fc97b drew from them on x86.

Run as a script with that commit's packages on PYTHONPATH, this writes released_draws.json again.
"""

import json
import random
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

RECORD = Path(__file__).with_suffix(".json")
NEAR = 1e-13  # one weight that is off by a bit moves a boundary by more
SIZES = [3, 50, 256, 513, 1003, 4500, 20_000] * 16 + [151_936] * 8


@cache
def case(number):
    """Logits that are flat or peaked, and may have ties and masks; and parameters. The seed is the case's number."""
    choose, state, size = random.Random(number).choice, np.random.RandomState(number), SIZES[number]
    logits = (state.standard_normal(size) * choose([0.1, 1, 3, 6])).astype(np.float32)
    if choose([True, False, False]):
        logits.view(np.uint32)[:] &= 0xFFFF0000  # bfloat16
    logits[1:][state.random_sample(size - 1) < choose([0, 0, 0, 0.5, 0.99])] = -np.inf
    return logits, {
        "temperature": choose([0, 0.3, 0.7, 0.7, 1, 1, 1, 1.8]),
        "min_p": choose([0, 0, 0, 0.05]),
        "top_k": choose([0, 0, 20, 20, 700, 5000]),
        "top_p": choose([1, 0.95, 0.95, 0.5]),
    }


@cache
def recorded():
    """For each case: the tokens at positions 0 to 3; noise at which the token changes; and the tokens NEAR that."""
    return json.loads(RECORD.read_text())


def _record(number):
    from clearance_runtime.sampling.draw import Row, _draw_row
    from clearance_runtime.sampling.params import SamplingParams

    logits, settings = case(number)
    params = SamplingParams(**settings)

    def token_at(noise):
        return _draw_row(logits, SimpleNamespace(params=params, noise=noise))

    low, high = 0.9 * Row(params, number, 0).noise, 0.999
    first = token_at(low)
    while high - low > NEAR / 10:
        middle = (low + high) / 2
        low, high = (middle, high) if token_at(middle) == first else (low, middle)
    seeded = [_draw_row(logits, Row(params, number, position)) for position in range(4)]
    return [seeded, low, [token_at(low - NEAR), token_at(low + NEAR)]]


if __name__ == "__main__":
    RECORD.write_text("[\n" + ",\n".join(json.dumps(_record(number)) for number in range(len(SIZES))) + "\n]\n")
