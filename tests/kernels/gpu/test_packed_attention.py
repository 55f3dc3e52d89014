import pytest
import torch

from clearance_kernels.ops.packed_attention import packed_attention
from tests.kernels.gpu.harness import assert_matches_reference, on_every_target


@on_every_target
@pytest.mark.parametrize(("starts", "rows"), [([0, 4, 132, 133, 150, 150], 170), ([0, 32], 32), ([0, 0], 4)])
def test_items_see_only_themselves(target, starts, rows):
    q, k, v = target.randn(rows, 3, 2, 24).unbind(1)
    assert_matches_reference(packed_attention, q, k, v, torch.tensor(starts, dtype=torch.int32).to(target.device), 0.3)
