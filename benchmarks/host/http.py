"""Tokens a second that `clearance serve` streams over HTTP, from a model so small that the host is all that counts."""

import json
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from benchmarks.host.baseline import ROOT, environment

# Streams, tokens in each, and the multiple of the earlier commit's rate that is aimed at.
SHAPES = ((1, 1024, 1), (256, 256, 2))
WORDS = 256
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": WORDS,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 2048,
    "torch_dtype": "float32",
}
TEMPLATE = "{% for message in messages %}{{ message.content }} {% endfor %}"
FLAGS = ("--load-format=dummy", "--max-num-seqs=256", "--num-gpu-blocks-override=8192", "--host=127.0.0.1")
SERVE = "import sys; from clearance_runtime.cli import main; sys.exit(main(sys.argv[1:]))"


def save_model(folder: Path) -> None:
    """Each token is a word, so each gives its stream an event with text."""
    tokenizer = Tokenizer(models.WordLevel({f"Ġword{index}": index for index in range(WORDS)}, "Ġword0"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    (folder / "config.json").write_text(json.dumps(CONFIG))


@contextmanager
def serving(root: Path, folder: Path) -> Iterator[int]:
    """Yields the port."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [sys.executable, "-P", "-c", SERVE, str(folder), *FLAGS, f"--port={port}"]
    variables = {"OMP_NUM_THREADS": "1"} | environment(root)  # as beside a GPU, where no team spins on the cores
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, env=variables, stderr=log) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise SystemExit(f"the server did not start:\n{log.read()}")
            yield port
        finally:
            process.terminate()


def _request(index: int, tokens: int) -> bytes:
    messages = [{"role": "user", "content": f"Ġword{index} " * 16}]
    body = json.dumps({"messages": messages, "max_tokens": tokens, "temperature": 0, "stream": True})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: bench\r\nConnection: close\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def tokens_a_second(port: int, streams: int, tokens: int) -> float:
    """The client shares the cores with the server, so it reads each event as it comes but looks at none until after."""
    replies: list[list[bytes]] = [[] for _ in range(streams)]
    began = time.perf_counter()
    with selectors.DefaultSelector() as selector:
        for index, pieces in enumerate(replies):
            connection = socket.create_connection(("127.0.0.1", port))
            connection.sendall(_request(index, tokens))
            selector.register(connection, selectors.EVENT_READ, (connection, pieces))
        while selector.get_map():
            for key, _ in selector.select():
                connection, pieces = key.data
                pieces.append(connection.recv(2**16))
                if not pieces[-1]:
                    selector.unregister(connection)
                    connection.close()
    seconds = time.perf_counter() - began
    for reply in map(b"".join, replies):
        if reply.count(b'"content":" word') != tokens:
            raise SystemExit(f"a stream lacks an event for each token: {reply[-500:]!r}")
    return streams * tokens / seconds


def report(baseline: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        save_model(folder := Path(scratch))
        with serving(baseline, folder) as old, serving(ROOT, folder) as new:
            print("| Tokens a second over HTTP | Before | Now | Ratio (range) | Target |\n|---|--:|--:|--:|--:|")
            for streams, tokens, target in SHAPES:
                lengths = [8, *[tokens] * rounds]  # the first only warms up
                runs = [[tokens_a_second(port, streams, length) for port in (old, new)] for length in lengths][1:]
                before, now = (statistics.median(column) for column in zip(*runs, strict=True))
                ratios = [second / first for first, second in runs]
                ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
                name = f"{streams} streams" if streams > 1 else "1 stream"
                print(f"| {name} | {before:,.0f} | {now:,.0f} | {ratio} | {target} |", flush=True)
