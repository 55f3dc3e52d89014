import pytest

from tests.kernels.gpu.interpreter import rewire_language_once
from tests.runtime.checkpoints import save_tiny

rewire_language_once()


@pytest.fixture(scope="session")
def qwen3(tmp_path_factory):
    """A checkpoint's folder, and transformers' model."""
    folder = tmp_path_factory.mktemp("qwen3")
    return folder, save_tiny(folder, "qwen3", head_dim=24, max_position_embeddings=96)
