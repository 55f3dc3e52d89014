"""The bytes that a model's weights take on one rank of our engine."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial

from clearance.case import Case
from clearance.engines.native.eagle3 import is_eagle3
from clearance.engines.native.formats.fp8 import FP8
from clearance.engines.native.formats.on_load import GROUP
from clearance.engines.native.matrices import Matrix, matrices, mtp_matrices
from clearance.engines.native.quantization import held_format
from clearance.engines.native.sampler import gpu_sampler_bytes
from clearance.engines.native.weight_format import WeightFormat
from clearance.facts.model import ModelFacts
from clearance.memory.footprint import Footprint, footprint
from clearance.memory.towers import projector_parameters, vision_parameters
from clearance.memory.weights import Bytes, weights_bytes
from clearance.plan import Plan
from clearance.values import DTYPE_BYTES, ceil_div

MOST_COUNTED_LAYERS = 256  # each matrix is looked up in lists that the config may make as long as it likes


def measure(case: Case, plan: Plan, *, tensor: int | None = None) -> Footprint | None:
    on_cpu = case.hardware is not None and case.hardware.is_cpu
    weigh = partial(_held_bytes, on_cpu=on_cpu, widens_fp8=plan.attention_backend == "CPU")
    # On a CPU the tables never take the room of one request, so no finding depends on them.
    sampler = 0 if on_cpu or case.model is None else gpu_sampler_bytes(plan, case.model.vocab_size or 0)
    used = footprint(case, plan, tensor=tensor, weigh=weigh, sampler=sampler)
    if used is None or case.model is None:
        return used
    ranks = tensor or case.ranks("tensor_parallel_size")
    if _is_counted(case.model, held_format(case.model, plan.quantization)):
        beside = _tower_bytes(case.model, plan, ranks) + _mtp_bytes(case.model, plan, ranks, on_cpu)
    else:  # the general estimate has a rank's share of the tower's layers already
        shared = vision_parameters(case.model) * _element(plan) // ranks
        beside = max(_tower_bytes(case.model, plan, ranks) - shared, 0)
    return replace(used, weights=used.weights + Bytes(0, beside))


def _is_counted(model: ModelFacts, record: WeightFormat | None) -> bool:
    """Matrix by matrix, rather than by the general estimate."""
    if not (record and record.bits and model.hidden_size and model.layer_kinds):
        return False
    return record.on_load or len(model.layer_kinds) <= MOST_COUNTED_LAYERS


def _held_bytes(
    model: ModelFacts,
    element: int,
    *,
    ranks: int,
    expert_ranks: int,
    quantization: str | None = None,
    on_cpu: bool,
    widens_fp8: bool,
) -> Bytes | None:
    record = held_format(model, quantization)
    general = weights_bytes(model, element, ranks=ranks, expert_ranks=expert_ranks, quantization=quantization)
    if record is FP8 and widens_fp8 and general:
        return Bytes(general.least, general.likely * element)  # the C kernels have no FP8
    if record is None or not _is_counted(model, record):
        return general
    held = _model_bytes(model, record, ranks, element, on_cpu)
    if record.on_load and not is_eagle3(model):
        return Bytes(int(0.98 * held), held)
    # Only the tensors prove which of a checkpoint's matrices are quantised.
    return Bytes(min(general.least, int(0.98 * held)) if general else 0, held)


def _element(plan: Plan) -> int:
    return DTYPE_BYTES.get(plan.dtype or "", 2)


def _tower_bytes(model: ModelFacts, plan: Plan, ranks: int) -> int:
    """The vision tower is taken to be in floating point."""
    if plan.encoder is None:
        return 0
    whole = (vision_parameters(model) + projector_parameters(model)) * _element(plan)
    return whole if plan.encoder.tp_mode == "data" else whole // ranks


def _mtp_bytes(model: ModelFacts, plan: Plan, ranks: int, on_cpu: bool) -> int:
    if plan.drafter is None or plan.drafter.method != "mtp":
        return 0
    record = held_format(model, plan.drafter.quantization)
    return _bytes(model, mtp_matrices(model), record, ranks, _element(plan), on_cpu)


@lru_cache(maxsize=256)
def _model_bytes(model: ModelFacts, record: WeightFormat, ranks: int, element: int, on_cpu: bool) -> int:
    return _bytes(model, matrices(model), record, ranks, element, on_cpu)


def _bytes(
    model: ModelFacts, held: Iterable[Matrix], record: WeightFormat | None, ranks: int, element: int, on_cpu: bool
) -> int:
    total = 0.0
    for matrix in held:
        share = min(ranks, matrix.most_ranks or ranks)
        rows = ceil_div(matrix.rows, share if matrix.split == "rows" else 1)
        columns = ceil_div(matrix.columns, share if matrix.split == "columns" else 1)
        bits = _bits(model, matrix, record)
        if record is None or bits is None:
            total += matrix.count * rows * columns * (4 if on_cpu and matrix.kept_as == "activations" else element)
        else:
            columns += record.extra_columns(matrix.name)
            total += matrix.count * rows * ceil_div(columns, GROUP) * GROUP * bits / 8
    return int(total)


def _bits(model: ModelFacts, matrix: Matrix, record: WeightFormat | None) -> float | None:
    """None in floating point, to which a matrix is widened if it is fused with one that is."""
    if record is None or record.bits is None or matrix.kept_as:
        return None
    widths = {name: record.bits(model, name) for name in matrix.fused}
    return None if None in widths.values() else widths[matrix.name]
