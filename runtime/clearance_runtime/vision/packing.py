"""Which items run together, in which graph and on which rank."""

from collections.abc import Sequence
from dataclasses import dataclass

MAX_ITEM_TOKENS = 16384


@dataclass(frozen=True)
class Group:
    items: tuple[int, ...]  # indices
    budget: int | None  # None runs eagerly


def pack(tokens: dict[int, int], budgets: Sequence[int], max_items: int) -> list[Group]:
    """First fit, largest item first. Each group then takes the smallest budget that holds it."""
    largest = max(budgets, default=0)
    bins: list[list[int]] = []

    def total(items: list[int]) -> int:
        return sum(tokens[item] for item in items)

    def smallest_budget(items: list[int]) -> int | None:
        return min((size for size in budgets if size >= total(items)), default=None)

    for item in sorted(tokens, key=lambda item: -tokens[item]):
        fitting = (each for each in bins if len(each) < max_items and total(each) + tokens[item] <= largest)
        if (home := next(fitting, None)) is None:
            bins.append([item])
        else:
            home.append(item)
    return [Group(tuple(each), smallest_budget(each)) for each in bins]


def share_out(tokens: Sequence[int], ranks: int) -> list[dict[int, int]]:
    """For each rank, its items and their tokens: the largest left goes to the rank that has least."""
    shares: list[dict[int, int]] = [{} for _ in range(ranks)]
    for item in sorted(range(len(tokens)), key=lambda item: -tokens[item]):
        min(shares, key=lambda share: sum(share.values()))[item] = tokens[item]
    return shares
