"""One step's sampling, for the whole batch. It is queued without waiting, and read from the device once."""

from collections.abc import Collection, Iterable

import numpy as np
import torch

from clearance_kernels.ops.draw import NO_TOKEN
from clearance_runtime.devices.readback import Readback
from clearance_runtime.sampling.adjustments import Adjustments
from clearance_runtime.sampling.decoding import decoding_of
from clearance_runtime.sampling.draw import draw, noise, settings_of
from clearance_runtime.sampling.logprobs import TokenLogprobs, log_softmax, read_row, tabulate
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sampling.penalties import Penalties
from clearance_runtime.sampling.transfer import upload
from clearance_runtime.sequence import Sequence
from clearance_runtime.step import int_array


class Sampler:
    def __init__(self, num_rows: int, vocab_size: int, device: torch.device) -> None:
        self._settings = np.zeros((num_rows, 4))
        self._seeds = np.zeros(num_rows, np.uint64)
        self._particular: set[int] = set()  # the rows whose logits are adjusted or reported
        self._penalties = Penalties(num_rows, vocab_size, device)

    def begin(self, sequence: Sequence) -> None:
        """The sequence has taken its row."""
        decoding, row = decoding_of(sequence), sequence.row
        self._settings[row] = settings_of(decoding.params)
        self._seeds[row] = decoding.seed % 2**64
        self._penalties.begin(sequence)
        self._particular.discard(row)
        if decoding.adjusts_logits or decoding.params.logprobs is not None:
            self._particular.add(row)

    def sample(self, logits: torch.Tensor, sequences: list[Sequence]) -> "Drawn":
        """A sequence has 1 + len(draft) consecutive rows in `logits`, which may be overwritten.

        Every row is sampled as plain decoding would sample it, so a draft changes how many tokens a step yields, and
        never which. A sequence that has ended has no row of state, and what is drawn for it means nothing.
        """
        logits = logits.float().contiguous()
        own_rows = [sequence.row for sequence in sequences]
        rows = int_array(own_rows)
        positions = int_array([len(sequence.tokens) - sequence.num_prompt_tokens for sequence in sequences])
        firsts: range | list[int] = range(len(sequences) + 1)
        if len(logits) > len(sequences):
            counts = np.array([1 + len(sequence.draft) for sequence in sequences])
            firsts = [0, *counts.cumsum().tolist()]
            rows, positions = rows.repeat(counts), (positions - firsts[:-1]).repeat(counts) + np.arange(len(logits))

        report = None
        if self._particular and not self._particular.isdisjoint(own_rows):
            particular = [
                (each, at) for each, at in zip(sequences, firsts, strict=False) if each.row in self._particular
            ]
            report = _report_and_adjust(logits, particular)
        if self._penalties.is_among(own_rows):
            self._penalties.apply(logits, zip(sequences, firsts, strict=False))
        settings = self._settings.take(rows, axis=0)
        is_random = settings[:, 0].any()
        tokens = draw(logits, settings, noise(self._seeds[rows], positions) if is_random else np.zeros(len(rows)))
        return Drawn(tokens, sequences, firsts, report)


def warm_up(logits: torch.Tensor) -> None:
    """Sample at the greatest cost, so that the memory is measured and no request waits for a kernel to compile."""
    logits = logits.float().contiguous()
    Penalties(1, logits.shape[1], logits.device).warm_up(logits)
    draw(logits, np.array([settings_of(SamplingParams(top_p=0.9))] * len(logits)), np.zeros(len(logits)))


def _report_and_adjust(logits: torch.Tensor, sequences: list[tuple[Sequence, int]]) -> "_LogprobReport | None":
    """Each sequence comes with its first row in `logits`."""
    adjustments = Adjustments(logits.shape[1])
    wanted: dict[int, int] = {}
    for sequence, first in sequences:
        decoding = decoding_of(sequence)
        if decoding.adjusts_logits:
            adjustments.add(sequence, first)
        if decoding.params.logprobs is not None:
            wanted |= dict.fromkeys(range(first, first + 1 + len(sequence.draft)), decoding.params.logprobs)
    report = _LogprobReport(logits, wanted) if wanted else None
    adjustments.apply(logits)
    return report


class Drawn:
    """A step's tokens, on the device and on their way to the host."""

    def __init__(
        self,
        tokens: torch.Tensor,
        sequences: list[Sequence],
        firsts: range | list[int],
        report: "_LogprobReport | None",
    ) -> None:
        self.tokens = tokens
        self.verifies_drafts = firsts[-1] > len(sequences)
        self._sequences, self._firsts, self._report = sequences, firsts, report
        self._readback = Readback(report.beside(tokens) if report else tokens)

    def read(self) -> Iterable[Collection[int]]:
        """Each sequence's new tokens, up to and including the first that differs from its draft."""
        flat = self._readback.read()
        tokens, logprobs = self._report.split(flat, self._firsts[-1]) if self._report else (flat, {})
        if not self.verifies_drafts and not logprobs and NO_TOKEN not in tokens:
            return zip(tokens)  # a list for each would set off the garbage collector
        return [
            _verify(sequence, sequence.draft if self.verifies_drafts else [], first, tokens, logprobs)
            for sequence, first in zip(self._sequences, self._firsts, strict=False)
        ]


def _verify(
    sequence: Sequence, draft: list[int], first_row: int, tokens: list[int], logprobs: dict[int, TokenLogprobs]
) -> list[int]:
    decoding = decoding_of(sequence)
    decoding.sampled_logprobs.clear()
    kept: list[int] = []
    for row, guess in enumerate([*draft, None], start=first_row):
        if tokens[row] == NO_TOKEN:
            decoding.fault_position = sequence.num_output_tokens + len(kept)
            return [*kept, 0]  # a stand-in, which `accept` answers with "error"
        kept.append(tokens[row])
        if row in logprobs:
            decoding.sampled_logprobs.append(logprobs[row])
        if tokens[row] != guess:
            break
    return kept


class _LogprobReport:
    """Log-probabilities of the rows that ask for them, taken before the logits are adjusted."""

    def __init__(self, logits: torch.Tensor, wanted: dict[int, int]) -> None:
        self._wanted = wanted
        self._indices = upload(list(wanted), np.int64, logits.device)
        self._logprobs = log_softmax(logits.index_select(0, self._indices))

    def beside(self, drawn: torch.Tensor) -> torch.Tensor:
        """The drawn tokens and their reports, which travel to the host in one tensor."""
        chosen = drawn.index_select(0, self._indices).clamp(min=0).long()
        table = tabulate(self._logprobs, chosen, max(self._wanted.values()))
        del self._logprobs  # as large as the logits, and the next step runs before this one is read
        return torch.cat([drawn.double(), table.flatten()])

    def split(self, flat: list[float], count: int) -> tuple[list[int], dict[int, TokenLogprobs]]:
        tokens = [int(token) for token in flat[:count]]
        reports = {}
        width = (len(flat) - count) // len(self._wanted)
        for number, (row, wanted) in enumerate(self._wanted.items()):
            start = count + number * width
            reports[row] = read_row(tokens[row], flat[start : start + width], wanted)
        return tokens, reports
