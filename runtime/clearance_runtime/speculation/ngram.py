"""Drafts copied from earlier in the same sequence."""

from array import array


def propose_ngram(tokens: list[int], shortest: int, longest: int, count: int) -> list[int]:
    """What followed the latest earlier occurrence of the longest ending that has one."""
    packed = array("i", tokens)
    text, width = packed.tobytes(), packed.itemsize
    follows = None
    for size in range(shortest, min(longest, len(tokens) - 1) + 1):
        ending = text[-size * width :]
        found = text.rfind(ending, 0, len(text) - width)
        while found > 0 and found % width:  # it matched across two tokens' bytes
            found = text.rfind(ending, 0, found + len(ending) - 1)
        if found < 0:
            break  # so no longer ending occurs either
        follows = found // width + size
    if follows is None:
        return []
    # A match near the end is a loop, which goes on repeating.
    period = len(tokens) - follows
    return [tokens[follows + index % period] for index in range(count)]
