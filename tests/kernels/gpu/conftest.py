import pytest
import torch

from tests.kernels.gpu.interpreter import rewire_language_once

rewire_language_once()
# The references would otherwise wait for cuDNN to build a plan for each request's length.
torch.backends.cuda.enable_cudnn_sdp(False)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
