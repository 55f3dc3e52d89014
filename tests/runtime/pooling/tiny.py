"""Tiny encoders with a tokenizer of letters, and sentence-transformers' files in their older layout."""

import json
import string

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from clearance_runtime import LLM
from tests.runtime.checkpoints import SHAPES, give_teeth

LETTERS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *string.ascii_letters, *(f"##{c}" for c in string.ascii_letters)]
SIZES = SHAPES | {"max_position_embeddings": 42, "pad_token_id": 1, "num_labels": 1}
TEXTS = ["a cat sat on the Mat", "dogs", "why is the sky blue and the grass green", "I", "rain in Spain"]


def save_letters(folder, roberta=False):
    tokenizer = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(LETTERS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    framing = processors.RobertaProcessing if roberta else processors.BertProcessing
    tokenizer.post_processor = framing(("[SEP]", 2), ("[CLS]", 0))
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="[PAD]", model_input_names=inputs
    )
    wrapped.save_pretrained(folder)
    return wrapped


def save(folder, name="BertModel", **overrides):
    """Returns transformers' model and tokenizer."""
    kind, roberta = getattr(transformers, name), "Roberta" in name
    model = give_teeth(kind(kind.config_class(**SIZES | {"type_vocab_size": 1 if roberta else 2} | overrides)))
    model.save_pretrained(folder)
    return model, save_letters(folder, roberta)


def save_modules(folder, *modes, **transformer):
    kinds = {"": "Transformer", "1_Pooling": "Pooling"}
    listed = [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in kinds.items()
    ]
    switches = {"word_embedding_dimension": 64} | {f"pooling_mode_{mode}": True for mode in modes}
    (folder / "1_Pooling").mkdir()
    files = {"modules.json": listed, "1_Pooling/config.json": switches, "sentence_bert_config.json": transformer}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def open_llm(folder, mode=None, **keywords):
    graphs = {"cudagraph_mode": mode} | ({} if mode == "NONE" else {"cudagraph_capture_sizes": [2, 48]})
    return LLM(folder, **{"max_num_seqs": 4, "max_num_batched_tokens": 48, "compilation_config": graphs} | keywords)


def embed(llm, prompts, **keywords):
    return np.array([each.outputs.embedding for each in llm.embed(prompts, use_tqdm=False, **keywords)], np.float32)


def score(llm, queries, documents, **keywords):
    return np.array([each.outputs.score for each in llm.score(queries, documents, use_tqdm=False, **keywords)])


@torch.no_grad()
def last_layer(model, tokenizer, text):
    return model.base_model(input_ids=torch.tensor([tokenizer.encode(text)])).last_hidden_state[0]


def unit_rows(model, tokenizer, texts, row):
    rows = torch.stack([last_layer(model, tokenizer, text)[row] for text in texts])
    return torch.nn.functional.normalize(rows).numpy()


@torch.no_grad()
def pair_logits(model, tokenizer, query, documents, **keywords):
    return torch.cat([model(**tokenizer(query, each, return_tensors="pt", **keywords)).logits[0] for each in documents])


def assert_close(found, expected, tolerance=2e-5):
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance)
