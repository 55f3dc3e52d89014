"""How our engine shares its cache memory between KV blocks and recurrent states."""

from dataclasses import replace

from clearance.case import Case
from clearance.engines.native.formats.on_load import ON_LOAD
from clearance.engines.native.weights import measure
from clearance.findings import Finding, Severity, rule
from clearance.memory.figures import estimate, figures, likely_cache
from clearance.memory.footprint import Footprint
from clearance.plan import Plan
from clearance.rules.context import is_auto
from clearance.rules.memory import CACHE, check_fit, unknown_shapes
from clearance.values import ceil_div, size

CONTEXT_LOWERED = rule(
    "context-lowered",
    "context",
    "adjustment",
    "No context length is set, and the model's own is too long for the cache or the draft.",
)
SEQS_CAPPED = rule("sequences-capped", "memory", "adjustment", "Fewer recurrent states fit than the requests need.")

_CACHED_REQUESTS = 64  # blocks beyond the running requests' only hold prefixes, and are worth having up to a point


def size_caches(case: Case, plan: Plan, query_len: int) -> tuple[Plan, list[Finding]]:
    """Fill in `memory`, and lower an unset context length and the number of requests to what fits."""
    used = measure(case, plan)
    if used is None:
        return replace(plan, memory=estimate(case, plan)), unknown_shapes(case)
    settings, memory = case.settings, figures(used, plan)
    if not plan.has_cache:
        memory = replace(memory, estimated_cache_bytes=0, measured_cache_bytes=None, kv_blocks=0, kv_tokens=0)
        memory = replace(memory, full_requests=plan.max_num_seqs)
        return replace(plan, memory=memory), _check_fit(case, plan, used)
    override, length, seqs = settings.get("num_gpu_blocks_override"), plan.max_model_len, plan.max_num_seqs
    if length is None or seqs is None or (used.room is None and override is None):
        return replace(plan, memory=memory), _check_fit(case, plan, used)
    room = max(used.room.likely, 0) if used.room else None
    block_size = plan.block_size or 1
    block_bytes = max(round(used.cache.per_token), 1) * block_size
    findings = []

    slots = None
    if request_state := used.cache.state_bytes * query_len:
        # States may take half of the room. Each request has a slot for every token of a step, to roll drafts back.
        fitting = seqs if room is None else max(1, room // 2 // request_state)
        if fitting < seqs and "max_num_seqs" in settings:
            message = f"each request's recurrent state takes {size(request_state)}, so {fitting} of {seqs} requests fit"
            findings.append(SEQS_CAPPED(settings.field("max_num_seqs"), message, settings.fix("max_num_seqs", fitting)))
        seqs = min(seqs, fitting)
        slots = seqs * query_len
    blocks = override or max(0, ((room or 0) - seqs * request_state) // block_bytes)

    if 0 < blocks * block_size < length and (settings.get("max_model_len") is None or is_auto(case)):
        if not is_auto(case):
            message = f"the cache holds {blocks * block_size:,} tokens, fewer than the model's {length:,}"
            fix = settings.fix("max_model_len", blocks * block_size)
            findings.append(CONTEXT_LOWERED(settings.field("max_model_len"), message, fix))
        length = blocks * block_size
    if override is None:
        blocks = min(blocks, max(seqs, _CACHED_REQUESTS) * ceil_div(length, block_size))
    memory = replace(memory, kv_blocks=blocks, kv_tokens=blocks * block_size, state_slots=slots)
    request_blocks = ceil_div(length, block_size)
    requests = min(blocks // request_blocks, seqs) if request_state else blocks // request_blocks
    memory = replace(memory, request_bytes=request_blocks * block_bytes + request_state, full_requests=requests)
    plan = replace(plan, max_model_len=length, max_num_seqs=seqs, memory=memory)

    # A length that is ours to choose is never the fault, so only ask whether one block fits.
    chosen = settings.get("max_model_len") is not None and not is_auto(case)
    findings += _check_fit(case, plan if chosen or blocks else replace(plan, max_model_len=1), used)
    if blocks * block_size < length and not any(finding.severity is Severity.ERROR for finding in findings):
        certain = override is not None or used.fixed_cache is not None
        message = f"one request of {length:,} tokens does not fit in a cache of {blocks * block_size:,}"
        fix = settings.fix("max_model_len", blocks * block_size) if blocks else "give the engine more memory"
        severity = Severity.ERROR if certain else Severity.WARNING
        if certain or not findings:
            findings.append(CACHE(settings.field("max_model_len"), message, fix, severity=severity))
    return plan, findings


def _check_fit(case: Case, plan: Plan, used: Footprint) -> list[Finding]:
    """A shortage's fix also names the most precise quantisation that would end it."""
    findings = check_fit(case, plan, used, measure)
    if not findings or case.model is None or case.model.quantization or used.fixed_cache is not None:
        return findings
    for method in ON_LOAD:
        other = measure(case, replace(plan, quantization=method))
        if other and other.room and other.room.likely >= likely_cache(other, plan, plan.max_model_len or 1):
            advice = f"{case.settings.fix('quantization', method)}, which lowers the weights' precision"
            return [replace(finding, fix=f"{finding.fix}; or {advice}") for finding in findings]
    return findings
