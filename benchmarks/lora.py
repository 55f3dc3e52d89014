"""A batch of 16 with four LoRA adapters, beside the same batch on an engine without LoRA."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import save_file

from clearance.engines.native.adaptable import EMBEDDING, HEAD, adaptable
from clearance.facts.model import ModelFacts
from clearance_runtime import LLM, LoRARequest, SamplingParams

BATCH, ADAPTERS = 16, 4
CONTEXT = 129  # so that all but its last token come from the prefix cache
PREFILLED = 32  # tokens of each prompt


def save_adapter(folder: Path, model: ModelFacts, rank: int) -> str:
    """Random matrices on every linear layer but the head, as PEFT's `all-linear` has them."""
    tensors, targets = {}, set()
    for name, matrix in adaptable(model).items():
        if name not in (EMBEDDING, HEAD):
            targets.add(name.rpartition(".")[2])
            tensors[f"base_model.model.model.{name}.lora_A.weight"] = 0.02 * torch.randn(rank, matrix.columns)
            tensors[f"base_model.model.model.{name}.lora_B.weight"] = 0.02 * torch.randn(matrix.rows, rank)
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": sorted(targets)}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return str(folder)


def rate(llm: LLM, requests: list[LoRARequest] | None, steps: int) -> float:
    """Tokens a second: of decoding for so many steps, or with none, of reading prompts."""
    length = CONTEXT if steps else PREFILLED
    prompts = [{"prompt_token_ids": list(range(100 * row, 100 * row + length))} for row in range(1, BATCH + 1)]
    params = SamplingParams(temperature=0, max_tokens=steps or 1, ignore_eos=True, detokenize=False)
    if not steps:
        llm.reset_prefix_cache()
    began = time.perf_counter()
    llm.generate(prompts, params, lora_request=requests, use_tqdm=False)
    return BATCH * (steps or length) / (time.perf_counter() - began)


def compare(plain: LLM, adapted: LLM, requests: list[LoRARequest], steps: int, rounds: int) -> str:
    contenders = (plain, None), (adapted, requests), (adapted, None)
    rates = [[rate(llm, own, steps) for llm, own in contenders] for _ in range(rounds + 1)][1:]
    cells = [f"{statistics.median(each[0] for each in rates):.0f}"]
    for column in (1, 2):
        ratios = [each[column] / each[0] for each in rates]
        cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", nargs="+", default=["16-bit", "int4"], choices=["16-bit", "int8", "int4"])
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)

    print("| Weights | Work | Without LoRA, tokens/s | Four adapters, ratio (range) | Slots unused, ratio (range) |")
    print("|---|---|--:|--:|--:|")
    for weights in options.weights:
        common = {"quantization": None if weights == "16-bit" else weights, "max_model_len": 512, "max_num_seqs": BATCH}
        slots = {"enable_lora": True, "max_loras": ADAPTERS, "max_lora_rank": options.rank}
        with (
            LLM(options.model, **common) as plain,
            LLM(options.model, **common, **slots) as adapted,
            tempfile.TemporaryDirectory() as folder,
        ):
            model = ModelFacts(plain.engine.survey.target.config)
            adapters = [
                LoRARequest(f"adapter-{number}", number, save_adapter(Path(folder, str(number)), model, options.rank))
                for number in range(1, ADAPTERS + 1)
            ]
            requests = adapters * (BATCH // ADAPTERS)
            for work, steps in (("decode", options.steps), ("prefill", 0)):
                print(
                    f"| {weights} | {work} | {compare(plain, adapted, requests, steps, options.rounds)} |", flush=True
                )


if __name__ == "__main__":
    main()
