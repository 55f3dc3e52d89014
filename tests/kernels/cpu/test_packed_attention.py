import pytest
import torch

from clearance_kernels.ops.packed_attention import packed_attention


@pytest.mark.parametrize("head_dim", [6, 72])
def test_items_see_only_themselves_and_never_the_padding(variant, set_threads, head_dim):
    qkv = torch.randn(170, 3, 2, head_dim)
    qkv[150:] = torch.nan
    starts = torch.tensor([0, 4, 133, 134, 150, 150], dtype=torch.int32)
    set_threads(2)
    found = packed_attention(*qkv.unbind(1), starts, 0.3)
    torch.testing.assert_close(found, packed_attention.reference(*qkv.unbind(1), starts, 0.3), atol=2e-5, rtol=2e-5)
    set_threads(1)
    alone = packed_attention(*qkv[4:133].unbind(1), torch.tensor([0, 129], dtype=torch.int32), 0.3)
    assert torch.equal(alone, found[4:133])


def test_an_item_outside_the_rows_is_refused(variant):
    with pytest.raises(IndexError, match="outside its rows"):
        packed_attention(*torch.randn(3, 8, 1, 4), torch.tensor([0, 9], dtype=torch.int32), 1.0)
