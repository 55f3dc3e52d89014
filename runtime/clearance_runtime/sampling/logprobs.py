"""Log-probabilities of given tokens and of the likeliest ones, worked out on the device."""

import torch

from clearance_runtime.outputs import TokenLogprobs as TokenLogprobs

LOWEST_LOGPROB = -9999.0  # JSON has no infinity


def log_softmax(logits: torch.Tensor) -> torch.Tensor:
    return logits.float().log_softmax(dim=1).nan_to_num_(LOWEST_LOGPROB).clamp_(min=LOWEST_LOGPROB)


def tabulate(logprobs: torch.Tensor, tokens: torch.Tensor, count: int) -> torch.Tensor:
    """For each row: its token's logprob and rank, then the ids of the `count` likeliest, then their logprobs."""
    chosen = logprobs.gather(1, tokens.unsqueeze(1))
    ranks = (logprobs > chosen).sum(dim=1, keepdim=True) + 1
    top = logprobs.topk(min(count, logprobs.shape[1]), dim=1)
    return torch.cat([column.double() for column in (chosen, ranks, top.indices, top.values)], dim=1)


def read_row(token: int, row: list[float], wanted: int) -> TokenLogprobs:
    logprob, rank, *rest = row
    count = len(rest) // 2
    pairs = [(int(rest[place]), rest[count + place]) for place in range(min(wanted, count))]
    return TokenLogprobs(token, logprob, int(rank), pairs)


def score(logits: torch.Tensor, tokens: list[int], count: int) -> list[TokenLogprobs]:
    """How likely each row's token was."""
    table = tabulate(log_softmax(logits), torch.tensor(tokens, device=logits.device), count)
    return [read_row(token, row, count) for token, row in zip(tokens, table.tolist(), strict=True)]
