"""Our engine's vision encoder: its graphs' token budgets, and its limits."""

from collections.abc import Iterator

from clearance.case import Case
from clearance.engines.native.architecture import Vision, architecture_of
from clearance.engines.native.config import Config
from clearance.engines.native.model_rules import config_faults
from clearance.facts.model import ModelFacts
from clearance.findings import Finding, rule
from clearance.inputs.settings import UNKNOWN, Settings
from clearance.memory.parameters import vision_tower
from clearance.memory.towers import tile_merge
from clearance.plan import Encoder
from clearance.rules.parallelism import HEADS, tensor_size
from clearance.values import one_of, short_list

INVALID = rule("engine-encoder", "encoder", "error", "Clearance's engine cannot run these encoder settings.")
GRAPHS_OFF = rule("encoder-graphs-off", "encoder", "adjustment", "Encoder graph settings have no effect as given.")
IMAGES_OFF = rule("images-off", "encoder", "warning", "A model that takes images will serve text only.")

CUDAGRAPH = "compilation_config.cudagraph_mm_encoder"
BUDGETS = "compilation_config.encoder_cudagraph_token_budgets"
ITEMS = "compilation_config.encoder_cudagraph_max_vision_items_per_batch"
LIMITS = "limit_mm_per_prompt"
TP_MODE = "mm_encoder_tp_mode"
RESIZING = "mm_processor_kwargs"
NO_TOKENIZER = "skip_tokenizer_init"

DEFAULT_IMAGES = 16
MAX_BUDGETS, MAX_BUDGET = 64, 2**17


