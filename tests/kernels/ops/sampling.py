"""Checks of the sampler's operations, which every version must pass under its own backend."""

import math

import numpy as np
import torch

from clearance_kernels.ops.draw import NO_TOKEN
from clearance_kernels.ops.penalties import penalise
from clearance_runtime.sampling.draw import draw, noise, settings_of
from clearance_runtime.sampling.params import SamplingParams
from tests.kernels.ops.released_draws import case, recorded

LAST = math.nextafter(1, 0)


def drawn(logits, shares, device="cpu", **settings):
    """From one row of logits, at each of several values of the noise."""
    rows = torch.as_tensor(logits).to(device).expand(len(shares), -1)
    return draw(rows, np.array([settings_of(SamplingParams(**settings))] * len(shares)), np.array(shares)).tolist()


def check_released(numbers, positions=4, device="cpu"):
    for number in numbers:
        logits, settings = case(number)
        shares = noise(np.full(positions, number, np.uint64), np.arange(positions))
        assert drawn(logits, shares, device, **settings) == recorded()[number][0][:positions], (number, settings)


def _row(values, rest=-math.inf):
    logits = torch.full((700,), rest)
    logits[list(values)] = torch.tensor(list(values.values()), dtype=torch.float32)
    return logits


_STEPS = {650: 0.0, 130: -1.0, 131: -1.0, 5: -2.0, 699: -3.0}  # shares of 0.52, 0.19, 0.19, 0.07 and 0.03

# Logits, parameters, and the first and the last token that can be drawn.
EDGES = {
    "greedy takes the first of equals": (_row({300: 1, 299: 1, 699: 1}, 0.0), {"temperature": 0}, [299, 299]),
    "the last token is the best": (_row({699: -5}, -6.0), {"temperature": 0}, [699, 699]),
    "masked tokens are never drawn": (_row({3: 0, 600: 0}), {}, [3, 600]),
    "top_k keeps ties": (_row({9: 1, 400: 1, 690: 1}, 0.0), {"top_k": 2}, [9, 690]),
    "top_k within one block": (_row({140: 3, 141: 2, 142: 1}, 0.0), {"top_k": 2}, [140, 141]),
    "top_k above the number allowed": (_row(_STEPS), {"top_k": 6, "min_p": -0.0}, [5, 699]),
    "top_k above the number that min_p leaves": (_row(_STEPS), {"top_k": 4, "min_p": 0.3}, [130, 650]),
    "the largest top_k": (_row(_STEPS), {"top_k": 2**31}, [5, 699]),
    "top_p keeps ties": (_row(_STEPS), {"top_p": 0.6}, [130, 650]),
    "top_p is a share of what top_k leaves": (_row(_STEPS), {"top_p": 0.55, "top_k": 3}, [650, 650]),
    "the least top_p": (_row(_STEPS, -4.0), {"top_p": 1e-300}, [650, 650]),
    "the largest top_p": (_row(_STEPS), {"top_p": LAST}, [5, 699]),
    "the largest min_p": (_row(_STEPS, -4.0), {"min_p": 1}, [650, 650]),
    "all are equal": (_row({}, 7.0), {"top_k": 3, "top_p": 0.1}, [0, 699]),
    "the least temperature": (_row(_STEPS, -4.0), {"temperature": 1e-5, "top_k": 4}, [650, 650]),
    "a range that overflows": (_row({77: 3e38}, -3e38), {"top_p": 0.9}, [77, 77]),
    "one token": (torch.zeros(1), {"top_p": 0.5}, [0, 0]),
    "NaN": (_row({1: math.nan}, 0.0), {}, [NO_TOKEN] * 2),
    "NaN at the end": (_row({699: math.nan}, 0.0), {"temperature": 0}, [NO_TOKEN] * 2),
    "infinity": (_row({200: math.inf}, 0.0), {"top_k": 2}, [NO_TOKEN] * 2),
    "all are masked": (_row({}), {"top_p": 0.5}, [NO_TOKEN] * 2),
}


def check_edge(name, device="cpu"):
    logits, settings, ends = EDGES[name]
    assert drawn(logits, [0, LAST], device, **settings) == ends, name


def mixed_batch(rows, size, device="cpu"):
    """Arguments for `draw`: a view of the logits, and other settings in every row."""
    settings = np.array([settings_of(SamplingParams(**case(row)[1])) for row in range(rows)])
    logits = (torch.randn(rows, size + 3) * 3).to(device)[:, 1:-2]
    return logits, settings, noise(np.arange(rows, dtype=np.uint64), np.zeros(rows, int))


def penalty_call(size=1100, device="cpu"):
    """Rows with each kind of penalty. Their further tokens repeat, and some have been seen."""
    seen = torch.randint(-(2**31), 2**31, (4, math.ceil(size / 32)), dtype=torch.int32)
    seen[:, 0], seen[:, 2:20] = 0b10, 0
    counts = torch.randint(4, (4, size), dtype=torch.int32)
    logits = torch.randn(6, size + 5)
    logits[:, 40] = -math.inf
    rows = [[5, 3, -1, -1, -1], [0, 1, 1, 0, 1], [1, 0, 7, 7, -1], [3, 3, size - 1, 0, -1]]
    penalties = [[1.1, 0, 0], [0.7, 0.3, -1.7], [1, 0, 0.1], [1.3, 0, 0]]
    tables = seen, counts, torch.tensor(rows, dtype=torch.int32), torch.tensor(penalties)
    return logits.to(device)[:, :size], *(table.to(device) for table in tables)


def check_penalties(device="cpu"):
    logits, *tables = penalty_call(device=device)
    before, expected = logits.clone(), logits.clone()
    penalise.reference(expected, *tables)
    penalise(logits, *tables)
    assert torch.equal(logits, expected)
    assert (logits != before).any(dim=1).tolist() == [True, True, False, True, False, True]
