"""Whether a model generates, embeds or scores pairs, and how its last layer's rows become one vector."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from clearance.case import Case
from clearance.engines.native.architecture import architecture_of
from clearance.engines.native.architectures.bert import first_position
from clearance.engines.native.arguments import NO_EFFECT
from clearance.engines.native.config import Config, ConfigError, Unsupported
from clearance.engines.native.model_rules import UNSUPPORTED_MODEL, USE_VLLM
from clearance.engines.native.modules import activation_named, has_pooling, longest_text, with_modules
from clearance.facts.model import ModelFacts
from clearance.findings import Finding, rule
from clearance.inputs.settings import Settings
from clearance.plan import Pooling
from clearance.rules.context import TOO_LONG, is_auto

TASK = rule("engine-task", "model", "error", "Clearance's engine cannot use this model for what is asked.")
POOLER = rule("engine-pooler", "arguments", "error", "A setting does not suit how this model is pooled.")
UNREAD = rule("pooling-unchecked", "model", "unchecked", "The model's sentence-transformers files were not read.")

SECTIONS = ("pooler_config", "override_pooler_config")  # the second is the older name
POOLING_TYPES = {"CLS": "cls", "MEAN": "mean", "LAST": "lasttoken"}

# What each flag's values ask for. "pooling" and "score" leave the choice between embed and classify to the model.
_ASKS = {
    "runner": {"generate": "generate", "pooling": "pooling"},
    "convert": {"embed": "embed", "classify": "classify"},
    "task": {
        "generate": "generate",
        "embed": "embed",
        "embedding": "embed",
        "classify": "classify",
        "score": "pooling",
    },
    **{f"{section}.task": {"embed": "embed", "classify": "classify"} for section in SECTIONS},
}
_FOR_GENERATION = (
    *("enable_auto_tool_choice", "tool_call_parser", "reasoning_parser", "response_role", "max_logprobs"),
    "generation_config",
    *("override_generation_config", "enable_prompt_tokens_details", "enable_force_include_usage", "async_scheduling"),
)
_FOR_CACHES = ("kv_cache_dtype", "kv_cache_memory_bytes", "num_gpu_blocks_override")
_IMPOSSIBLE = ("speculative_config", "enable_lora", "lora_modules", "chat_template", "default_chat_template_kwargs")


def choose_pooling(case: Case) -> tuple[Pooling | None, list[Finding]]:
    """None for a model that generates, or of which that is not known."""
    settings, model = case.settings, case.model
    asked = {key: task for key, tasks in _ASKS.items() if (task := tasks.get(settings.get(key)))}
    if len(tasks := set(asked.values()) - {"pooling"}) > 1 or {"generate", "pooling"} <= set(asked.values()):
        names = " and ".join(f"{settings.name(key)} {settings.get(key)}" for key in asked)
        return None, [TASK(settings.field(next(iter(asked))), f"{names} ask for different things", "keep only one")]
    architecture = architecture_of(model) if model else None
    if model is None or architecture is None:
        return None, []
    own = _own_task(model, architecture.causal)
    task = next(iter(tasks), "embed" if asked and own == "generate" else own)
    if task == "generate" and architecture.causal and not _is_bare(model):
        stray = [key for section in SECTIONS for key in _given(settings, section) if settings.known(*_ASKS)]
        message = "the model generates text, so nothing is pooled"
        return None, [POOLER(settings.field(key), message, settings.fix("runner", "pooling")) for key in stray[:1]]

    findings = []
    if task not in ("embed", own):
        key = next(key for key in asked if asked[key] == task)
        lacks = "generates no text" if task == "generate" else "has no head that scores pairs"
        findings.append(TASK(settings.field(key), f"{model.architecture} {lacks}", f"remove {settings.name(key)}"))
        task = "embed" if own == "generate" else own
    elif task != own and settings.get("convert") == "none":
        message = f"{model.architecture} gives embeddings only if it is converted"
        findings.append(TASK(settings.field("convert"), message, settings.fix("convert", "embed")))
    if architecture.vision and model.is_multimodal and not settings.get(key := "language_model_only"):
        message = "Clearance's engine pools texts only, and this model also takes images"
        findings.append(TASK(settings.field(key), message, f"{settings.fix(key, True)}, or {USE_VLLM}"))
    pooling = Pooling(task=task, causal=architecture.causal)
    findings += _setting_faults(case, pooling)
    if _is_unread(model):
        message = "modules.json and the files that it names were not read, so the pooling and the context are not known"
        return pooling, [*findings, UNREAD(case.workload.path("model"), message, "the pod checks them as it starts")]
    try:
        pooling = _as_published(pooling, model, reads_modules=task == own)
    except ConfigError as error:
        fix = USE_VLLM if isinstance(error, Unsupported) else "repair that file"
        return pooling, [*findings, UNSUPPORTED_MODEL(case.workload.path("model"), str(error), fix)]
    pooling, faults = _overridden(pooling, settings, model.hidden_size or 0)
    return pooling, findings + faults


def pooled_length(case: Case, pooling: Pooling, length: int | None) -> tuple[int | None, list[Finding]]:
    """Unset, the context is the model's `max_seq_length`. RoBERTa has fewer positions than its config says."""
    settings, model, key = case.settings, case.model, "max_model_len"
    if model is None or length is None:
        return length, []
    try:
        config = Config(model.config)
        limit = length if pooling.causal else config["max_position_embeddings"] - first_position(config)
        usual = longest_text(model.module_files or {})
    except ConfigError:  # reported with the model's other faults
        return length, []
    if settings.get(key) is None or is_auto(case):
        return None if _is_unread(model) else max(min(length, limit, usual or limit), 1), []
    if limit < length <= (model.number("max_position_embeddings") or 0):
        message = f"{length:,} tokens is above the model's limit of {limit:,}"
        return length, [TOO_LONG(settings.field(key), message, settings.fix(key, limit))]
    return length, []