def choose_encoder(case: Case, backend: str | None, step_tokens: int | None) -> tuple[Encoder | None, list[Finding]]:
    settings, model = case.settings, case.model
    wanted, budgets, items = settings.get(CUDAGRAPH, False), settings.get(BUDGETS), settings.get(ITEMS)
    limits = {name: count for name, count in settings.section(LIMITS).items() if count is not UNKNOWN}
    findings = list(_setting_faults(case, limits, budgets, items))
    if model is None or findings:
        return None, findings
    architecture = architecture_of(model)
    vision = architecture.vision if architecture and model.is_multimodal else None
    turned_off = limits.get("image") == 0 or settings.get("language_model_only")
    lacks_tokenizer = vision and vision.needs_tokenizer and settings.get(NO_TOKENIZER) and not turned_off
    if vision is None or turned_off or lacks_tokenizer:
        why = "images are turned off" if vision else f"{model.architecture} takes no images in Clearance's engine"
        if lacks_tokenizer:
            why = f"{model.architecture} marks an image's tiles in text, so without a tokenizer it takes no images"
            findings.append(IMAGES_OFF(settings.field(NO_TOKENIZER), why, f"remove {settings.name(NO_TOKENIZER)}"))
        asked = asking_for_images(settings)
        return None, [INVALID(settings.field(key), why, f"remove {settings.name(key)}") for key in asked] or findings

    findings += _tower_faults(case, model, vision)
    if findings and may_leave_out_tower(model, settings):
        return None, [text_only(settings, findings[0].message)]
    findings += _resizing_faults(case, model, vision)

    obstacle = "enforce_eager is set" if settings.get("enforce_eager") else None
    if backend == "TORCH":
        obstacle = "the TORCH backend's attention cannot be captured"
    if wanted and obstacle:
        findings.append(GRAPHS_OFF(settings.field(CUDAGRAPH), f"{obstacle}, so the encoder runs eagerly", "remove one"))
    elif budgets and not wanted:
        message = "token budgets have no effect without encoder graphs"
        findings.append(GRAPHS_OFF(settings.field(BUDGETS), message, settings.fix(CUDAGRAPH, True)))
    captured = wanted and not obstacle
    sizes: tuple[int, ...] = ()
    if captured:
        chosen = budgets or _inferred_budgets(model, step_tokens, items)
        sizes = tuple(sorted(set(chosen)))
    usual_items = min(sizes[-1] // min(_item_tokens(model), sizes[-1]), sizes[0]) if sizes else 1
    encoder = Encoder(
        cudagraph=bool(captured),
        token_budgets=sizes,
        max_items_per_batch=items or usual_items,
        tp_mode=settings.get(TP_MODE, "weights"),
        limit_per_prompt={"image": limits.get("image", DEFAULT_IMAGES)},
    )
    return encoder, findings


def asking_for_images(settings: Settings) -> list[str]:
    """The keys that make sense only with images."""
    has_limit = any(count for count in settings.section(LIMITS).values() if count is not UNKNOWN)
    keys = [key for key in (CUDAGRAPH, BUDGETS, ITEMS) if settings.get(key)] + [LIMITS] * has_limit
    return keys + [f"{RESIZING}.{key}" for key in settings.section(RESIZING)]


def may_leave_out_tower(model: ModelFacts | None, settings: Settings) -> bool:
    architecture = architecture_of(model) if model else None
    vision = architecture.vision if architecture else None
    return vision is not None and vision.is_optional and not asking_for_images(settings)


def text_only(settings: Settings, why: str) -> Finding:
    fix = f"to insist on images, {settings.fix(LIMITS, {'image': 4})}"
    return IMAGES_OFF(settings.field(LIMITS), f"{why}, so the vision tower is left out and images are refused", fix)


def _setting_faults(
    case: Case, limits: dict[str, object], budgets: list[int] | None, items: int | None
) -> Iterator[Finding]:
    settings = case.settings
    for modality, count in limits.items():
        if type(count) is not int or count < 0 or (modality != "image" and count):
            message = f"Clearance's engine takes a number of images, not {modality}: {count}"
            yield INVALID(settings.field(f"{LIMITS}.{modality}"), message, settings.fix(LIMITS, {"image": 4}))
    if budgets and (min(budgets) < 1 or max(budgets) > MAX_BUDGET or len(budgets) > MAX_BUDGETS):
        message = f"{short_list(budgets)} is not a list of up to {MAX_BUDGETS} budgets from 1 to {MAX_BUDGET} tokens"
        yield INVALID(settings.field(BUDGETS), message, f"remove {settings.name(BUDGETS)} to have them inferred")
    elif items is not None and not 0 <= items <= min(budgets or [MAX_BUDGET]):
        smallest = min(budgets or [MAX_BUDGET])
        message = f"{items} items cannot share the smallest budget, {smallest} tokens"
        yield INVALID(settings.field(ITEMS), message, settings.fix(ITEMS, smallest))


def _tower_faults(case: Case, model: ModelFacts, vision: Vision) -> Iterator[Finding]:
    settings, config = case.settings, Config(model.config)
    if faults := list(config_faults(case.workload.path("model"), lambda: vision.check(config))):
        yield from faults
        return
    heads, ranks = vision.heads(config), tensor_size(case)
    if heads % ranks and settings.get(TP_MODE) != "data":
        message = f"{ranks} ranks do not divide the vision encoder's {heads} heads"
        yield HEADS(settings.field("tensor_parallel_size"), message, settings.fix(TP_MODE, "data"))


def _resizing_faults(case: Case, model: ModelFacts, vision: Vision) -> Iterator[Finding]:
    """An image processor accepts any `size`, and then fails on every image."""
    settings = case.settings
    for name in settings.section(RESIZING):
        if name.partition(".")[0] not in vision.processor_options:
            key = f"{RESIZING}.{name}"
            message = f"the image processor of {model.architecture} does not take {name}"
            yield INVALID(settings.field(key), message, f"remove {settings.name(key)}")
    key, edges = f"{RESIZING}.size", vision.size_edges
    if not edges or (size := settings.get(key)) is None:
        return
    given = size.items() if isinstance(size, dict) else ()
    if not given or not all(edge in edges and type(pixels) is int and pixels > 0 for edge, pixels in given):
        message = f"size must give {one_of(edges)} as a number of pixels above 0, not {size!s:.80}"
        yield INVALID(settings.field(key), message, settings.fix(key, {"longest_edge": vision.usual_size}))


def _item_tokens(model: ModelFacts) -> int:
    """The output of one tile where tiles have a fixed size, else of a small image."""
    tower, scale = vision_tower(model), tile_merge(model)
    side, patch = tower.number("image_size"), tower.number("patch_size")
    return min(max((side // patch // scale) ** 2, 1), MAX_BUDGET) if side and patch and scale else 64


def _inferred_budgets(model: ModelFacts, step_tokens: int | None, items: int | None) -> list[int]:
    """Doubling from one item up to a step."""
    smallest = max(_item_tokens(model), items or 0)
    largest = max(min(step_tokens or 2048, 8192), smallest)
    doublings = [smallest << shift for shift in range(14)]
    return [size for size in doublings if size < largest] + [largest]
