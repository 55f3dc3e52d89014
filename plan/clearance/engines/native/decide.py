"""Decides the Plan that our engine obeys."""

from dataclasses import replace
from typing import TypeVar

from clearance.case import Case, Prediction
from clearance.engines.native import model_rules, sizes
from clearance.engines.native.arguments import command_line
from clearance.engines.native.caches import size_caches
from clearance.engines.native.drafter import choose_drafter, with_graphs, within_draft
from clearance.engines.native.encoder import choose_encoder, may_leave_out_tower, text_only
from clearance.engines.native.gguf_rules import as_far_as_known, gguf_faults
from clearance.engines.native.kv_dtype import choose_kv_dtype
from clearance.engines.native.lora import choose_lora
from clearance.engines.native.pooling import choose_pooling, pooled_length, without_head
from clearance.engines.native.quantization import choose_quantization
from clearance.findings import Finding, rule
from clearance.plan import BLOCK_SIZE, Graphs, Memory, Plan, Pooling
from clearance.rules.context import context_length
from clearance.rules.dtype import choose_dtype
from clearance.rules.memory import CACHE, TIGHT, WEIGHTS
from clearance.rules.parallelism import tensor_size

NO_PREFIX_CACHE = rule(
    "prefix-caching-off", "batching", "adjustment", "This model can reuse no prefix, so prefix caching is off."
)

WAIVE_VARIABLE = "CLEARANCE_WAIVE"  # tells the engine, which resolves again, what admission waived

Value = TypeVar("Value")


def decide(case: Case, cache_bytes: int | None = None) -> Prediction:
    settings, hardware = case.settings, case.hardware
    findings = model_rules.native_rule.run(case)
    findings += gguf_faults(case)
    if case.model:
        findings += as_far_as_known(case, model_rules.model_faults(case.model, case.workload.path("model")))

    def take(decision: tuple[Value, list[Finding]]) -> Value:
        findings.extend(decision[1])
        return decision[0]

    pooling = take(choose_pooling(case))
    keep_float32 = hardware is not None and hardware.is_cpu
    dtype = take(choose_dtype(case, pooling=pooling is not None, keep_float32=keep_float32))
    backend = take(model_rules.choose_backend(case))
    length = take(context_length(case, may_force=False))
    length = take(pooled_length(case, pooling, length)) if pooling else length
    drafter = None if pooling else take(choose_drafter(case))
    length = take(within_draft(case, drafter, length))
    query_len = 1 + (drafter.num_tokens or 0 if drafter else 0)
    limits = take(sizes.batch_limits(case, length, query_len))
    if pooling and not pooling.causal:
        limits = take(sizes.for_whole_texts(case, limits, length))
    plan = Plan(
        engine="clearance",
        accelerator=hardware.name if hardware else None,
        dtype=dtype,
        quantization=take(choose_quantization(case, case.model)),
        kv_cache_dtype=take(choose_kv_dtype(case, dtype, backend)),
        max_model_len=length,
        max_num_seqs=limits.seqs,
        max_num_batched_tokens=limits.tokens,
        attention_backend=backend,
        tensor_parallel_size=tensor_size(case),
        block_size=BLOCK_SIZE,
        enable_prefix_caching=take(_prefix_caching(case, pooling)),
        # A CPU has no second processor to keep busy, and each token would only arrive a step later.
        async_scheduling=False if pooling else settings.get("async_scheduling", hardware and not hardware.is_cpu),
        gpu_memory_utilization=settings.get("gpu_memory_utilization", 0.9),
        drafter=drafter,
        encoder=take(choose_encoder(case, backend, limits.tokens)),
        lora=None if pooling and settings.get("enable_lora") else take(choose_lora(case, dtype)),
        pooling=pooling,
        memory=Memory(measured_cache_bytes=cache_bytes),
    )
    plan = take(_with_room_for_text(case, plan, query_len))
    plan = take(size_caches(without_head(case) if pooling else case, plan, query_len))

    mode = take(sizes.graph_mode(case, backend, query_len, pooled=pooling is not None))
    slots = plan.memory.state_slots if plan.max_num_seqs != limits.seqs else None
    graphs = Graphs(mode, take(sizes.capture_sizes(case, mode, replace(limits, seqs=plan.max_num_seqs), slots)))
    plan = replace(plan, graphs=graphs, drafter=with_graphs(case, drafter, graphs) if drafter else None)
    env = {WAIVE_VARIABLE: ",".join(sorted(case.workload.waive))} if case.workload.waive else {}
    return Prediction(plan=plan, findings=findings, argv=command_line(case), env=env)


def _with_room_for_text(case: Case, plan: Plan, query_len: int) -> tuple[Plan, list[Finding]]:
    """A tower that nobody asked for may cost no context. Only estimates count: it is loaded before any measurement."""
    if plan.encoder is None or not may_leave_out_tower(case.model, case.settings):
        return plan, []
    sized, findings = size_caches(case, replace(plan, memory=Memory()), query_len)
    is_short = any(finding.rule in (WEIGHTS.id, CACHE.id, TIGHT.id) for finding in findings)
    if sized.max_model_len == plan.max_model_len and not is_short:
        return plan, []
    return replace(plan, encoder=None), [text_only(case.settings, "memory has no room to spare at this context length")]


def _prefix_caching(case: Case, pooling: Pooling | None) -> tuple[bool | None, list[Finding]]:
    key = "enable_prefix_caching"
    asked = case.settings.get(key)
    if case.model is None:
        return asked, []
    if pooling and not (pooling.causal and pooling.modes in (None, ("lasttoken",))):
        reason = "its pooling reads every token" if pooling.causal else "an encoder has no KV cache"
    elif case.model.is_hybrid:
        reason = "a recurrent state cannot be cut back to a prefix"
    else:
        return asked is not False, []
    message = f"{reason}, so prefix caching is off"
    return False, [NO_PREFIX_CACHE(case.settings.field(key), message, case.settings.fix(key, False))] if asked else []
