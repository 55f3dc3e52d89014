"""Our engine's batch limits, graph mode and capture sizes."""

from dataclasses import dataclass, replace

from clearance.case import Case
from clearance.engines.native.model_rules import support_level
from clearance.findings import Finding, rule
from clearance.graphs import (
    MODE_LOWERED,
    MODE_UNSUPPORTED,
    SIZES_DROPPED,
    SIZES_INVALID,
    SIZES_ROUNDED,
    GraphMode,
    Support,
    ladder,
    round_sizes,
    supported_mode,
)
from clearance.inputs.settings import Settings
from clearance.values import GIB, short_list

BUDGET = rule("engine-token-budget", "batching", "error", "A step's token budget cannot hold its requests.")

MODE = "compilation_config.cudagraph_mode"
SIZES = "compilation_config.cudagraph_capture_sizes"
LARGEST = "compilation_config.max_cudagraph_capture_size"

# A CPU replay skips padded rows, so doubling is fine enough. Above 64 rows the arithmetic dwarfs what a graph saves.
_CPU_LADDER = tuple(2**power for power in range(17))
_CPU_LARGEST, _GPU_LARGEST = 64, 512
_CPU_LARGEST_ENCODER = 2048  # its rows cost so little that allocating their buffers shows


@dataclass(frozen=True)
class StepLimits:
    seqs: int | None
    tokens: int | None
    query_len: int  # draft tokens + 1
    whole_texts: bool = False  # an encoder's, which no step can cut


