"""The special tokens that a tokenizer puts around a text or a pair, so that cutting the texts leaves them in place."""

from dataclasses import dataclass

from clearance_runtime.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Frame:
    before: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    typed: bool = False  # whether the second text, and what follows it, has token type 1

    @classmethod
    def of(cls, tokenizer: Tokenizer, pair: bool) -> "Frame":
        tokens, owners, types = tokenizer.sample_layout(pair)
        texts = [place for place, owner in enumerate(owners) if owner is not None]
        first, end = (texts[0], texts[-1] + 1) if texts else (len(tokens), len(tokens))
        between = (tokens[place] for place in range(first, end) if owners[place] is None)
        return cls(tuple(tokens[:first]), tuple(between), tuple(tokens[end:]), any(types))

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    def around(self, first: list[int], second: list[int]) -> tuple[list[int], int]:
        """The tokens, and the position from which they have type 1, or 0 if none has."""
        head = [*self.before, *first, *self.between]
        return [*head, *second, *self.after], len(head) if self.typed else 0


def longest_first(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens each text of a pair keeps, when the longer one is cut first."""
    short, long = sorted((first, second))
    short = min(short, room // 2)
    long = min(long, room - short)
    short = min(first, second, room - long)
    return (long, short) if first > second else (short, long)
