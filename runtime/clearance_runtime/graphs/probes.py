"""Made-up batches for the start-up comparison, which reach far positions without a long prefill."""

import random
from collections.abc import Collection

from clearance.plan import EnginePlan
from clearance.values import ceil_div
from clearance_runtime.graphs.dispatch import GraphKey
from clearance_runtime.step import TokenSpan

HISTORY_BLOCKS = 8  # a request's past repeats these, so that any position fits in a small cache
NEAR = 48  # tokens: a few blocks


def probe(
    rng: random.Random, key: GraphKey, plan: EnginePlan, boundaries: Collection[int], vocab_size: int
) -> list[TokenSpan]:
    """Spans that nearly fill the graph: the first lies past every boundary, and the next ones straddle one each."""
    num_blocks = plan.memory.kv_blocks or 0
    lengths = _lengths(rng, key, plan.max_model_len)
    if not plan.has_cache:
        return [TokenSpan(rng.choices(range(vocab_size), k=n), 0, [], second_text=n // 2) for n in lengths]
    starts = [max(boundaries, default=0) + NEAR + rng.randrange(plan.block_size)]
    starts += [edge - length // 2 for edge, length in zip(sorted(boundaries), lengths[1:], strict=False)]
    starts += [rng.randrange(NEAR) for _ in lengths[len(starts) :]]

    wanted = HISTORY_BLOCKS + sum(ceil_div(length, plan.block_size) + 1 for length in lengths)
    free = rng.sample(range(1, min(wanted, num_blocks) + 1), min(wanted, num_blocks))
    slots = list(range(1, (plan.memory.state_slots or 0) + 1))
    spans: list[TokenSpan] = []
    for length, wished in zip(lengths, starts, strict=True):
        start = max(min(wished, plan.max_model_len - length), 0)
        past, total = start // plan.block_size, ceil_div(start + length, plan.block_size)
        own_slots = min(length, plan.query_len) if plan.memory.state_slots else 0
        # The plan gives every cache room for one longest request, so the first span always fits.
        if total - past + min(past, 1) > len(free) - bool(spans) or own_slots > len(slots):
            break
        tokens = [rng.randrange(vocab_size) for _ in range(length)]
        written = [free.pop() for _ in range(total - past)]
        state_slots = [slots.pop(0) for _ in range(own_slots)]
        adapter = (len(spans) + 1) % (plan.lora.max_loras + 1) if plan.lora else 0
        spans.append(TokenSpan(tokens, start, written, state_slots=state_slots, adapter=adapter))
    for span in spans:
        if past := span.start // plan.block_size:
            span.blocks = rng.choices(free, k=past) + span.blocks
    return spans


def _lengths(rng: random.Random, key: GraphKey, max_model_len: int) -> list[int]:
    """Leaves a little padding where there is room, since real batches have some."""
    shape = key.shape
    if key.decode:
        lengths = [shape.max_query_len] * (shape.requests - (shape.requests > 2))
    else:
        tokens = shape.tokens - (shape.tokens > 2)
        cuts = sorted(rng.sample(range(1, tokens), min(tokens, shape.requests, 4) - 1))
        lengths = [end - start for start, end in zip([0, *cuts], [*cuts, tokens], strict=True)]
    return [min(length, max_model_len) for length in lengths]
