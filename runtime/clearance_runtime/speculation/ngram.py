"""Drafts copied from earlier in the same sequence."""

from array import array

_WIDTH = array("i").itemsize


def propose_ngram(tokens: list[int], shortest: int, longest: int, count: int, text: bytearray) -> list[int]:
    """What followed the latest earlier occurrence of the longest ending that has one.

    `text` is the sequence's own, and empty at first. It keeps the tokens in a form that is quick to search.
    """
    text += array("i", tokens[len(text) // _WIDTH :])
    follows = None
    for size in range(shortest, min(longest, len(tokens) - 1) + 1):
        ending = text[-size * _WIDTH :]
        found = text.rfind(ending, 0, len(text) - _WIDTH)
        while found > 0 and found % _WIDTH:  # it matched across two tokens' bytes
            found = text.rfind(ending, 0, found + len(ending) - 1)
        if found < 0:
            break  # so no longer ending occurs either
        follows = found // _WIDTH + size
    if follows is None:
        return []
    # A match near the end is a loop, which goes on repeating.
    period = len(tokens) - follows
    return [tokens[follows + index % period] for index in range(count)]
