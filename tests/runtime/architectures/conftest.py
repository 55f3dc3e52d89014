from functools import cache

import pytest

from tests.runtime.architectures.tiny import TINY


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From an architecture's name to its checkpoint's folder and transformers' model. Change neither."""

    @cache
    def saved(name):
        folder = tmp_path_factory.mktemp(name)
        return folder, TINY[name](folder)

    return saved
