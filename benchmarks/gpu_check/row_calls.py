"""The kernels that take each row by itself."""

from functools import partial

import numpy as np
from torch.nn import functional

from benchmarks.gpu_check.calls import Comparison, Make, random
from benchmarks.gpu_check.workloads import Workload
from clearance_kernels.ops.activation import gated_gelu, gated_silu
from clearance_kernels.ops.norm import add_rms_norm
from clearance_kernels.ops.routing import Routing, route
from clearance_runtime.sampling.draw import draw, settings_of
from clearance_runtime.sampling.params import SamplingParams

_SAMPLING = {
    "greedy": SamplingParams(temperature=0),
    "top-k and top-p": SamplingParams(temperature=0.6, top_k=20, top_p=0.95),
    "top-p": SamplingParams(temperature=0.6, top_p=0.9),
}


def _sampler(work: Workload, rows: int, params: SamplingParams) -> Comparison:
    logits = 3 * random(work, rows, work.large.vocab).float()
    settings, noise = np.array([settings_of(params)] * rows), np.random.default_rng(0).random(rows)
    return Comparison(partial(draw, logits, settings, noise))


def _norm(work: Workload) -> Comparison:
    (x, residual), weight = random(work, 2, work.kernel_tokens, work.large.hidden), random(work, work.large.hidden)
    ours = partial(add_rms_norm, x, residual, weight, 1e-6)
    return Comparison(ours, lambda: functional.rms_norm(x + residual, weight.shape, weight, 1e-6))


def calls(work: Workload) -> dict[str, Make]:
    tokens, others = work.kernel_tokens, work.others
    gate_up = partial(random, work, tokens, 2 * work.large.intermediate)
    routing = Routing(others.experts_a_token, softmax=True, normalise=True)
    return {
        **{
            f"sampler, {rows} rows, {name}": partial(_sampler, work, rows, params)
            for name, params in _SAMPLING.items()
            for rows in (1, work.requests)
        },
        f"residual + RMSNorm, {tokens} tokens": partial(_norm, work),
        f"gated SiLU, {tokens} tokens": lambda: Comparison(partial(gated_silu, gate_up())),
        f"gated GELU, {tokens} tokens": lambda: Comparison(partial(gated_gelu, gate_up())),
        f"routing, {tokens} tokens": lambda: Comparison(partial(route, random(work, tokens, others.experts), routing)),
    }
