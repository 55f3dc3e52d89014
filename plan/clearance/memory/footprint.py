"""What a plan puts on one rank, and what that rank has."""

from dataclasses import dataclass, replace
from typing import Protocol

from clearance.case import Case
from clearance.facts.hub import split_gguf_reference
from clearance.facts.model import ModelFacts
from clearance.memory.adapters import adapter_bytes
from clearance.memory.cache import CacheShape, cache_shape
from clearance.memory.parameters import vision_tower
from clearance.memory.towers import tile_merge
from clearance.memory.weights import UNREAD_METHOD, Bytes, Weigh, weights_bytes
from clearance.plan import Plan
from clearance.values import DTYPE_BYTES, GIB, MIB


@dataclass(frozen=True, kw_only=True)
class Footprint:
    weights: Bytes
    cache: CacheShape
    overhead: int
    device: int | None
    budget: int | None
    fixed_cache: int | None  # a cache size that the user set, or that the engine measured
    pooled: CacheShape | None = None  # `cache` with an engine's padding and its drafter's layers, where that is known

    @property
    def likely_shape(self) -> CacheShape:
        return self.pooled or self.cache

    @property
    def room(self) -> Bytes | None:
        """For the cache: `least` if the weights take their least and nothing else takes any."""
        if self.fixed_cache is not None:
            return Bytes(self.fixed_cache, self.fixed_cache)
        if self.budget is None:
            return None
        return Bytes(self.budget - self.weights.least, self.budget - self.weights.likely - self.overhead)


class Measure(Protocol):
    def __call__(self, case: Case, plan: Plan, *, tensor: int | None = None) -> Footprint | None: ...


def footprint(
    case: Case, plan: Plan, *, tensor: int | None = None, weigh: Weigh = weights_bytes, sampler: int = 0
) -> Footprint | None:
    """None when the model's shapes are not known. `tensor` tries another tensor-parallel size.

    `sampler` is an engine's own count of its sampler's bytes, which replaces a smaller general allowance.
    """
    model = case.model
    if model is None:
        return None
    tensor = tensor or case.ranks("tensor_parallel_size")
    weights, cache = _weights(case, model, plan, tensor, weigh), _cache(case, model, plan, tensor)
    if weights is None or cache is None:
        return None
    fixed_cache = _fixed_cache(case, plan)
    device = budget = case.hardware.memory_bytes if case.hardware else None
    if case.hardware and case.hardware.is_cpu:
        container = device or case.workload.memory_limit
        device = budget = container and container // sharing_ranks(case, tensor)
    has_share = case.traits.cpu_cache_variable is None or not (case.hardware and case.hardware.is_cpu)
    if device and has_share and case.settings.get("kv_cache_memory_bytes") is None:
        budget = int(device * min(plan.gpu_memory_utilization or 1, 1))
    overhead = _overhead(case, model, plan, tensor, sampler)
    return Footprint(
        weights=weights, cache=cache, overhead=overhead, device=device, budget=budget, fixed_cache=fixed_cache
    )


