"""A tiny random Llama with a tokenizer, for tests in which the weights are not the point."""

from tests.runtime.checkpoints import save_tiny
from tests.runtime.text.vocabularies import save_byte_tokenizer

CONTEXT = 65536


def save_model(folder):
    folder.mkdir(parents=True)
    save_tiny(folder, vocab_size=260, max_position_embeddings=CONTEXT)
    return save_byte_tokenizer(folder)
