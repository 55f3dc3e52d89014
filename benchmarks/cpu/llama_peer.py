"""llama.cpp through its C API: float16 weights and cache, flash attention, and no sampler but an argmax."""

import logging
import math
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy as np

from benchmarks.cpu.gguf_file import write_gguf
from benchmarks.cpu.workloads import Tokens, Workload

BATCH_TOKENS = 4096
CONTEXT_STEP = 256  # llama.cpp gives each request a multiple of this


def build_features() -> str:
    return str(llama.llama_print_system_info().decode().strip())


class LlamaPeer:
    def __init__(self, folder: Path, threads: int) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        llama.llama_backend_init()
        if platform.machine() == "x86_64" and "AVX2 = 1" not in build_features():
            raise RuntimeError("this llama.cpp was built without vector instructions, so it is no fair peer")
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.gguf")
            write_gguf(folder, path)
            self._model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        if not self._model:
            raise RuntimeError(f"llama.cpp could not load {folder}")
        self._vocab_size = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self._model))
        self._batch = llama.llama_batch_init(BATCH_TOKENS, 0, 1)
        self._threads = threads

    def prepare(self, workload: Workload, prompts: Tokens) -> Callable[[], Tokens]:
        params = llama.llama_context_default_params()
        longest = workload.context + workload.prompt + workload.steps
        params.n_ctx = workload.batch * math.ceil(longest / CONTEXT_STEP) * CONTEXT_STEP
        params.n_batch, params.n_seq_max = BATCH_TOKENS, workload.batch
        params.n_threads = params.n_threads_batch = self._threads
        params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
        context = llama.llama_init_from_model(self._model, params)
        if workload.context:
            for request, ids in enumerate(prompts):
                self._step(context, {request: ids[: workload.context]}, 0)

        def run() -> Tokens:
            llama.llama_memory_seq_rm(llama.llama_get_memory(context), -1, workload.context, -1)
            inputs, position, steps = [ids[workload.context :] for ids in prompts], workload.context, []
            for _ in range(workload.steps):
                steps.append(self._step(context, dict(enumerate(inputs)), position))
                position += len(inputs[0])
                inputs = [[token] for token in steps[-1]]
            return [list(tokens) for tokens in zip(*steps, strict=True)]

        return run

    def _step(self, context: Any, inputs: dict[int, list[int]], position: int) -> list[int]:
        """Each request's next token."""
        batch, row = self._batch, 0
        for request, ids in inputs.items():
            for offset, token in enumerate(ids):
                batch.token[row], batch.pos[row], batch.logits[row] = token, position + offset, offset == len(ids) - 1
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, request
                row += 1
        batch.n_tokens = row
        if status := llama.llama_decode(context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        logits = np.ctypeslib.as_array(llama.llama_get_logits(context), (len(inputs), self._vocab_size))
        return [int(token) for token in logits.argmax(axis=1)]
