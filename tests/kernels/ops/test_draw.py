"""The TORCH backend's draws: NumPy's on a CPU, and the reference, which it takes on a GPU."""

import pytest

from clearance_kernels.ops.draw import draw_tokens
from tests.kernels.ops import sampling
from tests.kernels.ops.released_draws import SIZES


@pytest.fixture(autouse=True, params=["numpy", "reference"])
def version(request, monkeypatch):
    if request.param == "reference":
        monkeypatch.delitem(draw_tokens.versions, "TORCH")
    else:
        monkeypatch.setattr(draw_tokens, "reference", None)


def test_a_seed_gives_the_tokens_that_it_always_gave():
    sampling.check_released(range(len(SIZES)))


@pytest.mark.parametrize("name", sampling.EDGES)
def test_edges(name):
    sampling.check_edge(name)
