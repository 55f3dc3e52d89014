"""Times decode steps with the model taken out. It runs as a script, on today's engine or an earlier one."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from clearance_runtime import LLM, SamplingParams

STEPS = 128  # eight blocks' worth, so that the steps which take and hash a block count in full
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 256,  # sampling has a row of its own in the table
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 8192,
    "torch_dtype": "float32",
}


def stubbed(folder: Path) -> LLM:
    (folder / "config.json").write_text(json.dumps(CONFIG))
    graphs = {"cudagraph_mode": "FULL", "cudagraph_capture_sizes": [1, 64, 256, 4096]}
    sizes = {"max_num_seqs": 256, "max_num_batched_tokens": 4096, "num_gpu_blocks_override": 70_000}
    llm = LLM(folder, load_format="dummy", skip_tokenizer_init=True, compilation_config=graphs, **sizes)
    worker: Any = llm.engine.ranks.worker
    hidden, logits = torch.zeros(4096, 32), torch.randn(256, 256)
    worker.runner.replay = lambda key, shape: (hidden,)
    worker.model.logits = lambda rows: logits[: len(rows)]
    return llm


def seconds_a_step(llm: LLM, requests: int, context: int) -> float:
    """The mean of the first steps in which all the requests decode."""
    engine: Any = llm.engine
    step, seconds = engine.step, []

    def timed() -> Any:
        began = time.perf_counter()
        changed = step()
        if len(changed) == requests == engine.stats.last_step_tokens:
            seconds.append(time.perf_counter() - began)
        return changed

    engine.step = timed
    llm.reset_prefix_cache()
    prompts = [{"prompt_token_ids": [index] * (context + index % 16)} for index in range(requests)]
    while_others_prefill = requests * (context + 16) // (4096 - requests)
    params = SamplingParams(temperature=0, ignore_eos=True, max_tokens=while_others_prefill + STEPS + 3)
    llm.generate(prompts, params, use_tqdm=False)
    engine.step = step
    assert len(seconds) >= STEPS
    return statistics.mean(seconds[:STEPS])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        opened = stubbed(Path(scratch))
        seconds_a_step(opened, 1, 16)
        print(json.dumps([seconds_a_step(opened, *shape) for shape in json.loads(sys.argv[1])]))
