"""What a model's sentence-transformers files ask for. Each setting is honoured, or refused by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from clearance.engines.native.config import ConfigError, Unsupported
from clearance.facts.modules import (
    MAX_MODULES,
    MODEL_FILE,
    MODULES_FILE,
    TOKENIZER_FILE,
    TRANSFORMER_FILES,
    Module,
    ModuleFiles,
    modules_in,
)
from clearance.plan import Dense, Pooling

# Each mode, by its switch in the older layout. Several are joined in this order.
MODES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
SCORE_ACTIVATIONS = ("identity", "tanh", "sigmoid")
DENSE_ACTIVATIONS = (*SCORE_ACTIVATIONS, "relu", "gelu", "silu")

_WORDS = {bool: "true or false", int: "a whole number above 0", str: "text", dict: "an object"}
_TASKS = {"embed": ("feature-extraction", "last_hidden_state"), "classify": ("sequence-classification", "logits")}
# These would change how the model or its tokenizer is loaded, or what is made of a text.
_UNREAD = (
    *("model_args", "model_kwargs", "config_args", "config_kwargs", "tokenizer_args", "processor_kwargs"),
    *("tokenizer_name_or_path", "processing_kwargs", "query_length", "document_length", "query_expansion"),
)


class _File:
    """One of the files. Null counts as absent."""

    def __init__(self, files: ModuleFiles, name: str) -> None:
        self.name, content = name, files.get(name, {})
        if not isinstance(content, Mapping):
            raise ConfigError(f"{name} {content!s:.200}")
        self.values: Mapping[str, Any] = content

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        if (value := self.values.get(key)) is None:
            return default
        if type(value) is not kind or (type(value) is int and value < 1):
            raise ConfigError(f"{self.name} sets {key} to {value!r:.80}, but it must be {_WORDS[kind]}")
        return value

    def only(self, key: str, supported: object) -> None:
        if (value := self.values.get(key)) and value != supported:
            raise Unsupported(f"{key} {value!r:.80} in {self.name}")


def has_pooling(files: ModuleFiles) -> bool:
    return any(module.kind == "Pooling" for module in modules_in(files) or ())


def activation_named(path: object, where: str, known: tuple[str, ...] = SCORE_ACTIVATIONS) -> str:
    """From the path of one of torch's classes."""
    name = str(path).rpartition(".")[2].lower()
    if not str(path).startswith("torch.nn.") or name not in known:
        raise Unsupported(f"the activation {path!r:.80} in {where}")
    return name


def longest_text(files: ModuleFiles) -> int | None:
    """In tokens: where sentence-transformers cuts a text."""
    stated = _File(files, TOKENIZER_FILE).values.get("model_max_length")  # 1e30 stands for no limit
    usual = int(stated) if isinstance(stated, int | float) and 1 <= stated < 2**31 else None
    length: int | None = _transformer_file(files).get("max_seq_length", int, usual)
    return length


def with_modules(pooling: Pooling, files: ModuleFiles) -> Pooling:
    """`pooling` is what the model would have without the files."""
    modules = _listed(files)
    longest_text(files)  # raises if it is malformed
    model = _File(files, MODEL_FILE)
    model.only("model_type", "SentenceTransformer" if pooling.task == "embed" else "CrossEncoder")
    pooling = replace(pooling, lower_case=_check_transformer(_transformer_file(files), pooling.task))
    prompt = _default_prompt(model)
    if pooling.task == "classify":
        if modules or prompt:
            raise Unsupported(f"a cross-encoder with {f'the module {modules[0].kind:.80}' if modules else 'a prompt'}")
        path = model.get("activation_fn", str)
        return replace(pooling, activation=activation_named(path, MODEL_FILE)) if path else pooling

    normalizes = bool(modules) and modules[-1].kind == "Normalize"
    if normalizes:
        _check_names(_File(files, modules.pop().config_file or ""))
    for place, module in enumerate(modules):
        if module.kind != ("Dense" if place else "Pooling"):
            raise Unsupported(f"the module {module.kind:.80} at this place in {MODULES_FILE}")
    if not modules:
        raise Unsupported(f"a {MODULES_FILE} with no Pooling module")
    first, *dense = (_config_of(module, files) for module in modules)
    if prompt and not first.get("include_prompt", bool, True):
        raise Unsupported(f"include_prompt false in {first.name} together with a default prompt")
    return replace(
        pooling,
        modes=_modes(first),
        dense=tuple(_dense(module, file) for module, file in zip(modules[1:], dense, strict=True)),
        use_activation=normalizes,
        dimensions=model.get("truncate_dim", int),
        prompt=prompt,
    )


def _listed(files: ModuleFiles) -> list[Module]:
    """Those that follow the Transformer. Dropout does nothing outside training."""
    if isinstance(fault := files[MODULES_FILE], str):
        raise ConfigError(f"{MODULES_FILE} {fault:.200}")
    if not (modules := modules_in(files)):
        raise ConfigError(f"{MODULES_FILE} must list 1 to {MAX_MODULES} modules, each with its type")
    if modules[0].kind != "Transformer":
        raise Unsupported(f"the module {modules[0].kind:.80} at the start of {MODULES_FILE}")
    if modules[0].folder not in ("", "."):
        raise Unsupported(f"a Transformer module in a folder of its own, {modules[0].folder!r:.80}")
    return [module for module in modules[1:] if module.kind != "Dropout"]


def _transformer_file(files: ModuleFiles) -> _File:
    return _File(files, next((name for name in TRANSFORMER_FILES if name in files), TRANSFORMER_FILES[0]))


def _check_transformer(file: _File, task: str) -> bool:
    """Returns whether texts are put in lower case."""
    name, output = _TASKS[task]
    file.only("transformer_task", name)
    file.only("modality_config", {"text": {"method": "forward", "method_output_name": output}})
    for key in _UNREAD:
        file.only(key, None)
    return bool(file.get("do_lower_case", bool, False))


def _default_prompt(file: _File) -> str:
    if (name := file.get("default_prompt_name", str)) is None:
        return ""
    if not isinstance(prompt := file.get("prompts", dict, {}).get(name), str):
        raise ConfigError(f"{file.name} sets default_prompt_name to {name!r:.80}, which is not among its prompts")
    return prompt


def _config_of(module: Module, files: ModuleFiles) -> _File:
    if module.config_file is None or module.config_file not in files:
        raise ConfigError(f"{MODULES_FILE} lists a {module.kind} module in {module.folder!r:.80}, with no config.json")
    return _File(files, module.config_file)


def _check_names(file: _File) -> None:
    for key in ("module_input_name", "module_output_name"):
        file.only(key, "sentence_embedding")


def _modes(file: _File) -> tuple[str, ...]:
    named = file.values.get("pooling_mode")
    if named is None:
        return tuple(mode for key, mode in MODES.items() if file.get(key, bool)) or ("mean",)
    modes = named if isinstance(named, list) else [named]
    if not 0 < len(modes) <= len(MODES) or any(mode not in MODES.values() for mode in modes):
        raise Unsupported(f"pooling_mode {named!r:.80} in {file.name}")
    return tuple(modes)


def _dense(module: Module, file: _File) -> Dense:
    _check_names(file)
    file.only("use_residual", False)
    sizes = file.get("in_features", int), file.get("out_features", int)
    if None in sizes:
        raise ConfigError(f"{file.name} needs in_features and out_features")
    activation = activation_named(file.get("activation_function", str, "torch.nn.Tanh"), file.name, DENSE_ACTIVATIONS)
    return Dense(module.folder, *sizes, file.get("bias", bool, True), activation)
