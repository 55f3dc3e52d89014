"""The slots that --enable-lora sets aside, whether or not an adapter fills them."""

from clearance.case import Case
from clearance.facts.model import LayerKind, ModelFacts
from clearance.inputs.adapters import DEFAULT_RANK
from clearance.memory.parameters import count_parameters
from clearance.plan import Lora, Plan
from clearance.values import DTYPE_BYTES


def adapter_bytes(case: Case, plan: Plan, element: float, tensor: int) -> int:
    """On one rank. For each slot, a matrix gets its rank times the sum of its two widths."""
    settings, model = case.settings, case.model
    if not (settings.get("enable_lora") and model and model.hidden_size):
        return 0
    if plan.lora:
        return _own_bytes(case, model, plan.lora, tensor)
    rank = _count(case, "max_lora_rank") or DEFAULT_RANK
    # The side of a matrix that faces the hidden state is whole on every rank, unless the adapters are fully sharded.
    outer = model.hidden_size / (tensor if settings.get("fully_sharded_loras") else 1)
    layers = rank * _dense_widths(model, outer, tensor)
    layers += (_count(case, "max_expert_lora_rank") or rank) * _expert_widths(case, model, outer, tensor)
    vocabularies = rank * 2 * ((model.vocab_size or 0) + model.hidden_size)
    slot = layers / case.ranks("pipeline_parallel_size") + vocabularies
    return int(slot * element * (_count(case, "max_loras") or 1))


def _own_bytes(case: Case, model: ModelFacts, lora: Lora, tensor: int) -> int:
    """Our engine has no slots for experts. On a CPU, the adapters that wait for a slot lie in the same memory."""
    hidden = model.hidden_size or 0
    widths = _dense_widths(model, hidden, tensor) + 2 * ((model.vocab_size or 0) / tensor + hidden)
    keeps_copies = case.hardware and case.hardware.is_cpu and lora.max_cpu_loras > lora.max_loras
    count = lora.max_loras + (lora.max_cpu_loras if keeps_copies else 0)
    return int(count * (lora.max_rank or DEFAULT_RANK) * widths * DTYPE_BYTES.get(lora.dtype or "", 2))


def _count(case: Case, key: str) -> int | None:
    value = case.settings.get(key)
    return value if type(value) is int and 0 < value < 2**31 else None


def _dense_widths(model: ModelFacts, outer: float, tensor: int) -> float:
    """Every mixer is counted as attention: a query, a key, a value and an output matrix."""
    head = model.head_size or 0
    heads = 2 * (model.num_heads or 0) / tensor + 2 * max((model.num_kv_heads or 0) / tensor, 1)
    mixer = 4 * outer + heads * (model.number("v_head_dim") or head)
    feed_forward = 0 if model.num_experts else 3 * (outer + (model.number("intermediate_size") or 0) / tensor)
    return sum(kind is not LayerKind.NONE for kind in model.layer_kinds) * (mixer + feed_forward)


def _expert_widths(case: Case, model: ModelFacts, outer: float, tensor: int) -> float:
    parameters, hidden, width = count_parameters(model), model.hidden_size, model.expert_size
    if not (parameters and hidden and width):
        return 0
    matrices = parameters.experts / (hidden * width)
    ranks = tensor * case.ranks("data_parallel_size")
    if case.settings.get("enable_expert_parallel"):
        return matrices / ranks * (hidden + width)
    return matrices * (outer + width / ranks)
