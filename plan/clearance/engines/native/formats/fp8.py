"""FP8 (e4m3) weights with a scale for each row or block. The config may ask for FP8 activations too."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clearance.engines.native.formats.schemes import brief
from clearance.engines.native.weight_format import WeightFormat
from clearance.facts.model import ModelFacts
from clearance.inputs.containers import mapping

_FBGEMM_CEILING = 1200.0  # Transformers' default
_CEILINGS = 1e-10, 1e38  # whose scales and their inverses fit in float32
_UNDECLARED = "the checkpoint declares no scheme for them"


@dataclass(frozen=True)
class Fp8Scales:
    suffix: str  # added to a weight's name, it gives the name of the scales
    block: tuple[int, int] | None  # None for a scale on each row


def fp8_scales(model: ModelFacts) -> Fp8Scales | None:
    """How the checkpoint stores its scales, or None if it is not in this format."""
    match model.quant_method:
        case "fp8":
            block = _block(model.quantization.get("weight_block_size"))
            return Fp8Scales("_scale_inv", block) if block else None
        case "fbgemm_fp8":
            return Fp8Scales("_scale", None)
        case "compressed-tensors":
            kinds = {_compressed_scales(group) for group in _groups(model)}
            return kinds.pop() if len(kinds) == 1 else None
    return None


@dataclass(frozen=True)
class Fp8Inputs:
    """How the inputs of a checkpoint's FP8 layers are to be rounded."""

    static: bool = False  # by each layer's `input_scale`, and not by their own size
    group: int | None = None  # the features that share a scale; None for all of a token's
    ceiling: float | None = None  # on the size that a scale is taken from
    power_of_two: bool = False


def fp8_inputs(model: ModelFacts) -> Fp8Inputs | str:
    """What the checkpoint declares, or why its activations keep their precision."""
    section, stored = model.quantization, fp8_scales(model)
    if model.quant_method == "fbgemm_fp8":
        ceiling = section.get("activation_scale_ub", _FBGEMM_CEILING)
        if type(ceiling) not in (int, float) or not _CEILINGS[0] <= ceiling <= _CEILINGS[1]:
            return f"activation_scale_ub is {brief(ceiling)}, which gives no usable scale"
        return Fp8Inputs(ceiling=float(ceiling))
    if model.quant_method == "compressed-tensors":
        groups = mapping(section, "config_groups").values()
        kinds = {_compressed_inputs(mapping(group, "input_activations")) for group in groups}
        return kinds.pop() if len(kinds) == 1 else "the config groups differ in their input_activations"
    match section.get("activation_scheme"):
        case "dynamic" if stored and stored.block:
            return Fp8Inputs(group=stored.block[1], power_of_two=section.get("scale_fmt") == "ue8m0")
        case "static":
            return Fp8Inputs(static=True)
        case None:
            return _UNDECLARED
        case other:
            return f"the activation_scheme {brief(other)} is not implemented"


def _compressed_inputs(inputs: Mapping[str, Any]) -> Fp8Inputs | str:
    if not inputs:
        return _UNDECLARED
    size, dynamic = inputs.get("group_size"), inputs.get("dynamic")
    strategy = inputs.get("strategy") or ("group" if size else "tensor")
    if inputs.get("type") == "float" and inputs.get("num_bits", 8) == 8 and inputs.get("symmetric") is not False:
        if not dynamic and strategy == "tensor":
            return Fp8Inputs(static=True)
        if dynamic is True and strategy in ("token", "tensor"):  # one scale for a batch would tie requests together
            return Fp8Inputs()
        if dynamic is True and strategy == "group" and type(size) is int and size > 0:
            return Fp8Inputs(group=size)
    return "only symmetric FP8 input_activations are implemented: static, or dynamic by token or group"


def _groups(model: ModelFacts) -> list[Mapping[str, Any]]:
    return [mapping(group, "weights") for group in mapping(model.quantization, "config_groups").values()]


def _compressed_scales(group: Mapping[str, Any]) -> Fp8Scales | None:
    if group.get("type") != "float" or group.get("num_bits") != 8:
        return None
    if group.get("strategy") == "channel":
        return Fp8Scales("_scale", None)
    block = _block(group.get("block_structure"))
    return Fp8Scales("_scale", block) if block and group.get("strategy") == "block" else None


def _block(size: object) -> tuple[int, int] | None:
    if isinstance(size, list) and len(size) == 2 and all(type(side) is int and side > 0 for side in size):
        return size[0], size[1]
    return None


def _variant(model: ModelFacts) -> str | None:
    section = model.quantization
    if model.quant_method == "fp8":
        return None if "e4m3" in str(section.get("fmt", "e4m3")) else f"{brief(section['fmt'])} weights"
    if model.quant_method != "compressed-tensors":
        return None
    if key := next((key for key in ("sparsity_config", "transform_config") if section.get(key)), None):
        return f"FP8 weights with a {key}"
    if any(group.get("symmetric") is False for group in _groups(model)):
        return "asymmetric FP8 weights"
    layout = section.get("format")
    return None if layout == "float-quantized" else f"FP8 weights in the {brief(layout)} layout"


FP8 = WeightFormat(
    title="FP8 with channel or block scales",
    weight="formats.fp8:Fp8Weight",
    reads=lambda model: fp8_scales(model) is not None,
    denies=_variant,
)
