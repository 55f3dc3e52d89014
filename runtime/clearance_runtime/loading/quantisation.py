"""What a model's `quantization_config` says about its FP8 weights."""

from dataclasses import dataclass

from clearance_kernels.ops.fp8 import Block
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.config import Config


@dataclass(frozen=True)
class Fp8Format:
    suffix: str  # added to a weight's name, it gives the name of the scales
    block: Block | None  # None for a scale on each row


def _scheme(config: Config) -> Config:
    return Config(config.get("quantization_config") or config.text.get("quantization_config", {}))


def is_quantised(config: Config, module: str) -> bool:
    """What config.json says of a linear layer. Only random weights need it: a file's own dtypes say the same."""
    scheme = _scheme(config)
    if not scheme.values or module.endswith(("embed_tokens", "lm_head")):
        return False
    spared = [*scheme.get("modules_to_not_convert", ()), *scheme.get("ignore", ())]
    # The patterns come from the model, so only their plain words are used: a regular expression can run for ever.
    return not any(
        module.endswith(name) or (name.startswith("re:") and name[3:].strip(".*$") in module) for name in spared
    )


def fp8_format(config: Config) -> Fp8Format:
    """How the checkpoint stores FP8. Its scales for activations go unused, since those are not quantised."""
    scheme = _scheme(config)
    method = scheme.get("quant_method")
    if method == "fp8" and (size := scheme.get("weight_block_size")):
        return Fp8Format("_scale_inv", (size[0], size[1]))
    if method == "fbgemm_fp8":
        return Fp8Format("_scale", None)
    if method == "compressed-tensors":
        groups = [group.get("weights") or {} for group in scheme.get("config_groups", {}).values()]
        if groups and all(group.get("strategy") == "channel" for group in groups):
            return Fp8Format("_scale", None)
        sizes = {tuple(group.get("block_structure") or ()) for group in groups}
        if len(sizes) == 1 and len(size := sizes.pop()) == 2:
            return Fp8Format("_scale", (size[0], size[1]))
    raise StartupError(
        "InvalidModel",
        f"the weights are FP8 with quant_method {method!r}, but only a scale for each row or block is implemented",
    )
