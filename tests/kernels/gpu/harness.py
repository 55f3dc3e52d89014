"""Comparing a Triton version with its reference: under the interpreter in `make test`, on a GPU in `make gpu-check`."""

from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import accumulate

import pytest
import torch
from torch.utils._pytree import tree_leaves

from clearance.plan import BLOCK_SIZE
from clearance_kernels.metadata import SPARE_BLOCK, AttentionMetadata
from clearance_kernels.op import use_backend

_TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@dataclass(frozen=True)
class Target:
    device: str
    dtype: torch.dtype

    def __str__(self):
        return f"{self.device}-{str(self.dtype).removeprefix('torch.')}"

    def randn(self, *shape):
        return torch.randn(shape).to(self.device, self.dtype)


def _on(*interpreted):
    on_gpu = [pytest.param(Target("cuda", dtype), marks=pytest.mark.gpu) for dtype in _TOLERANCES]
    return pytest.mark.parametrize("target", [*(Target("cpu", dtype) for dtype in interpreted), *on_gpu], ids=str)


# The interpreter computes bfloat16 wrongly, so without a GPU that type is only compiled.
on_every_target = _on(torch.float32, torch.float16)
on_fewer_targets = _on(torch.float32)


def _copy(value):
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage().clone()
        return value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())
    if is_dataclass(value):
        return replace(value, **{field.name: _copy(getattr(value, field.name)) for field in fields(value)})
    return value


def _on_triton(call):
    with use_backend("TRITON"):
        torch.use_deterministic_algorithms(True, warn_only=True)  # fills new tensors with NaN
        try:
            return call()
        finally:
            torch.use_deterministic_algorithms(False)


def assert_backends_agree(call, tolerance=None):
    """For a call that also packs its weights, in the backend's own layout."""
    found = _on_triton(call)
    with use_backend("TORCH"):
        expected = call()
    limit = _TOLERANCES[found.dtype] if tolerance is None else tolerance
    assert found.is_contiguous()
    torch.testing.assert_close(found, expected, atol=limit, rtol=limit)


def assert_matches_reference(op, *args, tolerance=None, **kwargs):
    """The results must agree, and so must the tensor arguments afterwards, which covers what goes into a cache."""
    expected_args = [_copy(arg) for arg in args]
    expected = op.reference(*expected_args, **kwargs)
    found = _on_triton(lambda: op(*args, **kwargs))
    assert "TRITON" in op.versions
    assert all(result.is_contiguous() for result in tree_leaves(found))
    pairs = zip([*tree_leaves(found), *args], [*tree_leaves(expected), *expected_args], strict=True)
    for actual, wanted in pairs:
        if isinstance(actual, torch.Tensor):
            limit = tolerance or _TOLERANCES.get(actual.dtype, 0)
            torch.testing.assert_close(actual, wanted, atol=limit, rtol=limit)


def paged_batch(lengths, device="cpu", padding=0, unused=0, kind=AttentionMetadata, longest=0):
    """Metadata for requests of (query_len, seq_len) over shuffled blocks, and how many blocks its cache needs.

    The tables have room for `longest` tokens, as an engine's have for its longest context.
    """
    counts = [-(-seq_len // BLOCK_SIZE) for _, seq_len in lengths]
    free = (torch.randperm(sum(counts)) + 1).tolist()
    tables = [[free.pop() for _ in range(count)] for count in counts]
    rows = [
        (request, position)
        for request, (query_len, seq_len) in enumerate(lengths)
        for position in range(seq_len - query_len, seq_len)
    ]
    slots = [tables[request][at // BLOCK_SIZE] * BLOCK_SIZE + at % BLOCK_SIZE for request, at in rows]
    lengths = [*lengths, *[(0, 0)] * unused]
    tables += [[]] * unused
    width = max(*counts, longest // BLOCK_SIZE)

    def ints(values):
        return torch.tensor(values, dtype=torch.int32).to(device)

    metadata = kind(
        query_starts=ints([0, *accumulate(query_len for query_len, _ in lengths)]),
        max_query_len=max(query_len for query_len, _ in lengths),
        positions=ints([position for _, position in rows] + [0] * padding),
        slots=ints(slots + [SPARE_BLOCK * BLOCK_SIZE + row % BLOCK_SIZE for row in range(padding)]),
        token_requests=ints([request for request, _ in rows] + [0] * padding),
        seq_lens=ints([seq_len for _, seq_len in lengths]),
        block_tables=ints([table + [SPARE_BLOCK] * (width - len(table)) for table in tables]),
    )
    return metadata, sum(counts) + 1
