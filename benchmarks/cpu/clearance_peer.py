"""Our engine through its public class: scheduler, sampling and detokenising included."""

import gc
import itertools
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from torch import Tensor

from benchmarks.cpu.contenders import SIXTEEN_BITS
from benchmarks.cpu.model import Model
from benchmarks.cpu.text import PREDICTIONS
from benchmarks.cpu.workloads import Tokens, Workload
from clearance.values import ceil_div
from clearance_kernels.cpu import library
from clearance_runtime import LLM, SamplingParams
from clearance_runtime.layers.rope import Rope
from clearance_runtime.loading.caches import Cache
from clearance_runtime.step import Step, TokenSpan

BLOCK_SIZE = 16


def format_settings(weight_format: str) -> dict[str, Any]:
    settings = {"attention_backend": "CPU", "block_size": BLOCK_SIZE}
    if weight_format == SIXTEEN_BITS:
        return settings
    return settings | {"quantization": weight_format, "kv_cache_dtype": "float16"}


def held_bytes(model: object) -> int:
    """Of every tensor that the layers keep, padding and scales included, but for caches and tables of angles."""
    storages, seen, waiting = {}, set(), [model]
    while waiting:
        each = waiting.pop()
        if id(each) in seen or isinstance(each, type | ModuleType | Cache | Rope):
            continue
        seen.add(id(each))
        if isinstance(each, Tensor):
            storages[each.untyped_storage().data_ptr()] = each.untyped_storage().nbytes()
        else:
            waiting += (each.__closure__ or ()) if isinstance(each, FunctionType) else gc.get_referents(each)
    return sum(storages.values())


class ClearancePeer:
    def __init__(self, model: Model, weight_format: str, threads: int, workloads: Iterable[Workload]) -> None:
        # As for llama.cpp, the cache is no larger than the work needs, so that all contenders fit in memory at once.
        shapes = [(1, PREDICTIONS), *((each.batch, each.longest) for each in workloads)]
        self._llm = LLM(
            model.folder,
            max_model_len=max(length for _, length in shapes),
            num_gpu_blocks_override=max(batch * (ceil_div(length, BLOCK_SIZE) + 1) for batch, length in shapes),
            **format_settings(weight_format),
        )
        worker = self._llm.engine.ranks.worker
        self.weight_bytes, self.cache_value_bytes = held_bytes(worker.model), worker.caches.dtype.itemsize
        self._runs = itertools.count()
        library.set_threads(threads)

    def logits(self, ids: list[int]) -> Tensor:
        """From the worker, since the public class would make Python objects of all of them."""
        self._llm.reset_prefix_cache()
        blocks = list(range(1, ceil_div(len(ids), BLOCK_SIZE) + 1))
        logits: Tensor = self._llm.engine.ranks.call("execute", Step.of([TokenSpan(ids, 0, blocks, len(ids))]))[0]
        return logits.clone()

    def prepare(self, workload: Workload, prompts: Tokens) -> Callable[[], Tokens]:
        def requests() -> list[dict[str, Any]]:
            """No two share blocks, and a prefill does not find itself in the prefix cache."""
            salt = workload.label if workload.context else next(self._runs)
            return [{"prompt_token_ids": ids, "cache_salt": f"{salt} {at}"} for at, ids in enumerate(prompts)]

        if workload.context:
            self._llm.generate(requests(), _greedy(1), use_tqdm=False)

        def run() -> Tokens:
            results = self._llm.generate(requests(), _greedy(workload.steps), use_tqdm=False)
            if any(result.num_cached_tokens != workload.context for result in results):
                raise RuntimeError(f"the prefix cache did not hold exactly the context of {workload.label}")
            return [list(result.outputs[0].token_ids) for result in results]

        return run

    def close(self) -> None:
        self._llm.close()


def _greedy(tokens: int) -> SamplingParams:
    return SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True)
