from hypothesis import given
from hypothesis import strategies as st

from clearance_runtime.speculation.ngram import propose_ngram


def test_the_longest_ending_wins_over_a_later_shorter_one():
    assert propose_ngram([1, 2, 3, 4, 5, 9, 3, 7, 7, 2, 3], 1, 3, count=2, text=bytearray()) == [4, 5]


def test_an_ending_below_the_window_gives_no_draft():
    assert propose_ngram([1, 2, 3, 9, 2], 2, 3, count=2, text=bytearray()) == []


def test_a_loop_is_continued_past_the_end():
    assert propose_ngram([5, 1, 2, 1, 2], 2, 2, count=5, text=bytearray()) == [1, 2, 1, 2, 1]


@given(st.lists(st.sampled_from([0, 1, 256, 257, 65536]), min_size=1, max_size=12), st.integers(1, 3))
def test_only_whole_tokens_match(tokens, size):
    """These ids' bytes also match at offsets between tokens."""
    followers = [tokens[end] for end in range(size, len(tokens)) if tokens[end - size : end] == tokens[-size:]]
    assert propose_ngram(tokens, size, size, count=1, text=bytearray()) == followers[-1:]
