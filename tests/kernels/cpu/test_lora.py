import pytest
import torch

from clearance_kernels.ops.lora import add_lora, add_lora_embedding
from tests.kernels.ops.adapters import SLOTS, WIDTHS, filled, one_hot, rows_in


def inputs(in_features):
    return torch.randn(len(SLOTS), sum(WIDTHS)), torch.randn(len(SLOTS), in_features + 3)[:, 1:-2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("in_features", [3, 48, 77])
def test_each_row_gets_its_own_slots_update(variant, dtype, in_features):
    slots, (y, x) = filled(in_features, dtype), inputs(in_features)
    expected = slots.expected(y, x, SLOTS)
    for version in (add_lora.reference, add_lora):
        torch.testing.assert_close(version(y.clone(), x, slots.lora, *rows_in(SLOTS)), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_embedding_takes_the_column_of_each_id_that_this_rank_holds(variant, dtype):
    slots, y = filled(19, dtype, widths=(70,)), torch.randn(len(SLOTS), 70)
    ids = torch.arange(len(SLOTS), dtype=torch.int32)
    expected = slots.expected(y, one_hot(ids, 3, 19), SLOTS)
    for version in (add_lora_embedding.reference, add_lora_embedding):
        found = version(y.clone(), ids, 3, slots.lora, *rows_in(SLOTS))
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)


def test_a_row_has_the_same_bits_in_any_batch_and_on_any_threads(variant, set_threads):
    if variant == "aarch64":
        pytest.skip("qemu is slow, and work is shared as in the portable variant")
    lora, (y, x) = filled(77, torch.bfloat16).lora, inputs(77)
    alone = [add_lora(y[[row]], x[[row]], lora, *rows_in([slot])) for row, slot in enumerate(SLOTS)]
    for threads in (1, 2, 3, 7):
        set_threads(threads)
        assert torch.equal(add_lora(y.clone(), x, lora, *rows_in(SLOTS)), torch.cat(alone))


def test_the_base_models_rows_keep_their_bits_beside_a_broken_adapter(variant):
    lora, (y, x) = filled(48, torch.float32).lora, inputs(48)
    lora.down[0] = torch.nan
    y[1] = -0.0
    base = torch.tensor(SLOTS) == 0
    for version in (add_lora.reference, add_lora):
        found = version(y.clone(), x, lora, *rows_in(SLOTS))
        assert torch.equal(found[base].view(torch.int32), y[base].view(torch.int32))
        assert found.isnan().any(dim=1).tolist() == [slot == 1 for slot in SLOTS]
