from torch import Tensor

from clearance_kernels.cpu.launch import expect_shape, launch, strided
from clearance_kernels.ops.penalties import penalise


@penalise.register("CPU")
def _penalise(logits: Tensor, seen: Tensor, counts: Tensor, rows: Tensor, penalties: Tensor) -> None:
    (available, vocab_size), (count, width), requests = logits.shape, rows.shape, seen.shape[0]
    expect_shape("seen", seen, requests, -(-vocab_size // 32))
    expect_shape("counts", counts, requests, vocab_size)
    expect_shape("penalties", penalties, count, 3)
    tables = seen.view(-1), counts.view(-1), requests
    launch(
        "penalise", count, *strided(logits), available, vocab_size, *tables, rows.view(-1), width, *strided(penalties)
    )
