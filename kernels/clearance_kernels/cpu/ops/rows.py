from torch import Tensor

from clearance_kernels.cpu.launch import as_heads, expect_shape, launch, new, strided
from clearance_kernels.ops.rows import add, concat, gather_rows, replace_rows, times


@gather_rows.register("CPU")
def _gather_rows(x: Tensor, rows: Tensor) -> Tensor:
    (count,), (available, width) = rows.shape, x.shape
    out = new(count, width, dtype=x.dtype)
    launch("gather_rows", count, *strided(x), available, rows, width, *strided(out))
    return out


@replace_rows.register("CPU")
def _replace_rows(x: Tensor, values: Tensor, replaced: Tensor) -> Tensor:
    rows, width = x.shape
    expect_shape("values", values, rows, width)
    expect_shape("replaced", replaced, rows)
    out = new(rows, width)
    launch("replace_rows", rows, *strided(x), *strided(values), replaced, width, *strided(out))
    return out


@add.register("CPU")
def _add(x: Tensor, y: Tensor) -> Tensor:
    rows, width = x.shape
    expect_shape("y", y, rows, width)
    out = new(rows, width)
    launch("add", rows, *strided(x), *strided(y), width, *strided(out))
    return out


@times.register("CPU")
def _times(x: Tensor, factor: float) -> Tensor:
    rows, width = x.shape
    out = new(rows, width)
    launch("times", rows, *strided(x), float(factor), width, *strided(out))
    return out


@concat.register("CPU")
def _concat(x: Tensor, y: Tensor) -> Tensor:
    leading, x_width, y_width = x.shape[:-1], x.shape[-1], y.shape[-1]
    expect_shape("y", y, *leading, y_width)
    out = new(*leading, x_width + y_width)
    launch("concat", leading[0], *as_heads(x), *as_heads(y), leading[1:].numel(), x_width, y_width, *as_heads(out))
    return out
