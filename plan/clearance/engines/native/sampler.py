"""The bytes that our engine's sampler takes on the first rank."""

from clearance.plan import Plan
from clearance.values import DTYPE_BYTES, ceil_div

WORD = 32  # the tokens whose bits share an int32


def table_bytes(num_rows: int, vocab_size: int) -> int:
    """For the penalties: a count and a bit for each token in each row."""
    return 4 * num_rows * (vocab_size + ceil_div(vocab_size, WORD))


def gpu_sampler_bytes(plan: Plan, vocab_size: int) -> int:
    """The tables, and a full step's logits, drafts' included, in the model's type and in float32."""
    if plan.pooling or plan.max_num_seqs is None:
        return 0
    rows = plan.max_num_seqs * (1 + (plan.drafter.num_tokens or 0 if plan.drafter else 0))
    rows = min(rows, plan.max_num_batched_tokens or rows)
    return table_bytes(plan.max_num_seqs, vocab_size) + rows * vocab_size * (DTYPE_BYTES.get(plan.dtype or "", 2) + 4)