def sharing_ranks(case: Case, tensor: int) -> int:
    """The tensor-parallel ranks that are in one pod, and so on a CPU share its memory limit."""
    ranks = tensor * case.ranks("pipeline_parallel_size") * case.ranks("data_parallel_size")
    return max(min(tensor, ranks // case.ranks("nnodes")), 1)


def _weights(case: Case, model: ModelFacts, plan: Plan, tensor: int, weigh: Weigh) -> Bytes | None:
    settings = case.settings
    element = DTYPE_BYTES.get(plan.dtype or "", 2)
    ranks = tensor * case.ranks("pipeline_parallel_size")
    expert_ranks = ranks * case.ranks("data_parallel_size") * case.ranks("prefill_context_parallel_size")
    quantization = plan.quantization or _quantization(case)
    weights = weigh(model, element, ranks=ranks, expert_ranks=expert_ranks, quantization=quantization)
    if weights is None:
        return None
    own = plan.drafter.quantization if plan.drafter else None
    if case.draft and (draft := weigh(case.draft, element, ranks=ranks, expert_ranks=ranks, quantization=own)):
        weights += Bytes(0, draft.likely)  # it may share the target's embeddings
    weights += Bytes(0, adapter_bytes(case, plan, element, tensor))
    if settings.get("offload_group_size"):
        return Bytes(0, weights.likely // 2)
    offload = settings.get("cpu_offload_gb", 0)
    offloaded = int(offload * GIB) if isinstance(offload, int | float) and 0 < offload < 2**20 else 0
    return Bytes(max(weights.least - offloaded, 0), max(weights.likely - offloaded, 0))


def _quantization(case: Case) -> str | None:
    """What the command line says of the weights' format, beyond the config."""
    settings = case.settings
    if case.model and "gguf" in case.model.config:  # the file's own header
        return None
    if settings.get("load_format") in ("bitsandbytes", "gguf"):
        return str(settings.get("load_format"))
    name = case.reading.model or ""
    is_gguf = "gguf" in name.lower() or split_gguf_reference(name)  # its config is that of the unquantised model
    is_unread = is_gguf or settings.section("quantization_config")
    return UNREAD_METHOD if is_unread else settings.get("quantization")


def _cache(case: Case, model: ModelFacts, plan: Plan, tensor: int) -> CacheShape | None:
    if not plan.has_cache:
        return CacheShape()
    fp8_index = case.traits.may_choose_fp8_cache
    element = kv_element(case, model, plan)
    shape = cache_shape(model, element, tensor, fp8_index=fp8_index)
    if shape is None:
        return None
    if case.traits.has_one_block_table:
        draft = cache_shape(case.draft, element, tensor, fp8_index=fp8_index) if case.draft else None
        drafter = shape.one_layer if plan.drafter and plan.drafter.method == "mtp" else 0
        return CacheShape(full=shape.per_token + (draft.per_token if draft else drafter), state_bytes=shape.state_bytes)
    stages = case.ranks("pipeline_parallel_size")
    split = stages * case.ranks("decode_context_parallel_size") * case.ranks("prefill_context_parallel_size")
    return replace(
        shape,
        full=shape.full / split,
        sliding=shape.sliding / split,
        chunked=shape.chunked / split,
        state_bytes=shape.state_bytes // stages,
    )


def kv_element(case: Case, model: ModelFacts, plan: Plan) -> float:
    name = plan.kv_cache_dtype or "auto"
    if name in DTYPE_BYTES:
        return DTYPE_BYTES[name]
    if name != "auto":
        return 1 if "8" in name and "turbo" not in name else 0.375
    may_name_fp8 = model.quantization.get("kv_cache_scheme") or (model.has_quantization_file and not model.quantization)
    if case.traits.may_choose_fp8_cache and (may_name_fp8 or _may_get_fp8(case, model, plan)):
        return 1
    return DTYPE_BYTES.get(plan.dtype or "", 2)


def _may_get_fp8(case: Case, model: ModelFacts, plan: Plan) -> bool:
    """Sparse models get an 8-bit cache unasked in 0.11, by their config, or on GPUs after Hopper in some releases."""
    is_hopper = case.hardware is not None and case.hardware.capability == (9, 0) and plan.attention_backend is not None
    is_rewritten = (plan.version or "").startswith("0.11.") or bool(model.text.get("fp8_kv_cache"))
    return model.is_sparse and (is_rewritten or not is_hopper)


def _fixed_cache(case: Case, plan: Plan) -> int | None:
    if plan.memory.measured_cache_bytes is not None:
        return plan.memory.measured_cache_bytes
    stated = case.settings.get("kv_cache_memory_bytes")
    if isinstance(stated, int) and stated > 0:
        return stated
    if case.traits.cpu_cache_variable and case.hardware and case.hardware.is_cpu:
        gibibytes = (case.workload.env.get(case.traits.cpu_cache_variable) or "").strip()
        if gibibytes.isdecimal() and len(gibibytes) < 9:
            return int(gibibytes) * GIB or None
    return None


def _overhead(case: Case, model: ModelFacts, plan: Plan, tensor: int, sampler: int) -> int:
    """The runtime itself, one step's activations, the sampler's logits and tables, and encoder graphs."""
    on_cpu = case.hardware is not None and case.hardware.is_cpu
    element = 4 if on_cpu else DTYPE_BYTES.get(plan.dtype or "", 2)
    hidden = model.hidden_size or 0
    activations = max(plan.max_num_batched_tokens or 2048, 0) * (8 * hidden + 12 * hidden // tensor) * element
    logits = 0 if plan.pooling else max(plan.max_num_seqs or 256, 0) * (model.vocab_size or 0) * (4 if on_cpu else 12)
    encoder = 0
    if plan.encoder and plan.encoder.token_budgets:
        tower = vision_tower(model)
        patches = (tile_merge(model) or tower.number("spatial_merge_size") or 1) ** 2
        encoder = max(*plan.encoder.token_budgets, 0) * patches * (tower.hidden_size or 0) * 16 * element
    return (400 * MIB if on_cpu else GIB) + activations + max(logits, sampler) + encoder
