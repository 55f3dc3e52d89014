"""Picking one token from each row of logits.

A token's weight is exp((logit - the row's largest) / temperature). min_p, top_k and top_p apply in that order, and each
keeps the tokens that tie with its last one. The row's token is where its noise falls among the kept tokens' cumulative
weights, in the order of their ids.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clearance_kernels.op import op
from clearance_kernels.ops.draw_numpy import draw_row

NO_TOKEN = -1  # the row holds a NaN or an infinity, or all of it is forbidden
COLUMNS = 5


@dataclass(frozen=True)
class Draws:
    """For each row: the temperature (0 is greedy), min_p, top_k (0 or less keeps all), top_p, and noise in [0, 1)."""

    table: Tensor  # [rows, COLUMNS] float64, on the logits' device
    on_host: NDArray[np.float64]  # the same, so that a version can leave out what no row asks for

    def most_ranked(self, vocab_size: int) -> int:
        """How many of a row's likeliest tokens top_k and top_p may look at."""
        temperature, _, top_k, top_p, _ = self.on_host.T
        ranked = np.where((top_k > 0) & (top_k < vocab_size), top_k, (top_p < 1) * vocab_size)
        return int(ranked.max(initial=0, where=temperature > 0))


@op
def draw_tokens(logits: Tensor, draws: Draws) -> Tensor:
    """The int32 token of each row of float32 logits, or NO_TOKEN."""
    peaks, tokens = logits.max(dim=1, keepdim=True)
    if draws.on_host[:, 0].any():
        temperature, min_p, top_k, top_p, noise = draws.table.split(1, dim=1)
        weights = (logits - peaks).div_(temperature.float()).exp_()
        floor = min_p.float()
        if ranked := draws.most_ranked(logits.shape[1]):
            descending = weights.topk(ranked).values
            kth = descending.gather(1, top_k.long().clamp(1, ranked) - 1)
            floor = torch.where((top_k > 0) & (top_k <= ranked), floor.maximum(kth), floor)
            total = weights.masked_fill_(weights < floor, 0).sum(dim=1, keepdim=True, dtype=torch.float64)
            last = torch.searchsorted(descending.cumsum(dim=1, dtype=torch.float64), top_p * total)
            floor = torch.where(top_p < 1, floor.maximum(descending.gather(1, last.clamp_(max=ranked - 1))), floor)
        cumulative = weights.masked_fill_(weights < floor, 0).cumsum(dim=1, dtype=torch.float64)
        drawn = torch.searchsorted(cumulative, noise * cumulative[:, -1:], right=True)
        tokens = torch.where(temperature > 0, drawn, tokens)
    return tokens.masked_fill_(~peaks.isfinite(), NO_TOKEN).squeeze(1).int()


@draw_tokens.register("TORCH")
def _draw_tokens(logits: Tensor, draws: Draws) -> Tensor:
    """On a CPU the reference's passes over whole rows take ten times as long."""
    if not logits.is_cpu:
        return draw_tokens.reference(logits, draws)
    tokens = map(draw_row, logits.numpy(), draws.on_host.tolist())
    return torch.tensor([NO_TOKEN if token is None else token for token in tokens], dtype=torch.int32)
