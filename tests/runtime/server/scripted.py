"""A model whose weights spell out replies: each token decides the next."""

import itertools

import torch

from clearance_runtime.text.tokenizer import Tokenizer
from tests.runtime.checkpoints import save_tiny


def save_scripted(folder, *scripts, context=2048):
    """A script begins with the last token of its prompt. The folder holds the tokenizer already."""
    tokenizer = Tokenizer(folder)
    model = save_tiny(folder, vocab_size=-(-tokenizer.size // 8) * 8, max_position_embeddings=context)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_(1 if "norm" in name else 0)
        for state, (word, following) in enumerate(pair for script in scripts for pair in itertools.pairwise(script)):
            model.model.embed_tokens.weight[tokenizer.encode(word), state] = 1
            model.lm_head.weight[tokenizer.encode(following), state] = 5
    model.save_pretrained(folder)
    return folder