def without_head(case: Case) -> Case:
    """A pooled model loads no output head, so it weighs what one with a tied head does."""
    assert case.model is not None
    return replace(case, model=case.model.with_overrides({"tie_word_embeddings": True}))


def _is_unread(model: ModelFacts) -> bool:
    return model.has_pooling_modules and model.module_files is None


def _is_bare(model: ModelFacts) -> bool:
    """Saved without any head."""
    return bool(model.architectures) and all(name.endswith("Model") for name in model.architectures)


def _own_task(model: ModelFacts, causal: bool) -> str:
    if (model.architecture or "").endswith("ForSequenceClassification"):
        return "classify"
    files = model.module_files
    is_marked = model.has_pooling_modules if files is None else has_pooling(files)
    return "embed" if is_marked or _is_bare(model) or not causal else "generate"


def _as_published(pooling: Pooling, model: ModelFacts, reads_modules: bool) -> Pooling:
    """Without sentence-transformers' files, as vLLM pools such a model."""
    config = model.config
    if isinstance(code := config.get("auto_map"), Mapping) and any(str(name).startswith("AutoModel") for name in code):
        raise Unsupported("a model that is pooled by code of its own (auto_map in config.json)")
    pooling = replace(pooling, modes=("lasttoken" if pooling.causal else "cls",), use_activation=True)
    if pooling.task == "classify":
        labels = config.get("id2label")
        if (count := len(labels) if isinstance(labels, Mapping) else config.get("num_labels", 2)) != 1:
            raise Unsupported(f"a classifier with {count!r:.20} labels, only cross-encoders with one score")
        pooling = replace(pooling, activation=_score_activation(config))
    else:
        pooling = replace(pooling, activation="normalize")
    if reads_modules and model.module_files:
        pooling = with_modules(pooling, model.module_files)
    return replace(pooling, allowed_dimensions=_allowed_dimensions(config))


