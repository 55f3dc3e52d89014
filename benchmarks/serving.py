"""What serving costs: HTTP beside the in-process rate, start-up beside a transformers script, and peak memory.

python -m benchmarks.serving [--model MODEL] [--rounds N] [--tokens N]
"""

import argparse
import asyncio
import json
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from clearance_runtime import LLM, SamplingParams
from clearance_runtime.loading.download import fetch_model

CLIENTS = 16
BLOCK_SIZE = 16
FIRST_REPLY_TOKENS = 16
MEMORY_ALLOWANCE = 600e6
QUESTION = "Tell me about the sea."

TRANSFORMERS_SCRIPT = f"""
import sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
inputs = tokenizer.apply_chat_template(
    [{{"role": "user", "content": {QUESTION!r}}}], add_generation_prompt=True, return_tensors="pt", return_dict=True
)
length = {FIRST_REPLY_TOKENS}
output = model.generate(**inputs, do_sample=False, min_new_tokens=length, max_new_tokens=length)
print(repr(tokenizer.decode(output[0])), flush=True)
"""


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    http: httpx.Client

    def peak_bytes(self) -> int:
        """Of the engine's process and the HTTP server's."""
        pids = [self.pid, *Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
        return sum(1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses)


@contextmanager
def serving(folder: str, *flags: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [str(Path(sys.executable).with_name("clearance")), "serve", folder, "--host", "127.0.0.1"]
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as http,
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, "--port", str(port), *flags], stderr=log) as process,
    ):
        try:
            while not _accepts(port):
                if process.poll() is not None:
                    log.seek(0)
                    raise SystemExit(f"the server did not start:\n{log.read()}")
                time.sleep(0.02)
            yield Server(process.pid, port, http)
        finally:
            process.terminate()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def our_first_reply(folder: str) -> float:
    began = time.perf_counter()
    with serving(folder) as server:
        body = {"messages": [{"role": "user", "content": QUESTION}], "temperature": 0}
        length = {"min_tokens": FIRST_REPLY_TOKENS, "max_tokens": FIRST_REPLY_TOKENS}
        server.http.post("/v1/chat/completions", json=body | length).raise_for_status()
        return time.perf_counter() - began


def their_first_reply(folder: str) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-c", TRANSFORMERS_SCRIPT, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        if process.stdout is None or not process.stdout.readline():
            raise SystemExit("the transformers script failed")
        return time.perf_counter() - began


async def stream(port: int, prompt: list[int], tokens: int) -> None:
    """A bare client, since it shares the cores with the server. It reads each event as it comes, and parses none."""
    body = json.dumps({"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "stream": True})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /v1/completions HTTP/1.1\r\nHost: bench\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write((head + body).encode())
    response = await reader.read()
    writer.close()
    if b'"finish_reason":"length"' not in response:
        raise SystemExit(f"a stream did not finish: {response[-500:]!r}")


def http_rate(server: Server, prompts: list[list[int]], tokens: int) -> float:
    async def crowd() -> None:
        await asyncio.gather(*(stream(server.port, prompt, tokens) for prompt in prompts))

    began = time.perf_counter()
    asyncio.run(crowd())
    return len(prompts) * tokens / (time.perf_counter() - began)


def in_process_rate(llm: LLM, prompts: list[list[int]], tokens: int) -> float:
    began = time.perf_counter()
    llm.generate(prompts, SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True), use_tqdm=False)
    return len(prompts) * tokens / (time.perf_counter() - began)


def print_row(name: str, pairs: list[tuple[float, float]], peer: str, target: str) -> None:
    ours, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
    ratios = [first / second for first, second in pairs]
    spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| {name} | {ours:.1f} | {theirs:.1f} ({peer}) | {spread} | {target} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=128, help="generated for each client")
    parser.add_argument("--prompt-tokens", type=int, default=32)
    args = parser.parse_args()
    folder = str(fetch_model(args.model))

    print("| Measure | Ours | Beside | Ratio: median (range) | Target |\n|---|--:|--:|--:|---|")
    starts = [(our_first_reply(folder), their_first_reply(folder)) for _ in range(args.rounds)]
    print_row("first reply after start, s", starts, "transformers, float32", "at most 1")

    # A cache that the load fills. Untouched pages cost nothing, so a larger one would hide other memory.
    length = args.prompt_tokens + args.tokens
    blocks = CLIENTS * (length // BLOCK_SIZE + 1)
    settings = {"max_model_len": length, "num_gpu_blocks_override": blocks, "block_size": BLOCK_SIZE}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    rng = random.Random(0)
    with LLM(folder, **settings) as llm, serving(folder, *flags) as server:
        rates = []
        for tokens in [4, *[args.tokens] * args.rounds]:  # the first round only warms up
            prompts = [rng.choices(range(llm.engine.vocab_size), k=args.prompt_tokens) for _ in range(CLIENTS)]
            rates.append((http_rate(server, prompts, tokens), in_process_rate(llm, prompts, tokens)))
        print_row(f"{CLIENTS} streaming clients, tokens/s", rates[1:], "in process", "at least 0.85")
        memory = server.http.get("/plan").json()["memory"]
        allowed = memory["weightsBytes"] + memory["kvTokens"] * memory["kvBytesPerToken"] + MEMORY_ALLOWANCE
        print_row("peak memory, MB", [(server.peak_bytes() / 1e6, allowed / 1e6)], "weights + KV + 600", "at most 1")


if __name__ == "__main__":
    main()
