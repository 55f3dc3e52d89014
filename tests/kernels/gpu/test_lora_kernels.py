import torch

from clearance_kernels.op import use_backend
from clearance_kernels.ops.lora import add_lora, add_lora_embedding
from tests.kernels.gpu.harness import assert_backends_agree, on_every_target, on_fewer_targets
from tests.kernels.ops.adapters import SLOTS, WIDTHS, filled, rows_in


@on_every_target
def test_each_row_gets_its_own_slots_update(target):
    lora = filled(77, target.dtype, device=target.device).lora
    y, x = target.randn(len(SLOTS), sum(WIDTHS)), target.randn(len(SLOTS), 80)[:, 1:-2]
    assert_backends_agree(lambda: add_lora(y.clone(), x, lora, *rows_in(SLOTS, target.device)))


@on_fewer_targets
def test_a_wide_layer_of_another_type_is_summed_in_splits_that_ignore_the_batch(target):
    lora, slots = filled(1100, torch.bfloat16, (9,), target.device).lora, [3, 0, 3]
    y, x = target.randn(3, 9), target.randn(3, 1100)
    assert_backends_agree(lambda: add_lora(y.clone(), x, lora, *rows_in(slots, target.device)))
    with use_backend("TRITON"):
        together = add_lora(y.clone(), x, lora, *rows_in(slots, target.device))
        alone = add_lora(y[2:].clone(), x[2:], lora, *rows_in(slots[2:], target.device))
    assert torch.equal(together[2:], alone) and torch.equal(together[1], y[1])


@on_fewer_targets
def test_an_embedding_takes_the_column_of_each_id_that_this_rank_holds(target):
    lora, y = filled(19, target.dtype, (70,), target.device).lora, target.randn(len(SLOTS), 70)
    ids = torch.arange(len(SLOTS), dtype=torch.int32, device=target.device)
    assert_backends_agree(lambda: add_lora_embedding(y.clone(), ids, 3, lora, *rows_in(SLOTS, target.device)))
