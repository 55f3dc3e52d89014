"""BERT, and RoBERTa and XLM-RoBERTa, which differ from it in their first position and in their head's names."""

from clearance.engines.native.architecture import Architecture
from clearance.engines.native.config import Config, ConfigError, Unsupported

MODEL_TYPES = ("bert", "roberta", "xlm-roberta")
ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}

_HEADS = ("Model", "ForMaskedLM", "ForSequenceClassification")


def is_roberta(config: Config) -> bool:
    return bool(config["model_type"] != "bert")


def first_position(config: Config) -> int:
    """The row of the position table that a text's first token takes."""
    if not is_roberta(config):
        return 0
    if not isinstance(padding := config.get("pad_token_id", 1), int):
        raise ConfigError(f"config.json sets pad_token_id to {padding!r:.80}, but it must be a whole number")
    return padding + 1


def check_bert(config: Config) -> None:
    config.only("model_type", *MODEL_TYPES)
    config.only("hidden_act", *ACTIVATIONS)
    config.only("position_embedding_type", "absolute")
    config.only("is_decoder", False)
    config.needs("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    config.may_have("layer_norm_eps", "type_vocab_size")
    if config["hidden_size"] % config["num_attention_heads"]:
        raise ConfigError("config.json has a hidden_size that num_attention_heads does not divide")
    if not 0 <= first_position(config) < config["max_position_embeddings"]:
        raise ConfigError("config.json has a pad_token_id that leaves none of max_position_embeddings for a text")
    if min(config.get("type_vocab_size", 2), config["intermediate_size"]) < 1:
        raise ConfigError("config.json must have a type_vocab_size and an intermediate_size above 0")
    if config.get("quantization_config"):
        raise Unsupported("quantised checkpoints of encoders, though it can quantise one as it loads")


BERT = Architecture(
    title="BERT (MiniLM, E5, BGE), for [embeddings and reranking](embeddings.md)",
    names=tuple(f"Bert{head}" for head in _HEADS),
    model="models.bert:Bert",
    check=check_bert,
    causal=False,
    eagle3=False,
    real_weights="all-MiniLM-L6-v2, e5-small-v2, ms-marco-MiniLM-L6-v2",
)
ROBERTA = Architecture(
    title="RoBERTa and XLM-RoBERTa, for the same",
    names=tuple(family + head for family in ("Roberta", "XLMRoberta") for head in _HEADS),
    model="models.bert:Bert",
    check=check_bert,
    causal=False,
    eagle3=False,
    real_weights="roberta-base",
)