def batch_limits(case: Case, length: int | None, query_len: int) -> tuple[StepLimits, list[Finding]]:
    settings, hardware = case.settings, case.hardware
    seqs, tokens = settings.get("max_num_seqs"), settings.get("max_num_batched_tokens")
    if tokens is not None and tokens < max(seqs or 1, query_len):
        needed = max(seqs or 1, query_len)
        reason = f"{seqs} requests" if needed == seqs else f"one request with its draft, {query_len} tokens"
        message = f"a budget of {tokens} tokens a step cannot hold {reason}"
        finding = BUDGET(
            settings.field("max_num_batched_tokens"), message, settings.fix("max_num_batched_tokens", needed)
        )
        return StepLimits(seqs, None, query_len), [finding]
    if hardware is None or not settings.known("max_num_seqs", "max_num_batched_tokens"):
        return StepLimits(seqs, tokens, query_len), []
    if hardware.is_cpu:
        usual_seqs, usual_tokens = 128, 2048
    else:
        usual_seqs, usual_tokens = (512, 8192) if (hardware.memory_bytes or 0) >= 70 * GIB else (256, 2048)
    seqs = seqs or max(1, min(usual_seqs, (tokens or usual_tokens) // query_len))
    tokens = tokens or max(min(usual_tokens, seqs * (length or usual_tokens)), seqs * query_len)
    return StepLimits(seqs, tokens, query_len), []


def for_whole_texts(case: Case, limits: StepLimits, length: int | None) -> tuple[StepLimits, list[Finding]]:
    settings, key = case.settings, "max_num_batched_tokens"
    findings = []
    if length and (tokens := settings.get(key, length)) < length:
        message = f"an encoder takes a text in one step, and a budget of {tokens} tokens cannot hold one of {length}"
        fix = f"{settings.fix(key, length)}, or {settings.fix('max_model_len', tokens)}"
        findings.append(BUDGET(settings.field(key), message, fix))
    return replace(limits, tokens=limits.tokens and max(limits.tokens, length or 0), whole_texts=True), findings


def graph_mode(
    case: Case, backend: str | None, query_len: int, pooled: bool = False
) -> tuple[GraphMode | None, list[Finding]]:
    settings = case.settings
    asked = GraphMode(settings.get(MODE)) if settings.get(MODE) else None
    field = settings.field(MODE)
    if settings.get("enforce_eager"):
        if asked in (None, GraphMode.NONE):
            return GraphMode.NONE, []
        message = f"{settings.name('enforce_eager')} turns graphs off, so {asked} becomes NONE"
        return GraphMode.NONE, [MODE_LOWERED(field, message, f"remove {settings.name('enforce_eager')} or the mode")]
    if backend is None or not settings.known(MODE):
        return asked, []
    level = support_level(backend, case.model)
    # A pooled model has no decode steps, so graphs for those would never run.
    usual = GraphMode.FULL if pooled and level is Support.ALWAYS else GraphMode.FULL_AND_PIECEWISE
    mode = supported_mode(asked or usual, level, query_len)
    if mode is None:
        message = f"the {backend} backend's attention cannot be captured, so FULL is impossible"
        return GraphMode.PIECEWISE, [MODE_UNSUPPORTED(field, message, settings.fix(MODE, "PIECEWISE"))]
    if asked is not None and mode is not asked:
        message = f"a full graph cannot hold these steps on the {backend} backend, so {asked} becomes {mode}"
        return mode, [MODE_LOWERED(field, message, settings.fix(MODE, mode.value))]
    return mode, []


def capture_sizes(
    case: Case, mode: GraphMode | None, limits: StepLimits, state_slots: int | None = None
) -> tuple[tuple[int, ...] | None, list[Finding]]:
    """`state_slots` is given where the recurrent states that fit have lowered the number of requests."""
    settings = case.settings
    asked, largest = settings.get(SIZES), settings.get(LARGEST)
    if mode is GraphMode.NONE:
        key = SIZES if asked else LARGEST
        message = f"no graph is captured under NONE, so {settings.name(key)} has no effect"
        return (), [SIZES_DROPPED(settings.field(key), message, "remove it")] if asked or largest else []
    if fault := _invalid_sizes(settings, asked, largest):
        return None, [fault]

    step = limits.query_len if mode is None or mode.decode is GraphMode.FULL else 1
    ceilings = {f"the budget of {limits.tokens} tokens a step": limits.tokens, f"the maximum of {largest}": largest}
    ceilings[f"the {state_slots} recurrent state slots that fit"] = state_slots
    if mode is GraphMode.FULL_DECODE_ONLY and limits.seqs:
        ceilings[f"a decode step of {limits.seqs} requests"] = limits.seqs * limits.query_len
    ceiling, reason = min(((value, name) for name, value in ceilings.items() if value), default=(2**62, ""))
    if ceiling < step:
        message = f"a request takes {step} tokens a step, which is above {reason}"
        return None, [SIZES_INVALID(settings.field(LARGEST), message, settings.fix(LARGEST, step))]
    if asked is not None:
        return _fit_sizes(settings, asked, step, ceiling, reason)
    if mode is None or case.hardware is None or limits.seqs is None or not settings.known(SIZES, LARGEST):
        return None, []
    decode = limits.seqs * limits.query_len
    if case.hardware.is_cpu:
        top = min(largest or max(_CPU_LARGEST_ENCODER if limits.whole_texts else _CPU_LARGEST, 8 * step), ceiling)
        steps: tuple[int, ...] = tuple(size * step for size in _CPU_LADDER)
    else:
        top = min(largest or max(min(2 * decode, _GPU_LARGEST), step), ceiling)
        steps = ladder(min(top, 2**16))
    return round_sizes((*steps, decode, top // step * step), step, top), []


def _invalid_sizes(settings: Settings, asked: list[int] | None, largest: int | None) -> Finding | None:
    if largest is not None and largest < 1:
        return SIZES_INVALID(settings.field(LARGEST), f"{largest} is not a size", settings.fix(MODE, "NONE"))
    if asked is None:
        return None
    if not asked or min(asked) < 1:
        message = f"{short_list(asked)} is not a list of positive sizes"
        return SIZES_INVALID(settings.field(SIZES), message, f"remove it, or {settings.fix(MODE, 'NONE')}")
    if largest is not None and largest < max(asked):
        message = f"the maximum of {largest} is below the largest listed size, {max(asked)}"
        return SIZES_INVALID(settings.field(LARGEST), message, f"remove {settings.name(LARGEST)}")
    return None


def _fit_sizes(
    settings: Settings, asked: list[int], step: int, ceiling: int, reason: str
) -> tuple[tuple[int, ...], list[Finding]]:
    rounded = round_sizes(asked, step, 2**63)
    kept = tuple(size for size in rounded if size <= ceiling) or (ceiling // step * step,)
    field, fix = settings.field(SIZES), settings.fix(SIZES, list(kept))
    findings = []
    if set(rounded) != set(asked):
        drafts = f"{step - 1} draft token{'s' * (step > 2)}"
        change = f"{short_list(sorted(set(asked)))} becomes {short_list(rounded)}"
        findings.append(SIZES_ROUNDED(field, f"with {drafts} a request takes {step} tokens a step, so {change}", fix))
    if kept != rounded:
        above = short_list(size for size in rounded if size > ceiling)
        findings.append(SIZES_DROPPED(field, f"{above} is above {reason}, which leaves {short_list(kept)}", fix))
    return kept, findings
