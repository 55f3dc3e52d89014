"""What an adapter_config.json asks for, as PEFT 0.22 reads it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from clearance.inputs.containers import mapping

REQUIRED = ("r", "lora_alpha", "target_modules")
HARMLESS_INITS = ("gaussian", "eva", "orthogonal", "mica", "lora_ga")  # the others change the base model's weights

# With any of these an adapter is more than two matrices for each linear layer.
_BEYOND_PLAIN = """
    use_dora modules_to_save lora_bias trainable_token_indices target_parameters layer_replication use_qalora use_bdlora
    alora_invocation_tokens arrow_config kasa_config monteclora_config velora_config megatron_config
"""
_PLAIN = """
    peft_type bias use_rslora rank_pattern alpha_pattern exclude_modules layers_to_transform layers_pattern
    ensure_weight_tying init_lora_weights lora_dropout fan_in_fan_out megatron_core qalora_group_size loftq_config
    eva_config corda_config astra_config lora_ga_config runtime_config task_type auto_mapping peft_version
    base_model_name_or_path revision inference_mode
"""
_KNOWN = frozenset((*REQUIRED, *_BEYOND_PLAIN.split(), *_PLAIN.split()))


def highest_rank(config: Mapping[str, Any]) -> int:
    ranks = config.get("r"), *mapping(config, "rank_pattern").values()
    return max((rank for rank in ranks if type(rank) is int), default=0)


def unknown_keys(config: Mapping[str, Any]) -> list[str]:
    """Those that are set. They are a trainer's own notes, or the options of a later PEFT."""
    return [key for key, value in config.items() if value and key not in _KNOWN]


def not_plain(config: Mapping[str, Any]) -> Iterator[str]:
    """Each reason why this is no plain LoRA, to follow "the adapter"."""
    if (kind := config.get("peft_type") or "LORA") != "LORA":
        yield f"has peft_type {kind!s:.40}"
        return
    yield from (f"sets {key}" for key in _BEYOND_PLAIN.split() if config.get(key))
    if (bias := config.get("bias") or "none") != "none":
        yield f"trains biases (bias is {bias!s:.40})"
    init = config.get("init_lora_weights")
    if isinstance(init, str) and init.lower() not in HARMLESS_INITS:
        yield f"has init_lora_weights {init:.40}, and so changes the model's own weights"
    yield from (f"has no {key}" for key in REQUIRED if config.get(key) is None)
    for key, (is_valid, wanted) in _FORMS.items():
        if config.get(key) is not None and not is_valid(config[key]):
            yield f"needs {wanted} as its {key}"


def _is_rank(value: object) -> bool:
    return type(value) is int and value > 0


def _is_number(value: object) -> bool:
    return (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) < 2**63)


def _is_one_or_list(value: object, kind: type) -> bool:
    return all(type(each) is kind for each in (value if isinstance(value, list) else [value]))


_FORMS = {
    "r": (_is_rank, "a whole number above 0"),
    "lora_alpha": (_is_number, "a number"),
    "use_rslora": (lambda value: isinstance(value, bool), "true or false"),
    "rank_pattern": (lambda value: isinstance(value, dict) and all(map(_is_rank, value.values())), "a map of ranks"),
    "alpha_pattern": (
        lambda value: isinstance(value, dict) and all(map(_is_number, value.values())),
        "a map of numbers",
    ),
    "target_modules": (lambda value: _is_one_or_list(value, str), "a pattern or a list of names"),
    "exclude_modules": (lambda value: _is_one_or_list(value, str), "a pattern or a list of names"),
    "layers_to_transform": (lambda value: _is_one_or_list(value, int), "a list of layers' numbers"),
}
