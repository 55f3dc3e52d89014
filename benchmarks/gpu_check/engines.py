"""Timing whole engines on random weights. Ours and vLLM take the same calls.

`python -m benchmarks.gpu_check.engines FOLDER RESULT` times vLLM, which needs a process of its own.
"""

import gc
import json
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.gpu_check.workloads import FULL, Request, Workload

TEMPERATURE = 0.6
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

    def _seconds_for(self, requests: list[Request], temperature: float) -> float:
        prompts = [{"prompt_token_ids": request.prompt} for request in requests]
        sampling = [
            self._package.SamplingParams(max_tokens=request.max_tokens, temperature=temperature, ignore_eos=True)
            for request in requests
        ]
        began = time.perf_counter()
        results = self._llm.generate(prompts, sampling, use_tqdm=False)
        elapsed = time.perf_counter() - began
        if [len(result.outputs[0].token_ids) for result in results] != [request.max_tokens for request in requests]:
            raise RuntimeError("a reply ended early, so its time says nothing")
        return elapsed

    def decode_rate(self) -> float:
        """Greedy tokens a second at batch 1, from a prompt of one token."""
        request = Request([1], self._work.decode_tokens)
        return request.max_tokens / statistics.median(self._seconds_for([request], 0) for _ in range(_ROUNDS))

    def throughput(self) -> float:
        """Output tokens a second, with every request submitted at once."""
        self._seconds_for([Request([0] * self._work.lengths[1], 4)] * 2, TEMPERATURE)
        requests = self._work.make_requests()
        return sum(request.max_tokens for request in requests) / self._seconds_for(requests, TEMPERATURE)

    def release(self) -> None:
        del self._llm


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


@contextmanager
def our_engine(folder: Path, work: Workload, **keywords: Any) -> Iterator[TimedEngine]:
    import clearance_runtime

    engine = TimedEngine(clearance_runtime, folder, work, **keywords)
    try:
        yield engine
    finally:
        engine.release()
        release_memory()


@dataclass(frozen=True)
class PeerRate:
    name: str
    tokens_per_second: float


# Without cuDNN, which torch may prefer: it builds a plan for each new length, so every step would pay for one.
@sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
def transformers_rate(folder: Path, work: Workload, max_seconds: float) -> PeerRate:
    """`generate` on one padded batch, of as many requests as fit. Only the tokens that were asked for count."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    with torch.device(work.device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=work.dtype).eval()
    requests = work.make_requests()
    if work.device == "cuda":
        request_bytes = 2 * work.lengths[1] * work.small.cached_per_token * work.dtype.itemsize
        requests = requests[: torch.cuda.mem_get_info()[0] // 2 // request_bytes]

    width = max(len(request.prompt) for request in requests)
    padded = torch.tensor([[-1] * (width - len(each.prompt)) + each.prompt for each in requests], device=work.device)
    inputs = {"input_ids": padded.clamp(min=0), "attention_mask": (padded >= 0).long()}
    sampling = {"do_sample": True, "temperature": TEMPERATURE, "top_k": 0, "pad_token_id": 0}
    model.generate(**inputs, **sampling, max_new_tokens=2)
    began = time.perf_counter()
    longest = max(request.max_tokens for request in requests)
    steps = model.generate(**inputs, **sampling, max_new_tokens=longest, max_time=max_seconds).cpu().shape[1] - width
    rate = sum(min(request.max_tokens, steps) for request in requests) / (time.perf_counter() - began)
    return PeerRate(f"transformers ({len(requests)} requests, {steps} steps)", rate)


def _time_vllm(folder: Path, result: Path) -> None:
    import vllm

    engine = TimedEngine(vllm, folder, FULL)
    result.write_text(json.dumps({"name": f"vLLM {vllm.__version__}", "tokens_per_second": engine.throughput()}))


if __name__ == "__main__":
    _time_vllm(*map(Path, sys.argv[1:]))
