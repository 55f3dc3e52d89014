"""Our engine under the operator, with a model that embeds and with adapters."""

from pathlib import Path

import httpx
import pytest
from huggingface_hub import snapshot_download

from tests.e2e.kubelet.services import MODEL, PATIENCE, Service

pytestmark = [pytest.mark.e2e, pytest.mark.xdist_group("kubelet"), pytest.mark.timeout(3 * PATIENCE)]

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="session")
def embedder(hub):
    """Fetched here, since a test runs inside the node's network, which has no route out."""
    folder = Path(snapshot_download(EMBEDDER, allow_patterns=["*.json", "vocab.txt", "model.safetensors"]))
    hub.publish(EMBEDDER, "main", files_in(folder))


def test_an_embedding_model_passes_the_gate_and_serves(embedder, node):
    spec = {"model": {"source": EMBEDDER}, "maxNumBatchedTokens": None, "rollout": {"verify": "Require"}}
    with Service(node, "embedder", **spec) as service:
        service.wait_ready()
        assert "meaning" in service.wait("Verified", status="True")["message"]
        assert service.get()["status"]["plan"]["pooling"]["task"] == "embed"
        reply = httpx.post(f"{service.url()}/v1/embeddings", json={"input": "a cat"}, timeout=120, trust_env=False)
        assert len(reply.json()["data"][0]["embedding"]) == 384


def test_adapters_from_the_hub_answer_under_their_own_names(node, hub, tmp_path):
    from transformers import AutoModelForCausalLM

    from tests.e2e.models import save_model
    from tests.runtime.adapters.peft_files import save_adapter

    model = AutoModelForCausalLM.from_pretrained(save_model(tmp_path / "model"))
    model.name_or_path = MODEL
    for seed, revision in enumerate(("main", "v2")):
        save_adapter(tmp_path / revision, model, seed)
        hub.publish("tests/adapter", revision, files_in(tmp_path / revision))
    adapters = [
        {"name": "one", "source": "tests/adapter"},
        {"name": "two", "source": "tests/adapter", "revision": "v2"},
    ]
    with Service(node, "adapted", adapters=adapters) as service:
        service.wait_ready()
        assert len({service.text(model=name) for name in (MODEL, "one", "two")}) == 3
