"""Our RoPE pairs the two halves of a head. A checkpoint that pairs neighbours has its rows reordered to suit."""

import torch
from torch import Tensor


def halved_rows(rows: slice, width: int, rotary: int) -> Tensor:
    """`rows`, which are heads of `width`, with the even ones of each head's last `rotary` before the odd ones."""
    heads = torch.arange(rows.start, rows.stop).view(-1, width)
    plain, paired = heads[:, : width - rotary], heads[:, width - rotary :]
    return torch.cat((plain, paired[:, 0::2], paired[:, 1::2]), dim=1).flatten()
