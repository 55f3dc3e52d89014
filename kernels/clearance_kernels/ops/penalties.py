"""The repetition, presence and frequency penalties, from tables that stay on the device."""

import torch
from torch import Tensor

from clearance_kernels.op import op


@op
def penalise(logits: Tensor, seen: Tensor, counts: Tensor, rows: Tensor, penalties: Tensor) -> None:
    """Changes float32 `logits` in place.

    `seen` [requests, words] has a bit for each token that a request has met, the lowest first in each int32.
    `counts` [requests, vocab] says how often each of those is in its output. It is read only under a presence or
    frequency penalty.
    Each of `rows` holds a row of the logits, its request, and any further tokens that count as output; -1 is none.
    Each of `penalties` holds that row's repetition, presence and frequency penalty.
    """
    vocab_size = logits.shape[1]
    places, requests, further = rows[:, 0].long(), rows[:, 1], rows[:, 2:].long()
    repetition, presence, frequency = penalties.split(1, dim=1)
    shifts = torch.arange(32, dtype=torch.int32, device=logits.device)
    is_seen = (seen.index_select(0, requests).unsqueeze(2) >> shifts & 1).flatten(1)[:, :vocab_size] != 0
    times = counts.index_select(0, requests).masked_fill_(~is_seen, 0)
    added = torch.zeros_like(times).scatter_add_(1, further.clamp(min=0), (further >= 0).int())
    times += added
    x = logits.index_select(0, places)
    x = torch.where(is_seen | (added > 0), torch.where(x > 0, x / repetition, x * repetition), x)
    logits.index_copy_(0, places, torch.where(times > 0, x - (presence + frequency * times), x))
