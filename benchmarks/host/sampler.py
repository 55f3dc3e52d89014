"""Times the sampler alone, and keeps its tokens. It runs as a script, on today's engine or an earlier one."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from clearance_kernels.op import use_backend
from clearance_runtime import SamplingParams
from clearance_runtime.sampling.decoding import Decoding

# The module that defines Sequence has moved between the commits.
from clearance_runtime.sampling.sampler import Sampler, Sequence  # type: ignore[attr-defined]

ROWS, VOCAB = 32, 152_000


def _open(sequences: list[Sequence]) -> Callable[[torch.Tensor], Any]:
    if not hasattr(Sampler, "begin"):  # from before requests kept their rows
        earlier: Any = Sampler
        sample = earlier("cpu").sample
        return lambda logits: sample(logits, sequences)
    sampler = Sampler(ROWS, VOCAB, torch.device("cpu"))
    for row, sequence in enumerate(sequences):
        sequence.row = row
        sampler.begin(sequence)
    return lambda logits: sampler.sample(logits, sequences).read()


def measure(steps: int, spread: float, context: int, settings: dict[str, Any]) -> tuple[float, list[list[int]]]:
    """The median seconds of a step, and each request's output. Logits are normal, with this standard deviation."""
    generator, params = torch.Generator().manual_seed(0), SamplingParams(**settings)
    prompts = torch.randint(VOCAB, (ROWS, context), generator=generator).tolist()
    sequences = [Sequence(prompt, steps, Decoding(params, prompt, seed=seed)) for seed, prompt in enumerate(prompts)]
    sample, seconds = _open(sequences), []
    pool, logits = torch.randn(ROWS * VOCAB + steps * 101, generator=generator) * spread, torch.empty(ROWS, VOCAB)
    for step in range(steps):
        logits.view(-1).copy_(pool[step * 101 :][: ROWS * VOCAB])  # other logits for every token at each step
        began = time.perf_counter()
        sampled = sample(logits)
        seconds.append(time.perf_counter() - began)
        for sequence, tokens in zip(sequences, sampled, strict=True):
            sequence.tokens += tokens
            sequence.decoding.accept(sequence)
    return statistics.median(seconds), [sequence.output for sequence in sequences]


if __name__ == "__main__":
    with torch.inference_mode(), use_backend("CPU"):
        print(json.dumps([measure(*case) for case in json.loads(sys.argv[1])]))
