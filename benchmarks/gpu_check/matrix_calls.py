"""The products that cuBLAS does not do for us: FP8, integer weights, experts and adapters."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.gpu_check.calls import Comparison, Make, ints, random
from benchmarks.gpu_check.workloads import Workload
from clearance.values import ceil_div
from clearance_kernels.op import Backend, use_backend
from clearance_kernels.ops.experts import grouped_linear, pack_experts
from clearance_kernels.ops.fp8 import Fp8Activations, without_fp8_products
from clearance_kernels.ops.integer import int_linear, pack_int
from clearance_kernels.ops.linear import Fp8Matrix, fp8_linear
from clearance_kernels.ops.lora import Lora, SlotRows, add_lora
from clearance_kernels.ops.quantise import quantise
from clearance_kernels.ops.routing import group_pairs

_BLOCK = 128
_ADAPTERS, _RANK = 4, 16


def _gate_up(work: Workload, rows: int) -> tuple[Tensor, Tensor]:
    return random(work, rows, work.large.hidden), random(work, 2 * work.large.intermediate, work.large.hidden)


def _fp8(work: Workload, rows: int) -> Comparison:
    """In blocks, as Qwen3's and DeepSeek's checkpoints are, and with FP8 activations where the GPU can take them."""
    x, weight = _gate_up(work, rows)
    (outputs, inputs), block, rounding = weight.shape, (_BLOCK, _BLOCK), Fp8Activations(group=_BLOCK)
    with use_backend("TRITON"):
        activations = None if without_fp8_products(x.device, inputs, block, rounding) else rounding
    scales = torch.rand(ceil_div(outputs, _BLOCK), ceil_div(inputs, _BLOCK), device=work.device)
    data = weight.to(torch.float8_e4m3fn).view(torch.uint8)
    matrix = Fp8Matrix(data, outputs, inputs, work.dtype, scales=scales, block=block, activations=activations)
    return Comparison(partial(fp8_linear, x, matrix), partial(functional.linear, x, weight), "unquantised")


def _integer(work: Workload, rows: int, bits: int) -> Comparison:
    x, weight = _gate_up(work, rows)
    codes = [quantise.reference(chunk, bits) for chunk in weight.split(1024)]

    def product(backend: Backend) -> partial[Tensor]:
        with use_backend(backend):  # each has its own layout
            return partial(int_linear, x, [pack_int(iter(codes), (1, len(weight), x.shape[1]), None, x.device)])

    return Comparison(product("TRITON"), partial(functional.linear, x, weight), "unquantised", product("TORCH"))


def _experts(work: Workload, rows: int) -> Comparison:
    """Torch gets each expert's rows gathered for it, and multiplies them one expert at a time."""
    others, hidden = work.others, work.large.hidden
    weights, x = random(work, others.experts, 2 * others.expert_width, hidden), random(work, rows, hidden)
    chosen = torch.rand(rows, others.experts).topk(others.experts_a_token).indices
    order, starts = group_pairs.reference(ints(work, chosen), others.experts)
    pairs = x[:, None].expand(-1, others.experts_a_token, -1)
    gathered = [(x[(chosen == expert).any(1).to(x.device)], weights[expert]) for expert in chosen.unique().tolist()]
    ours = partial(grouped_linear, pairs, pack_experts.reference(weights), order, starts, None)
    return Comparison(ours, lambda: [functional.linear(*each) for each in gathered])


def _adapters(work: Workload, rows: int) -> Comparison:
    x, width = random(work, rows, work.large.hidden), work.large.intermediate
    lora = Lora.empty(_ADAPTERS, _RANK, x.shape[1], (width, width), work.dtype, x.device)
    for slot in range(1, _ADAPTERS + 1):
        for part in (0, 1):
            lora.fill(slot, part, random(work, _RANK, x.shape[1]), random(work, width, _RANK), 0.01)
    slots, y = SlotRows.of(ints(work, torch.arange(rows) % _ADAPTERS + 1), _ADAPTERS), random(work, rows, 2 * width)
    return Comparison(lambda: add_lora(y.clone(), x, lora, *slots))


def calls(work: Workload) -> dict[str, Make]:
    kinds: dict[str, Callable[[Workload, int], Comparison]] = {
        "FP8 gate and up projections": _fp8,
        f"{work.others.experts} experts": _experts,
        **{f"{bits}-bit gate and up projections": partial(_integer, bits=bits) for bits in (4, 8, 6)},
        f"{_ADAPTERS} LoRA adapters": _adapters,
    }
    return {
        f"{name}, {rows} tokens": partial(make, work, rows)
        for name, make in kinds.items()
        for rows in work.product_rows
    }
