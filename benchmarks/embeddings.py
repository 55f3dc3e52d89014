"""Texts of mixed length a second, beside sentence-transformers and ONNX Runtime, all in float32 on the same threads.

Each contender goes from strings to normalised vectors. The peers pad, so they get texts sorted by length, and the best
of several batch sizes.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
import tokenizers
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer

from clearance_runtime import LLM

Embed = Callable[[list[str]], np.ndarray]

BATCH_SIZES = (1, 2, 4, 8, 16, 32)


def mixed_texts(count: int) -> list[str]:
    """Stretches of Python's reference manual, from queries to passages: 3 to 160 words, as many short as long."""
    words = [word for word in " ".join(topics[name] for name in sorted(topics)).split() if word.isalpha()]
    rng = random.Random(0)
    starts = (rng.randrange(len(words) - 160) for _ in range(count))
    return [" ".join(words[start : start + round(3 * (160 / 3) ** rng.random())]) for start in starts]


def clearance(llm: LLM, texts: list[str]) -> np.ndarray:
    results = llm.embed(texts, truncate_prompt_tokens=-1, use_tqdm=False)
    return np.array([result.outputs.embedding for result in results], np.float32)


class Onnx:
    def __init__(self, file: str, tokenizer: tokenizers.Tokenizer, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or it slows whoever runs next
        self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self.tokenizer = tokenizer

    def __call__(self, texts: list[str], batch_size: int) -> np.ndarray:
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(ids) for ids in tokens])
        vectors = []
        for start in range(0, len(texts), batch_size):
            batch = [tokens[index] for index in order[start : start + batch_size]]
            ids, mask = np.zeros((2, len(batch), len(batch[-1])), np.int64)
            for row, own in enumerate(batch):
                ids[row, : len(own)], mask[row, : len(own)] = own, 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            vectors.append((mask[:, None].astype(np.float32) @ self.session.run(None, inputs)[0])[:, 0])
        sums = np.concatenate(vectors)[np.argsort(order)]
        units: np.ndarray = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return units


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="one with mean pooling")
    parser.add_argument("--onnx", default="Xenova/all-MiniLM-L6-v2", help="a repository with its onnx/model.onnx")
    parser.add_argument("--texts", type=int, default=192)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter

    def seconds(embed: Embed, calls: list[list[str]]) -> float:
        began = clock()
        for texts in calls:
            embed(texts)
        return clock() - began

    llm, int8 = LLM(options.model), LLM(options.model, quantization="int8")
    threads = torch.get_num_threads()  # as our engine has set them
    model = SentenceTransformer(options.model, device="cpu")
    tokenizer = tokenizers.Tokenizer.from_str(llm.get_tokenizer().to_json())
    tokenizer.enable_truncation(llm.engine.plan.max_model_len)
    peers: dict[str, Callable[..., np.ndarray]] = {
        "sentence-transformers": partial(model.encode, normalize_embeddings=True),  # it sorts them itself
        "ONNX Runtime": Onnx(hf_hub_download(options.onnx, "onnx/model.onnx"), tokenizer, threads),
    }
    texts = mixed_texts(options.texts)
    found = clearance(llm, texts)
    for name, peer in peers.items():
        if (error := np.abs(peer(texts, batch_size=8) - found).max()) > 1e-4:
            raise SystemExit(f"our vectors differ from those of {name} by {error:.2g}")
    cosine = (clearance(int8, texts) * found).sum(1).min()
    lengths = [len(encoding.ids) for encoding in tokenizer.encode_batch_fast(texts)]
    print(f"{len(texts)} texts of {min(lengths)} to {max(lengths)} tokens, {statistics.mean(lengths):.0f} on average.")
    print(f"{threads} threads. With int8 the lowest cosine to float32 is {cosine:.4f}.\n")

    print(f"| Texts in a call | Clearance, texts/s | {' | '.join(f'Times {name}' for name in peers)} | int8, texts/s |")
    print("|--:|--:|--:|--:|--:|")
    for size, used in ((len(texts), texts), (32, texts[:96]), (1, texts[:64])):
        calls = [used[start : start + size] for start in range(0, len(used), size)]
        tuned = []
        for peer in peers.values():
            choices = [partial(peer, batch_size=batch) for batch in BATCH_SIZES if batch <= size]
            tuned.append(min(choices, key=partial(seconds, calls=calls)))
        contenders = [partial(clearance, llm), partial(clearance, int8), *tuned]
        own, quantised, *others = zip(
            *([seconds(embed, calls) for embed in contenders] for _ in range(options.rounds)), strict=True
        )
        cells = [str(size), f"{len(used) / statistics.median(own):.0f}"]
        for embed, times in zip(tuned, others, strict=True):
            ratios = [slow / fast for slow, fast in zip(times, own, strict=True)]
            batch = f", batches of {embed.keywords['batch_size']}" * (size > 1)
            cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}{batch})")
        print(f"| {' | '.join(cells)} | {len(used) / statistics.median(quantised):.0f} |")


if __name__ == "__main__":
    main()
