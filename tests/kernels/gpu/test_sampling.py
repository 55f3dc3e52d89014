import pytest
import torch

from clearance_kernels.op import use_backend
from clearance_runtime.sampling.draw import draw
from tests.kernels.ops import sampling
from tests.kernels.ops.released_draws import SIZES

# The interpreter computes with NumPy, which warns of infinities and of masked lanes.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    with use_backend("TRITON"):
        yield request.param


def test_a_seed_gives_the_tokens_that_it_always_gave(device):
    sampling.check_released(range(len(SIZES)) if device == "cuda" else range(0, 112, 8), 1, device)


@pytest.mark.exhaustive
def test_the_same_in_every_case():
    with use_backend("TRITON"):
        sampling.check_released(range(len(SIZES)), 2)


@pytest.mark.parametrize("name", sampling.EDGES)
def test_edges(device, name):
    sampling.check_edge(name, device)


def test_rows_of_a_batch_have_their_own_settings(device):
    arguments = sampling.mixed_batch(5, 4500, device)
    with use_backend("TORCH"):
        expected = draw(*arguments)
    assert torch.equal(draw(*arguments), expected)


def test_penalties_match_their_reference_to_the_bit(device):
    sampling.check_penalties(device)
