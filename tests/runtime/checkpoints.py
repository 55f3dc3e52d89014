"""Tiny random checkpoints saved by transformers, and the same questions put to it and to our engine."""

import random
from contextlib import contextmanager
from types import SimpleNamespace

import torch
import transformers

from clearance_runtime.engine.engine import Engine
from clearance_runtime.sequence import Sequence

VOCAB = 131
SHAPES = {
    "vocab_size": VOCAB,
    "hidden_size": 64,
    "intermediate_size": 88,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}


def give_teeth(model, seed=0):
    """At transformers' own scale attention is nearly uniform, and a model without RoPE would pass."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if weight.ndim == 1:
                weight.add_(0.2 * noise)
            else:
                weight.copy_(noise * (0.5 if "embed" in name else 1.5 * weight.shape[-1] ** -0.5))
    return model.eval()


def save_tiny(folder, model_type="llama", seed=0, **overrides):
    """Save a float32 checkpoint and return transformers' model."""
    config = transformers.AutoConfig.for_model(model_type, **(SHAPES | overrides))
    model = give_teeth(transformers.AutoModelForCausalLM.from_config(config), seed)
    model.save_pretrained(folder)
    return model


def random_prompts(*lengths, seed=0, vocab=VOCAB):
    rng = random.Random(seed)
    return [[rng.randrange(vocab) for _ in range(length)] for length in lengths]


def open_engine(folder, mode=None, sizes=(1, 2, 4, 8, 24), **keywords):
    """Takes the keywords of `LLM`. Close it, if it has several ranks."""
    defaults = {"skip_tokenizer_init": True, "max_num_seqs": 4, "max_num_batched_tokens": 48}
    compilation = {"cudagraph_mode": mode} if mode else {}
    if mode != "NONE":
        compilation["cudagraph_capture_sizes"] = list(sizes)
    return Engine.from_kwargs(str(folder), **(defaults | {"compilation_config": compilation} | keywords))


class Greedy:
    """Stands in for the sampler and each sequence's decoding, and keeps the logits behind every token."""

    def __init__(self):
        self.logits = {}

    def begin(self, sequence):
        pass

    def sample(self, logits, sequences):
        results, tokens = [], logits.argmax(-1).int()
        for sequence, rows in zip(sequences, logits.split([1 + len(s.draft) for s in sequences]), strict=True):
            best = rows.argmax(-1).tolist()
            agreed = next((i for i, token in enumerate(sequence.draft) if token != best[i]), len(sequence.draft))
            self.logits.setdefault(sequence, []).extend(rows[: agreed + 1].float().cpu().clone())
            results.append(best[: agreed + 1])
        return SimpleNamespace(tokens=tokens, verifies_drafts=len(logits) > len(sequences), read=lambda: results)

    def accept(self, sequence):
        return None


@contextmanager
def greedy(engine):
    sampler, engine.sampler = engine.sampler, Greedy()
    try:
        yield engine.sampler
    finally:
        engine.sampler = sampler


def generate(engine, prompts, count, stagger=0):
    """For each prompt, its greedy tokens and their [count, vocab] logits. `stagger` steps pass between arrivals."""
    with greedy(engine) as sampler:
        sequences = [Sequence(list(prompt), count, sampler) for prompt in prompts]
        for sequence in sequences:
            engine.add(sequence)
            for _ in range(stagger):
                engine.step()
        while engine.has_work():
            engine.step()
    return [(sequence.output, torch.stack(sampler.logits[sequence])) for sequence in sequences]


@torch.no_grad()
def reference_logits(model, prompt, output):
    """In one uncached pass. If their argmax is `output`, then that is transformers' greedy continuation too."""
    return model(input_ids=torch.tensor([prompt + output[:-1]]), use_cache=False).logits[0, len(prompt) - 1 :].float()


def assert_matches(model, prompts, results, tolerance=2e-4):
    for prompt, (output, logits) in zip(prompts, results, strict=True):
        expected = reference_logits(model, prompt, output)
        torch.testing.assert_close(logits, expected, atol=tolerance, rtol=tolerance)
        assert output == expected.argmax(-1).tolist()
