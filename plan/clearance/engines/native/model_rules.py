"""Whether our engine can run this model on this hardware, and with which kernels."""

from collections.abc import Callable, Iterator

from clearance.case import Case
from clearance.engines.native import support
from clearance.engines.native.architecture import all_architectures, architecture_of
from clearance.engines.native.buildable import check_model
from clearance.engines.native.config import ConfigError, Unsupported
from clearance.engines.native.formats.schemes import brief
from clearance.engines.native.gguf import MODEL_FIX, unread_in_gguf
from clearance.engines.native.rope import LONG_ROPE, SCALINGS
from clearance.engines.native.weight_format import all_formats, format_of
from clearance.facts.hardware import is_other_vendor
from clearance.facts.model import ModelFacts
from clearance.findings import Finding, rule
from clearance.graphs import Support
from clearance.rules.context import rope_sections, rope_type
from clearance.stage import Stage
from clearance.values import one_of

UNSUPPORTED_MODEL = rule("engine-model", "model", "error", "Clearance's engine does not implement this model.")
QUANTIZATION = rule("engine-quantization", "dtype", "error", "Clearance's engine does not read this quantisation.")
HARDWARE = rule("engine-hardware", "pod", "error", "Clearance's engine does not run on this accelerator.")
BACKEND = rule("engine-backend", "attention", "error", "Clearance's engine has no such backend on this hardware.")
NO_KERNELS = rule(
    "c-kernels-missing", "attention", "adjustment", "The C kernels were not built, so torch runs instead."
)
PARALLELISM = rule("engine-parallelism", "parallelism", "error", "Clearance's engine has tensor parallelism only.")

USE_VLLM = "use vLLM for it (engine.name: vllm)"
REPAIR = "repair config.json"


def model_faults(model: ModelFacts, field: str) -> Iterator[Finding]:
    if lacking := unread_in_gguf(model):
        yield UNSUPPORTED_MODEL(field, str(Unsupported(lacking)), MODEL_FIX)
    elif architecture_of(model) is None:
        message = f"Clearance's engine does not implement {model.architecture or 'a config with no architectures'}"
        yield UNSUPPORTED_MODEL(field, message, f"{USE_VLLM}, or choose from {', '.join(sorted(all_architectures()))}")
    elif not (model.layer_kinds and model.hidden_size and model.head_size and model.vocab_size):
        yield UNSUPPORTED_MODEL(field, "the config lacks its layers, heads, width or vocabulary", REPAIR)
    else:
        yield from feature_faults(model, field, lambda: check_model(model))


def feature_faults(model: ModelFacts, field: str, check: Callable[[], object]) -> Iterator[Finding]:
    """Also for an EAGLE-3 head, which has no architecture of its own."""
    features = [f"{kind} layers" for kind in sorted(set(model.layer_kinds) - set(support.LAYER_KINDS))]
    scalings = map(rope_type, rope_sections(model))
    features += [f"{scaling} RoPE" for scaling in scalings if scaling not in (*SCALINGS, *LONG_ROPE)]
    if features:
        yield UNSUPPORTED_MODEL(field, str(Unsupported(one_of(features))), USE_VLLM)
    else:
        yield from config_faults(field, check)
    if model.quantization:
        yield from quantization_faults(model, field)


def quantization_faults(model: ModelFacts, field: str) -> Iterator[Finding]:
    stored, known = format_of(model), one_of([record.title for record in all_formats() if not record.on_load])
    message = f"the checkpoint is quantised with {brief(model.quant_method)}"
    if stored is None:
        algorithm = model.quantization.get("quant_algo")  # ModelOpt's name for the format
        message += f" ({brief(algorithm)}), not in {known}" if algorithm else f", not in {known}"
        yield QUANTIZATION(field, message, f"choose a checkpoint in 16 bits or in {known}, or {USE_VLLM}")
    elif variant := stored.denies(model):
        message += f" and has {variant}, which Clearance's engine does not implement"
        yield QUANTIZATION(field, message, f"choose another checkpoint of this model, or {USE_VLLM}")


def config_faults(field: str, check: Callable[[], object]) -> Iterator[Finding]:
    try:
        check()
    except ConfigError as error:
        yield UNSUPPORTED_MODEL(field, str(error), USE_VLLM if isinstance(error, Unsupported) else REPAIR)


native_rule: Stage[[Case]] = Stage()  # holds for our engine alone


@native_rule
def hardware_faults(case: Case) -> Iterator[Finding]:
    hardware, field = case.hardware, case.workload.path("accelerator")
    if hardware and hardware.capability and hardware.capability < support.MIN_CAPABILITY:
        major, minor = hardware.capability
        message = f"Clearance's engine needs compute capability 8.0, and {hardware.name} has {major}.{minor}"
        yield HARDWARE(field, message, f"choose a newer GPU, or {USE_VLLM}")
    amd = hardware.name if hardware and hardware.vendor == "amd" else None
    for name in (hardware.name if hardware else None, case.workload.resource_name):
        if name and (name == amd or is_other_vendor(name)) and not name.startswith("cpu-"):
            yield HARDWARE(field, f"Clearance's engine runs on CPUs and NVIDIA GPUs, not on {name}", USE_VLLM)


@native_rule
def parallelism_faults(case: Case) -> Iterator[Finding]:
    settings = case.settings
    if case.workload.nodes > 1:
        yield PARALLELISM(settings.field("nnodes"), "Clearance's engine runs in one pod, not across nodes", USE_VLLM)
        return
    for key in ("pipeline_parallel_size", "data_parallel_size", "enable_expert_parallel"):
        value = settings.get(key)
        if value is True or value not in (None, False, 1):
            message = f"Clearance's engine does not implement {settings.name(key)}"
            yield PARALLELISM(settings.field(key), message, "remove it, and use tensor parallelism or more replicas")


def choose_backend(case: Case) -> tuple[str | None, list[Finding]]:
    key, settings, hardware = "attention_backend", case.settings, case.hardware
    asked = settings.get(key)

    def refuse(message: str, instead: str) -> tuple[str | None, list[Finding]]:
        return None, [BACKEND(settings.field(key), message, settings.fix(key, instead))]

    native = "CPU" if hardware and hardware.is_cpu else "TRITON"
    if asked is not None and asked not in support.GRAPH_SUPPORT:
        return refuse(f"Clearance's engine has the backends {one_of(support.GRAPH_SUPPORT)}, not {asked}", native)
    if hardware is None or not settings.known(key):
        return asked, []
    if asked == "CPU" and not hardware.is_cpu:
        return refuse(f"the CPU backend does not run on {hardware.name}", native)
    interpreted = hardware.triton_interpret or case.workload.env.get("TRITON_INTERPRET") == "1"
    if asked == "TRITON" and hardware.is_cpu and not interpreted:
        return refuse("TRITON needs a GPU, or TRITON_INTERPRET=1 for tests", native)
    if (asked or native) == "CPU" and hardware.no_c_kernels:
        message = f"the C kernels are missing ({hardware.no_c_kernels}), so the much slower TORCH backend runs"
        return "TORCH", [NO_KERNELS(settings.field(key), message, "install a C compiler, then reinstall clearance")]
    return asked or native, []


def support_level(backend: str, model: ModelFacts | None) -> Support:
    """The lowest level among the model's layers, or among all layers if the model is not known."""
    levels = support.GRAPH_SUPPORT[backend]
    kinds = set(model.layer_kinds if model else ()) or levels
    return min(levels.get(kind, Support.NEVER) for kind in kinds)
