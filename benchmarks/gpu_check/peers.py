"""Other engines on the work that `throughput` gives ours."""

import importlib.util
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.gpu_check.cases import Cases
from benchmarks.gpu_check.engines import TimedEngine
from benchmarks.gpu_check.report import Row
from benchmarks.gpu_check.throughput import beside
from benchmarks.gpu_check.workloads import SAMPLING, Workload

TRANSFORMERS_SECONDS = 25


# Without cuDNN, which torch may prefer: it builds a plan for each new length, so every step would pay for one.
@sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
def _transformers(work: Workload, folder: Path) -> list[Row]:
    """`generate` on one padded batch, of as many requests as fit. Only the tokens that were asked for count."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(work.small.save_config(folder))
    with torch.device(work.device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=work.dtype).eval()
    requests = work.make_requests()
    if work.device == "cuda":
        request_bytes = 2 * work.lengths[1] * work.small.cached_per_token * work.dtype.itemsize
        requests = requests[: torch.cuda.mem_get_info()[0] // 2 // request_bytes]

    width = max(len(request.prompt) for request in requests)
    padded = torch.tensor([[-1] * (width - len(each.prompt)) + each.prompt for each in requests], device=work.device)
    inputs = {"input_ids": padded.clamp(min=0), "attention_mask": (padded >= 0).long()}
    generate = partial(model.generate, **inputs, **SAMPLING, do_sample=True, pad_token_id=0)
    generate(max_new_tokens=2)
    began = time.perf_counter()
    longest = max(request.max_tokens for request in requests)
    steps = generate(max_new_tokens=longest, max_time=TRANSFORMERS_SECONDS).cpu().shape[1] - width
    rate = sum(min(request.max_tokens, steps) for request in requests) / (time.perf_counter() - began)
    return [beside(work, folder, f"transformers ({len(requests)} requests, {steps} steps)", rate)]


def _vllm(work: Workload, folder: Path) -> Iterator[Row]:
    if work.device != "cuda" or not importlib.util.find_spec("vllm"):
        yield Row("vLLM", "not run, as it needs a GPU and to be installed")
        return
    import vllm

    rate = TimedEngine(vllm, work.small.save_config(folder), work).throughput()
    yield beside(work, folder, f"vLLM {vllm.__version__}", rate)


def cases(work: Workload, folder: Path) -> Cases:
    return {"transformers": partial(_transformers, work, folder), "vLLM": partial(_vllm, work, folder)}
