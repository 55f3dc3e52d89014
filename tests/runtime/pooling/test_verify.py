"""`clearance verify` on published models behind our server, whole and damaged."""

import json
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from clearance.cli import main
from tests.runtime.server.live import live_server
from tools.weights import changed_copy, permuted

EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"


def verify(model, capsys):
    with live_server(model, max_num_batched_tokens=512, compilation_config={"max_cudagraph_capture_size": 16}) as live:
        status = main(["verify", live.url, "--seed=0", "--budget=3600", "-o", "json"])
    return status, {check["name"]: check["passed"] for check in json.loads(capsys.readouterr().out)["checks"]}


@pytest.mark.parametrize("name", [EMBEDDER, RERANKER])
def test_a_published_model_passes_and_fails_with_shuffled_layers(name, tmp_path, capsys):
    status, passed = verify(name, capsys)
    assert status == 0
    assert passed["meaning"] and passed["batch-8"] and passed["long-context"]
    assert passed["prefix-cache"] is None

    files = ["*.json", "vocab.txt", "model.safetensors"]
    damaged = changed_copy(Path(snapshot_download(name, allow_patterns=files)), tmp_path / "damaged", permuted(6))
    assert verify(damaged, capsys) == (1, {"meaning": False})
