import warnings

import pytest

from tests.runtime.checkpoints import save_tiny
from tests.runtime.server.live import live_server
from tests.runtime.text.vocabularies import save_byte_tokenizer


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """A folder with a random Llama that writes bytes, and transformers' model of it."""
    folder = save_byte_tokenizer(tmp_path_factory.mktemp("random-model"))
    return folder, save_tiny(folder, vocab_size=264, max_position_embeddings=1024)


@pytest.fixture(scope="session")
def folder(random_model):
    return random_model[0]


@pytest.fixture(scope="session")
def live(folder):
    with live_server(folder, enable_prompt_tokens_details=True) as server:
        yield server


@pytest.fixture(autouse=True)
def completions_are_still_served():
    """The openai client marks /v1/completions as deprecated."""
    warnings.filterwarnings("ignore", "deprecated$", DeprecationWarning)