def _score_activation(config: Mapping[str, Any]) -> str:
    section = config.get("sentence_transformers")
    path = section.get("activation_fn") if isinstance(section, Mapping) else None
    path = path or config.get("sbert_ce_default_activation_function")
    return activation_named(path, "config.json") if path else "sigmoid"


def _allowed_dimensions(config: Mapping[str, Any]) -> tuple[int, ...] | None:
    if listed := config.get("matryoshka_dimensions"):
        if not isinstance(listed, list) or len(listed) > 4096 or not all(type(size) is int for size in listed):
            raise ConfigError(f"config.json sets matryoshka_dimensions to {listed!r:.80}, but it must list sizes")
        return tuple(listed)
    return () if config.get("is_matryoshka") is False else None


def _overridden(pooling: Pooling, settings: Settings, hidden: int) -> tuple[Pooling, list[Finding]]:
    """With --pooler-config, and the width that results."""
    findings = []

    def refuse(key: str, message: str) -> None:
        findings.append(POOLER(settings.field(key), message, f"remove {settings.name(key)}"))

    def given(*names: str) -> tuple[str, Any]:
        keys = [key for section in SECTIONS for name in names if settings.get(key := f"{section}.{name}") is not None]
        if len({settings.get(key) for key in keys}) > 1:
            refuse(keys[-1], f"{' and '.join(map(settings.name, keys))} disagree")
        return (keys[0], settings.get(keys[0])) if keys else (SECTIONS[0], None)

    embeds = pooling.task == "embed"
    key, kind = given("pooling_type", "seq_pooling_type")
    if kind == "CLS" and pooling.causal:
        refuse(key, "a decoder's first token sees no other, so CLS would give every text the same vector")
    elif kind not in (None, "CLS") and not embeds:
        refuse(key, "a cross-encoder's head reads the first token")
    elif kind:
        pooling = replace(pooling, modes=(POOLING_TYPES[kind],))
    if (active := given("use_activation", "normalize" if embeds else "activation")[1]) is not None:
        pooling = replace(pooling, use_activation=active)
    other, value = given("activation" if embeds else "normalize")
    if value:
        refuse(other, f"the model gives {'embeddings' if embeds else 'scores'}, to which that does not apply")

    width = hidden * len(pooling.modes or ())
    for layer in pooling.dense:
        if layer.in_features != width:
            message = f"the Dense module in {layer.folder} takes {layer.in_features} numbers, and is given {width}"
            findings.append(POOLER(settings.field(key), message, "pool as the model's own files say, or repair them"))
        width = layer.out_features
    pooling = replace(pooling, width=width if embeds else 1)
    key, dimensions = given("dimensions")
    if dimensions and (fault := pooling.refuses_dimensions(dimensions)):
        refuse(key, fault)
    return replace(pooling, dimensions=dimensions or min(pooling.dimensions or width, pooling.width or 1)), findings


def _setting_faults(case: Case, pooling: Pooling) -> Iterator[Finding]:
    settings = case.settings
    what = "the model is pooled, and generates no text"
    for key in (key for name in _IMPOSSIBLE for key in _given(settings, name)[:1]):
        message = f"{what}: Clearance's engine has no {settings.name(key)} for such a model"
        yield TASK(settings.field(key), message, "remove it")
    if case.workload.adapters:
        yield TASK("spec.adapters", f"{what}: Clearance's engine has no adapters for such a model", "merge them in")
    idle = dict.fromkeys(_FOR_GENERATION, what)
    idle |= {} if pooling.causal else dict.fromkeys(_FOR_CACHES, "an encoder has no KV cache")
    for name, reason in idle.items():
        for key in _given(settings, name)[:1]:
            yield NO_EFFECT(settings.field(key), f"{settings.name(key)} changes nothing: {reason}", "remove it")


def _given(settings: Settings, name: str) -> list[str]:
    """The keys under which a flag is set to something other than off."""
    keys = [f"{name}.{key}" for key in settings.section(name)]
    return keys or [name] * (settings.get(name) not in (None, False, "auto"))
