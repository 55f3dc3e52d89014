"""A completion's text, built token by token and cut at its stop string."""

import codecs

from clearance_runtime.text.markers import Markers
from clearance_runtime.text.tokenizer import Tokenizer


class Detokenizer:
    """Never gives out part of a character, or text that a stop string could still take back."""

    def __init__(self, tokenizer: Tokenizer, stops: list[str], *, keep_stop: bool, skipped: frozenset[int]) -> None:
        self._tokenizer = tokenizer
        self._stops = stops
        self._markers = Markers(stops)
        self._keep_stop = keep_stop
        self._skipped = skipped
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._settled: list[str] = []
        self._held = ""

    def push(self, token: int, may_stop: bool = True) -> str | None:
        """Append a token, and return the stop string that it completes, if any."""
        if token in self._skipped:
            return None
        piece = self._utf8.decode(self._tokenizer.token_bytes(token))
        if not self._stops:
            self._settled.append(piece)
            return None
        old_length, text = len(self._held), self._held + piece
        if may_stop and (match := self._first_stop(text, old_length)):
            end, start = match
            self._settled.append(text[: end if self._keep_stop else start])
            self._held = ""
            self._utf8.reset()
            return text[start:end]
        cut = self._markers.unfinished(text)
        self._settled.append(text[:cut])
        self._held = text[cut:]
        return None

    def take(self, final: bool) -> str:
        """The text settled since the last call. At the end, that is all of it."""
        if final:
            self._settled += [self._held, self._utf8.decode(b"", final=True)]
            self._held = ""
        text = "".join(self._settled)
        self._settled.clear()
        return text

    def _first_stop(self, text: str, old_length: int) -> tuple[int, int] | None:
        """The end and start of the stop string that is completed first, within the new characters."""
        matches = []
        for stop in self._stops:
            start = text.find(stop, max(0, old_length - len(stop) + 1))
            if start >= 0:
                matches.append((start + len(stop), start))
        return min(matches, default=None)
