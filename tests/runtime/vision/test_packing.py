from hypothesis import given
from hypothesis import strategies as st

from clearance_runtime.vision.packing import Group, pack, share_out

BUDGETS = (4, 8, 16)


def test_a_group_takes_the_smallest_budget_that_holds_it():
    assert pack({0: 3, 1: 17, 2: 16, 3: 5}, BUDGETS, 4) == [Group((1,), None), Group((2,), 16), Group((3, 0), 8)]


@given(st.lists(st.integers(1, 20), max_size=12), st.integers(1, 4), st.integers(1, 3))
def test_each_item_runs_once_and_only_one_above_the_largest_budget_runs_eagerly(tokens, max_items, ranks):
    shares = share_out(tokens, ranks)
    groups = [group for share in shares for group in pack(share, BUDGETS, max_items)]
    assert sorted(item for group in groups for item in group.items) == list(range(len(tokens)))
    loads = [sum(share.values()) for share in shares]
    assert max(loads) - min(loads) <= max(tokens, default=0)
    for group in groups:
        total = sum(tokens[item] for item in group.items)
        assert len(group.items) <= (max_items if group.budget else 1)
        assert group.budget == next((budget for budget in BUDGETS if budget >= total), None)
