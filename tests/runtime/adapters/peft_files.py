"""Adapters that PEFT itself makes and saves, and the same questions put to it and to our engine."""

import copy
import warnings

import peft
import torch

from clearance_runtime.sequence import Sequence
from tests.runtime.checkpoints import greedy, open_engine


def save_adapter(folder, model, seed=0, size=0.3, safe=True, **options):
    """PEFT's model, over a copy of `model`. A new adapter changes nothing, so its matrices are made random."""
    generator = torch.Generator().manual_seed(seed)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        config = peft.LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": "all-linear"} | options)
        adapted = peft.get_peft_model(copy.deepcopy(model), config)
        for name, weight in adapted.named_parameters():
            if ".lora_" in name:
                spread = weight.shape[-1] ** -0.5 if ".lora_A" in name else size
                weight.copy_((spread * torch.randn(weight.shape, generator=generator)).bfloat16())
        adapted.save_pretrained(folder, safe_serialization=safe)
    return adapted.eval()


def open_with(folder, adapters, mode="NONE", **keywords):
    """The adapters' folders are numbered from 1."""
    listed = [f"adapter-{number}={path}" for number, path in enumerate(adapters, 1)]
    return open_engine(folder, mode, enable_lora=True, lora_modules=listed, **keywords)


def generate_with(engine, prompts, adapters, count=4):
    """For each prompt and its adapter's number, the greedy tokens and their logits."""
    with greedy(engine) as sampler:
        pairs = zip(prompts, adapters, strict=True)
        sequences = [Sequence(list(prompt), count, sampler, adapter=adapter) for prompt, adapter in pairs]
        for sequence in sequences:
            engine.add(sequence)
        while engine.has_work():
            engine.step()
    return [(sequence.output, torch.stack(sampler.logits[sequence])[:count]) for sequence in sequences]
