"""Verification of real vLLM with a model that embeds and one that reranks, and our engine's replies beside its own."""

import os

import httpx
import pytest
from huggingface_hub import snapshot_download

from clearance.cli import main
from tests.runtime.server.live import MODEL, live_server
from tools.cluster.processes import Process, free_port, wait_for
from tools.vllm_cpu.install import PRIVATE, environment
from tools.vllm_cpu.starts import QUIET

pytestmark = [pytest.mark.e2e, pytest.mark.xdist_group("vllm"), pytest.mark.timeout(1800)]

TEXTS = ["Berlin has 3.5 million people.", "Paris is in France."]
QUESTION = "How many people live in Berlin?"
REQUESTS = {
    "sentence-transformers/all-MiniLM-L6-v2": {
        "/v1/embeddings": {"input": TEXTS},
        "/score": {"text_1": QUESTION, "text_2": TEXTS},
    },
    "cross-encoder/ms-marco-MiniLM-L6-v2": {
        "/v1/rerank": {"query": QUESTION, "documents": TEXTS},
        "/score": {"text_1": QUESTION, "text_2": TEXTS},
    },
}


def numbers(reply):
    items = reply.get("data") or reply["results"]
    values = [
        [item["index"], *item.get("embedding", [item.get("score", item.get("relevance_score"))])] for item in items
    ]
    # When it scores by cosine, vLLM counts the query again for each pair, and a padding token.
    tokens = 0 if "score" in items[0] else reply["usage"]["total_tokens"]
    return [tokens, *(value for row in values for value in row)]


def is_healthy(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.mark.parametrize("name", REQUESTS)
def test_vllm_passes_and_our_engine_gives_its_replies(name, tmp_path, capsys):
    folder, port = snapshot_download(name, allow_patterns=["*.json", "vocab.txt", "model.safetensors"]), free_port()
    flags = ["--enforce-eager", "--dtype=float32", f"--served-model-name={MODEL}", "--host=127.0.0.1", f"--port={port}"]
    variables = os.environ | PRIVATE | QUIET | {"HOME": str(tmp_path), "VLLM_CPU_KVCACHE_SPACE": "1"}
    variables.pop("TRITON_INTERPRET", None)
    url = f"http://127.0.0.1:{port}"
    vllm = Process([str(environment() / "bin/vllm"), "serve", folder, *flags], tmp_path / "log", variables)
    try:
        wait_for(lambda: vllm.check() or is_healthy(url), "vLLM", timeout=600)
        assert main(["verify", url, "--seed=0", "--budget=900"]) == 0
        assert "meaning       pass" in capsys.readouterr().out
        with live_server(folder, enforce_eager=True, max_num_batched_tokens=512) as ours:
            for path, body in REQUESTS[name].items():
                expected = httpx.post(url + path, json=body, timeout=600, trust_env=False).json()
                assert numbers(ours.http.post(path, json=body).json()) == pytest.approx(numbers(expected), abs=1e-3)
    finally:
        vllm.stop()
        print(vllm.tail(4000))
