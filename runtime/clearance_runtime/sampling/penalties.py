"""The tokens that each penalised request has met. They stay on the device, and a step writes only the new ones."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray

from clearance.engines.native.sampler import WORD
from clearance.values import ceil_div
from clearance_kernels.ops.penalties import penalise
from clearance_runtime.sampling.decoding import decoding_of
from clearance_runtime.sampling.transfer import upload
from clearance_runtime.sequence import Sequence

_NONE = (1, 0, 0)


class Penalties:
    def __init__(self, num_rows: int, vocab_size: int, device: torch.device) -> None:
        words = ceil_div(vocab_size, WORD)
        # A row is cleared when a request needs it, so a CPU maps no page that goes unused.
        self._seen = torch.empty((num_rows, words), dtype=torch.int32, device=device)
        self._counts = torch.empty((num_rows, vocab_size), dtype=torch.int32, device=device)
        # Torch cannot set single bits, so whole words are copied from here.
        self._seen_on_host = np.empty((num_rows, words), np.int32)
        self._penalties = np.zeros((num_rows, 3), np.float32)
        self._is_counted = np.zeros(num_rows, np.bool_)
        self._noted: dict[int, int] = {}  # for each penalised row, how many of its sequence's tokens the tables know

    def begin(self, sequence: Sequence) -> None:
        """The sequence has taken its row. Any output that it has from before a preemption is noted with the next."""
        params, row = decoding_of(sequence).params, sequence.row
        penalties = params.repetition_penalty, params.presence_penalty, params.frequency_penalty
        if penalties == _NONE:
            self._noted.pop(row, None)
            return
        self._penalties[row], self._noted[row] = penalties, sequence.num_prompt_tokens
        self._is_counted[row] = self._penalties[row, 1:].any()
        if self._is_counted[row]:
            self._counts[row].zero_()
        seen = np.zeros(WORD * self._seen.shape[1], np.bool_)
        if params.repetition_penalty != 1:
            seen[sequence.tokens[: sequence.num_prompt_tokens]] = True
        self._seen_on_host[row] = np.packbits(seen, bitorder="little").view("<i4")
        self._seen[row] = upload(self._seen_on_host[row], np.int32, self._seen.device)

    def is_among(self, rows: list[int]) -> bool:
        """Whether any of these rows has a penalty."""
        return bool(self._noted) and not self._noted.keys().isdisjoint(rows)

    def apply(self, logits: torch.Tensor, sequences: Iterable[tuple[Sequence, int]]) -> None:
        """Each comes with its first row in `logits`. A row is treated as if the drafts before it had been accepted."""
        noted = self._noted
        penalised = [(sequence, first) for sequence, first in sequences if sequence.row in noted]
        longest_draft = max([len(sequence.draft) for sequence, _ in penalised])
        padding = [-1] * longest_draft
        new_rows: list[int] = []
        new_tokens: list[int] = []
        entries: list[int] = []
        for sequence, first in penalised:
            row, tokens = sequence.row, sequence.tokens
            new_tokens += tokens[noted[row] :]
            new_rows += [row] * (len(tokens) - noted[row])
            noted[row] = len(tokens)
            entries += first, row, *padding
            if draft := sequence.draft:
                for length in range(1, 1 + len(draft)):
                    entries += first + length, row, *draft[:length], *padding[length:]
        if new_tokens:
            self._note(np.array(new_rows), np.array(new_tokens))
        rows = np.array(entries, np.int32).reshape(-1, 2 + longest_draft)
        penalties = upload(self._penalties[rows[:, 1]], np.float32, logits.device)
        penalise(logits, self._seen, self._counts, upload(rows, np.int32, logits.device), penalties)

    def warm_up(self, logits: torch.Tensor) -> None:
        """Have the kernel compiled, so that no request waits for that."""
        self._seen[0] = 0
        rows, penalties = upload([[0, 0]], np.int32, logits.device), upload([_NONE], np.float32, logits.device)
        penalise(logits, self._seen, self._counts, rows, penalties)

    def _note(self, rows: NDArray[np.int64], tokens: NDArray[np.int64]) -> None:
        device, words = self._seen.device, self._seen_on_host.reshape(-1)
        places = rows * self._seen.shape[1] + tokens // WORD
        np.bitwise_or.at(words, places, (1 << tokens % WORD).astype(np.int32))
        # A word that is listed twice gets the same value both times.
        self._seen.view(-1).index_copy_(0, upload(places, np.int64, device), upload(words[places], np.int32, device))
        counted = (rows * self._counts.shape[1] + tokens)[self._is_counted[rows]]
        if len(counted):
            ones = torch.ones(len(counted), dtype=torch.int32, device=device)
            self._counts.view(-1).index_add_(0, upload(counted, np.int64, device), ones)
