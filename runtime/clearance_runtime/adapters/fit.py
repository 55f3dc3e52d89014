"""From an adapter's config and the shapes of its tensors to its update of each layer, or to why it does not fit."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from clearance.engines.native.adaptable import EMBEDDING, HEAD, short_name, why_fixed
from clearance.engines.native.matrices import Matrix
from clearance_runtime.loading.checkpoint import TensorShape

Value = TypeVar("Value")

_ROLES = {
    "lora_A.weight": "a",
    "lora_B.weight": "b",
    "lora_embedding_A": "a",
    "lora_embedding_B": "b",
    "base_layer.weight": "copy",
}
_TENSOR = re.compile(rf"(?:base_model\.model\.)?(.+?)\.({'|'.join(map(re.escape, _ROLES))})")
_WHOLE_VOCABULARY = re.compile(rf"(?:base_model\.model\.)?((?:.+\.)?(?:{EMBEDDING}|{HEAD}))\.weight")
_LAYER = re.compile(r"layers\.(\d+)\.")


class Misfit(Exception):
    """Its message follows "the adapter"."""


@dataclass(frozen=True)
class Update:
    """A layer gains `scale * B @ A`."""

    a: str  # the tensors' names
    b: str
    scale: float


@dataclass(frozen=True)
class Fit:
    """By the layers' short names."""

    updates: dict[str, Update]
    copies: dict[str, str]  # tensors that should equal the model's own: PEFT saves an adapted embedding whole


def fit(config: Mapping[str, Any], shapes: Mapping[str, TensorShape], matrices: Mapping[str, Matrix]) -> Fit:
    """`config` is a plain LoRA's."""
    updates, copies = {}, {}
    ranks, alphas = _patterns(config, "rank_pattern"), _patterns(config, "alpha_pattern")
    for module, tensors in _by_module(shapes).items():
        name = short_name(module)
        if (matrix := matrices.get(name)) is None:
            reason = f"the engine has no LoRA for {kind}" if (kind := why_fixed(name)) else None
            raise Misfit(f"changes {module}, and {reason or 'the language model has no such layer to adapt'}")
        if copy := tensors.pop("copy", None):
            if name not in (EMBEDDING, HEAD):
                raise Misfit(f"holds {copy}, which is no part of a plain LoRA")
            _require_shape(copy, shapes[copy], (matrix.rows, matrix.columns), "the model")
            copies[name] = copy
        if not tensors:
            continue
        if len(tensors) == 1:
            raise Misfit(f"has only one of the two matrices of {module}")
        if name in updates:
            raise Misfit(f"changes {name} under two names")
        if not _is_target(config, module):
            raise Misfit(f"has weights for {module}, which its config does not target")
        rank = _first_match(ranks, module, config["r"])
        outputs, inputs = (matrix.columns, matrix.rows) if name == EMBEDDING else (matrix.rows, matrix.columns)
        for role, shape in (("a", (rank, inputs)), ("b", (outputs, rank))):
            _require_shape(tensors[role], shapes[tensors[role]], shape, f"the model, at the config's rank of {rank},")
        alpha = _first_match(alphas, module, config["lora_alpha"])
        scale = alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
        updates[name] = Update(tensors["a"], tensors["b"], scale)
    if not updates:
        raise Misfit("holds no LoRA matrices")
    return Fit(updates, copies)


def _by_module(shapes: Mapping[str, TensorShape]) -> dict[str, dict[str, str]]:
    """For each of transformers' modules, its tensors by their roles."""
    modules: dict[str, dict[str, str]] = defaultdict(dict)
    for tensor in shapes:
        if match := _TENSOR.fullmatch(tensor):
            modules[match[1]][_ROLES[match[2]]] = tensor
        elif match := _WHOLE_VOCABULARY.fullmatch(tensor):
            modules[match[1]]["copy"] = tensor
        else:
            raise Misfit(f"holds {tensor}, which is no part of a plain LoRA")
    return modules


def _require_shape(tensor: str, found: TensorShape, needed: TensorShape, by: str) -> None:
    if found != needed:
        raise Misfit(f"does not fit: {tensor} has shape {list(found)}, and {by} needs {list(needed)}")


def _compiled(pattern: str, key: str, form: str = "{}") -> re.Pattern[str]:
    try:
        return re.compile(form.format(pattern))
    except (re.error, RecursionError, OverflowError) as error:
        raise Misfit(f"has {pattern!r:.80} in its {key}, which is no regular expression: {error}") from None


def _patterns(config: Mapping[str, Any], key: str) -> list[tuple[re.Pattern[str], Any]]:
    """Each matches the end of a module's name, from a dot on."""
    return [(_compiled(text, key, r"(?:.*\.)?(?:{})"), value) for text, value in (config.get(key) or {}).items()]


def _first_match(patterns: list[tuple[re.Pattern[str], Value]], module: str, default: Value) -> Value:
    return next((value for pattern, value in patterns if pattern.fullmatch(module)), default)


def _is_named(config: Mapping[str, Any], key: str, module: str) -> bool:
    names = config.get(key) or []
    if isinstance(names, str):
        return names == "all-linear" or _compiled(names, key).fullmatch(module) is not None
    return any(module == name or module.endswith(f".{name}") for name in names)


def _is_target(config: Mapping[str, Any], module: str) -> bool:
    """PEFT would pass over the weights of any other module."""
    if config.get("ensure_weight_tying") and short_name(module) in (EMBEDDING, HEAD):
        return True
    if _is_named(config, "exclude_modules", module) or not _is_named(config, "target_modules", module):
        return False
    layers, targets = config.get("layers_to_transform"), config["target_modules"]
    if layers in (None, []) or isinstance(targets, str) or module in targets:
        return True
    layer = _LAYER.match(short_name(module))
    return layer is not None and int(layer[1]) in (layers if isinstance(layers, list) else [layers])
