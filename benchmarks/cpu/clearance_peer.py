"""Our engine through its public class, with default settings: scheduler, sampling and detokenising included."""

import itertools
from collections.abc import Callable
from pathlib import Path

from benchmarks.cpu.workloads import Tokens, Workload
from clearance_kernels.cpu import library
from clearance_runtime import LLM, SamplingParams


class ClearancePeer:
    def __init__(self, folder: Path, threads: int) -> None:
        self._llm = LLM(folder, attention_backend="CPU")
        self._salts = map(str, itertools.count())
        library.set_threads(threads)

    def prepare(self, workload: Workload, prompts: Tokens) -> Callable[[], Tokens]:
        if workload.context:
            self._llm.generate([{"prompt_token_ids": ids} for ids in prompts], _greedy(1), use_tqdm=False)

        def run() -> Tokens:
            salt = "" if workload.context else next(self._salts)  # a prefill must not find itself in the prefix cache
            requests = [{"prompt_token_ids": ids, "cache_salt": salt} for ids in prompts]
            results = self._llm.generate(requests, _greedy(workload.steps), use_tqdm=False)
            if any(result.num_cached_tokens != workload.context for result in results):
                raise RuntimeError(f"the prefix cache did not hold exactly the context of {workload.label}")
            return [list(result.outputs[0].token_ids) for result in results]

        return run


def _greedy(tokens: int) -> SamplingParams:
    return SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True)
