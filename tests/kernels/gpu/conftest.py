import pytest
import torch

from tests.kernels.gpu.interpreter import rewire_language_once

rewire_language_once()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
