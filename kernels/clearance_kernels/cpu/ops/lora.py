"""Low-rank updates, added in place."""

from torch import Tensor

from clearance_kernels.cpu.launch import Argument, Raw, dtype_code, expect_shape, launch, new, strided
from clearance_kernels.ops.lora import Lora, add_lora, add_lora_embedding


def _update_arguments(y: Tensor, lora: Lora, order: Tensor, starts: Tensor) -> tuple[Argument, ...]:
    """A C `Update`."""
    (count,), (slots, parts, rank, depth) = order.shape, lora.down.shape
    expect_shape("y", y, count, sum(lora.widths))
    expect_shape("starts", starts, slots + 2)
    tables = Raw(lora.down), Raw(lora.up), lora.ranks, lora.scales, lora.blocks
    sizes = slots, parts, rank, lora.in_features, depth, len(lora.blocks), dtype_code(lora.down.dtype)
    return *tables, *sizes, order, starts, *strided(new(count, parts * rank)), *strided(y)


@add_lora.register("CPU")
def _add_lora(y: Tensor, x: Tensor, lora: Lora, slots: Tensor, order: Tensor, starts: Tensor) -> Tensor:
    expect_shape("x", x, y.shape[0], lora.in_features)
    launch("add_lora", y.shape[0], *strided(x), *_update_arguments(y, lora, order, starts))
    return y


@add_lora_embedding.register("CPU")
def _add_lora_embedding(
    y: Tensor, ids: Tensor, first_id: int, lora: Lora, slots: Tensor, order: Tensor, starts: Tensor
) -> Tensor:
    expect_shape("ids", ids, y.shape[0])
    launch("add_lora_embedding", y.shape[0], ids, first_id, *_update_arguments(y, lora, order, starts))
    return y
