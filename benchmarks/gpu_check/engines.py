"""Timing whole engines on random weights. Ours and vLLM take the same calls."""

import copy
import statistics
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from torch.profiler import profile

from benchmarks.gpu_check.workloads import SAMPLING, Request, Workload

_ROUNDS = 3


class TimedEngine:
    def __init__(self, package: ModuleType, folder: Path, work: Workload, **keywords: Any) -> None:
        self._package, self._work = package, work
        began = time.perf_counter()
        self._llm = package.LLM(
            str(folder),
            load_format="dummy",
            skip_tokenizer_init=True,
            max_model_len=work.max_model_len,
            max_num_seqs=keywords.pop("max_num_seqs", work.requests),
            **keywords,
        )
        self.seconds_to_ready = time.perf_counter() - began

    def _seconds_for(self, requests: list[Request], greedy: bool = False) -> float:
        defaults = self._package.SamplingParams(temperature=0) if greedy else self._llm.get_default_sampling_params()
        if not greedy and {name: getattr(defaults, name) for name in SAMPLING} != SAMPLING:
            raise RuntimeError("the engine did not take the model's sampling defaults")
        prompts = [{"prompt_token_ids": request.prompt} for request in requests]
        sampling = [copy.copy(defaults) for _ in requests]
        for params, request in zip(sampling, requests, strict=True):
            params.max_tokens, params.ignore_eos = request.max_tokens, True
        began = time.perf_counter()
        results = self._llm.generate(prompts, sampling, use_tqdm=False)
        elapsed = time.perf_counter() - began
        if [len(result.outputs[0].token_ids) for result in results] != [request.max_tokens for request in requests]:
            raise RuntimeError("a reply ended early, so its time says nothing")
        return elapsed

    def decode_rate(self) -> float:
        """Greedy tokens a second at batch 1, from a prompt of one token."""
        request = Request([1], self._work.decode_tokens)
        return request.max_tokens / statistics.median(self._seconds_for([request], True) for _ in range(_ROUNDS))

    def throughput(self) -> float:
        """Output tokens a second, with every request submitted at once."""
        self._seconds_for([Request([0] * self._work.lengths[1], 4)] * 2)
        requests = self._work.make_requests()
        return sum(request.max_tokens for request in requests) / self._seconds_for(requests)

    def print_profile(self, requests: int) -> None:
        """Where a few decode steps spend their time, for whoever must explain a figure without the GPU."""
        with profile() as steps:
            self._seconds_for([Request([1], self._work.decode_tokens // 4)] * requests, greedy=requests == 1)
        order = "self_device_time_total" if self._work.device == "cuda" else "self_cpu_time_total"
        print(steps.key_averages().table(sort_by=order, row_limit=25, max_name_column_width=60))


def our_engine(folder: Path, work: Workload, **keywords: Any) -> TimedEngine:
    import clearance_runtime

    return TimedEngine(clearance_runtime, folder, work, **keywords)
