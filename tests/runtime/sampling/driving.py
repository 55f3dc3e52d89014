"""Drives the sampler as the engine does, over a table of logits in place of a model."""

from types import SimpleNamespace
from unittest.mock import patch

import torch

from clearance_kernels.op import use_backend
from clearance_kernels.ops.draw import draw_tokens
from clearance_runtime.sampling.decoding import Decoding
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.sampling.sampler import Sampler
from clearance_runtime.sequence import Sequence


def make_sampler(path):
    """Samples as the engine does on the backend of a CPU ("host"), or by the reference that a GPU's kernel follows."""

    def sample(logits, sequences):
        sampler = Sampler(len(sequences), logits.shape[1], logits.device)
        for row, sequence in enumerate(sequences):
            sequence.row = row
            sampler.begin(sequence)
        with use_backend({"host": "CPU", "device": "TORCH"}[path]), patch.dict(draw_tokens.versions, TORCH=None):
            return [list(tokens) for tokens in sampler.sample(logits, sequences).read()]

    return SimpleNamespace(sample=sample)


def make_sequence(prompt=(1,), seed=0, decoding=None, **params):
    params = SamplingParams(**params)
    return Sequence(list(prompt), params.max_tokens, Decoding(params, list(prompt), seed=seed, **(decoding or {})))


def bigram_table(vocab_size, scale=2.0):
    return torch.randn(vocab_size, vocab_size, generator=torch.Generator().manual_seed(0)) * scale


def run(sampler, table, sequences, drafter=lambda sequence: []):
    """Decode to the end, with table[token] as the logits after each token. Returns the number of steps."""
    steps = 0
    while running := [sequence for sequence in sequences if sequence.finish_reason is None]:
        for sequence in running:
            sequence.draft = drafter(sequence)
        last_tokens = [token for sequence in running for token in (sequence.tokens[-1], *sequence.draft)]
        for sequence, tokens in zip(running, sampler.sample(table[last_tokens], running), strict=True):
            for token in tokens:
                sequence.tokens.append(token)
                sequence.finish_reason = sequence.decoding.accept(sequence)
                if sequence.finish_reason is None and sequence.num_output_tokens == sequence.max_tokens:
                    sequence.finish_reason = "length"
                if sequence.finish_reason:
                    break
        steps += 1
    return steps
