"""The reference, which draws under the TORCH backend."""

import pytest

from tests.kernels.ops import sampling
from tests.kernels.ops.released_draws import SIZES


def test_a_seed_gives_the_tokens_that_it_always_gave():
    sampling.check_released(range(len(SIZES)))


@pytest.mark.parametrize("name", sampling.EDGES)
def test_edges(name):
    sampling.check_edge(name)
