"""Calls of each operation at awkward sizes, which both the C and the Triton versions must get right.

`randn` makes an activation, and every other tensor follows it to its device.
"""

from itertools import accumulate

import torch

from clearance_kernels.metadata import StateMetadata
from clearance_kernels.ops.experts import sum_pairs
from clearance_kernels.ops.gates import gated_rms_norm, scale_queries, sigmoid_gate
from clearance_kernels.ops.recurrent import causal_conv, delta_rule
from clearance_kernels.ops.routing import Routing, group_pairs, route


def ints(values, like):
    return torch.as_tensor(values, dtype=torch.int32).to(like.device)


def gates(randn):
    x = randn(3, 7, 40)[:, 1:6, 2:39]
    yield sigmoid_gate, x[:, 0], x[:, 1]
    yield sigmoid_gate, x[:, 0], x[:, 1, :1]
    yield gated_rms_norm, x, randn(3, 5, 37), randn(37).float(), 0.1
    yield scale_queries, x, ints([8190, 8191, 10_485_759], x), 8192, 0.1
    yield scale_queries, x, ints([8191, 8192, 0], x), 8192, 0.1, 0
    yield sum_pairs, x, None
    yield sum_pairs, x, x[:, 0]


def routings(randn):
    bias = randn(15).float()
    return [
        Routing(1),
        Routing(3, softmax=True),
        Routing(4, softmax=True, normalise=True),
        Routing(4, normalise=True, scale=2.5, bias=bias, groups=5, top_groups=2),
    ]


def routing(randn):
    logits = randn(5, 17)[:, :15]
    logits[0] = 1  # ties
    logits[1] += 30  # every sigmoid is 1
    for rule in routings(randn):
        yield route, logits, rule
    yield group_pairs, ints(torch.randint(1, 5, (370, 3)), logits), 6
    yield group_pairs, ints([[2]], logits), 3


def state_batch(like):
    """A new request, one that overwrites its slot, one with two drafts, an unused one, and two rows of padding."""
    starts = [0, *accumulate([6, 1, 3, 0])]
    writes = [-1] * 5 + [4] + [1] + [2, 5, 3] + [-1] * 2
    return StateMetadata(ints(starts, like), 6, ints([-1, 1, 2, -1], like), ints(writes, like))


def recurrences(randn):
    x = randn(12, 50)[:, 3:40]
    x[10:] = torch.nan
    yield causal_conv, x, randn(4, 37), randn(6, 3, 37), state_batch(x)
    q, k = randn(12, 2, 13)[:, :, :11].split(1, dim=1)
    v = randn(12, 2, 20)[:, :, 1:]
    v[10:] = torch.nan
    decay = torch.stack((randn(2).abs(), randn(2))).float()
    yield delta_rule, q, k, v, 8 * randn(12, 2, 2), decay, randn(6, 2, 11, 19).float(), state_batch(x)


GROUPS = [gates, routing, recurrences]
