"""Changes to the logits before sampling: masks, logit_bias and min_tokens. The penalties follow them."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from clearance_runtime.sampling.decoding import decoding_of
from clearance_runtime.sampling.grammar import Mask
from clearance_runtime.sampling.transfer import upload
from clearance_runtime.sequence import Sequence


class Adjustments:
    """Gathered on the host for the whole batch, then applied with a few operations on the device."""

    def __init__(self, vocab_size: int) -> None:
        self._vocab_size = vocab_size
        self._masks: dict[int, Mask] = {}
        self._biased: list[NDArray[np.int64]] = []  # places in the flattened logits
        self._biases: list[NDArray[np.float32]] = []

    def add(self, sequence: Sequence, first_row: int) -> None:
        """Each of the sequence's rows is treated as if the draft tokens before it had been accepted."""
        decoding = decoding_of(sequence)
        params = decoding.params
        grammar = decoding.grammar
        masks = grammar.masks(sequence.draft) if grammar else [decoding.allowed] * (1 + len(sequence.draft))
        for offset, mask in enumerate(masks):
            row = first_row + offset
            if mask is not None:
                self._masks[row] = mask[: math.ceil(self._vocab_size / 8)]

            biases = decoding.logit_bias
            if sequence.num_output_tokens + offset < params.min_tokens:
                biases = biases | dict.fromkeys(decoding.stop_token_ids, -math.inf)
            if biases:
                self._biased.append(row * self._vocab_size + np.fromiter(biases, np.int64, len(biases)))
                self._biases.append(np.fromiter(biases.values(), np.float32, len(biases)))

    def apply(self, logits: torch.Tensor) -> None:
        if self._biases:
            places = upload(np.concatenate(self._biased), np.int64, logits.device)
            logits.view(-1).index_add_(0, places, upload(np.concatenate(self._biases), np.float32, logits.device))
        if self._masks:
            self._apply_masks(logits)

    def _apply_masks(self, logits: torch.Tensor) -> None:
        rows = upload(list(self._masks), np.int64, logits.device)
        packed = upload(np.stack(list(self._masks.values())), np.uint8, logits.device)
        bits = upload([1 << bit for bit in range(8)], np.uint8, logits.device)
        forbidden = (packed.unsqueeze(-1) & bits).flatten(1)[:, : self._vocab_size] == 0
        logits.index_copy_(0, rows, logits.index_select(0, rows).masked_fill_(forbidden, -math.inf))
