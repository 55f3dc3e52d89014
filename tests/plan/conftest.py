import json

import pytest

from clearance.cli import main
from tests.plan import shapes


@pytest.fixture(scope="session")
def models_dir(tmp_path_factory):
    return shapes.write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture
def clearance(capsys, monkeypatch, tmp_path):
    """Run the command in this process, with no hub. Returns its status, output and errors."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no-downloads"))
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*argv):
        status = main([str(word) for word in argv])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def check_text(clearance, tmp_path, models_dir):
    """The JSON results for a file that holds this text, or these documents."""

    def run(*documents, flags=()):
        path = tmp_path / "input.yaml"
        texts = [document if isinstance(document, str) else json.dumps(document) for document in documents]
        path.write_bytes("\n---\n".join(texts).encode())
        status, output, errors = clearance("check", path, "-o", "json", "--models", models_dir, *flags)
        assert status in (0, 1), errors
        return json.loads(output)

    return run
