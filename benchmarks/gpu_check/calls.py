"""What the kernels' benchmarks are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

import torch
from torch import Tensor

from benchmarks.gpu_check.workloads import Workload
from clearance.plan import BLOCK_SIZE
from clearance.values import ceil_div
from clearance_kernels.metadata import PagedMetadata

Call = Callable[[], object]
Metadata = TypeVar("Metadata", bound=PagedMetadata)


@dataclass(frozen=True)
class Comparison:
    """A call that is left out is `ours`, on the TORCH backend."""

    ours: Call
    theirs: Call | None = None
    peer: str = "torch"
    expected: Call | None = None
    tolerance: float = 0.03  # a few roundings to bfloat16


Make = Callable[[], Comparison]


def random(work: Workload, *shape: int) -> Tensor:
    return torch.randn(shape, dtype=work.dtype, device=work.device)


def ints(work: Workload, values: list[int] | Tensor) -> Tensor:
    return torch.as_tensor(values).to(work.device, torch.int32)


def paged(work: Workload, kind: type[Metadata], shapes: list[tuple[int, int]]) -> tuple[Metadata, int]:
    """For requests of (new tokens, context) over shuffled blocks, with how many blocks their cache needs."""
    lengths, contexts = (list(column) for column in zip(*shapes, strict=True))
    counts = [ceil_div(context, BLOCK_SIZE) for context in contexts]
    own_blocks = (torch.randperm(sum(counts)) + 1).split_with_sizes(counts)
    tables = torch.nn.utils.rnn.pad_sequence(list(own_blocks), batch_first=True)
    positions = torch.cat([torch.arange(context - length, context) for length, context in shapes])
    owners = torch.arange(len(shapes)).repeat_interleave(torch.tensor(lengths))
    metadata = kind(
        query_starts=ints(work, [0, *accumulate(lengths)]),
        max_query_len=max(lengths),
        positions=ints(work, positions),
        slots=ints(work, tables[owners, positions // BLOCK_SIZE] * BLOCK_SIZE + positions % BLOCK_SIZE),
        token_requests=ints(work, owners),
        seq_lens=ints(work, contexts),
        block_tables=ints(work, tables),
    )
    return metadata, sum(counts) + 1
