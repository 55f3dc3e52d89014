"""Counts what kernels read under the interpreter, which shows how work is shared where nothing can be timed."""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

from triton.runtime.interpreter import GridExecutor, InterpreterBuilder


@contextmanager
def reads_of(tensor):
    """The bytes of `tensor` that each program loads, by (launch, program). One that loads none is left out."""
    first = tensor.untyped_storage().data_ptr()
    last, reads, launches = first + tensor.untyped_storage().nbytes(), Counter(), []
    load, launch = InterpreterBuilder.create_masked_load, GridExecutor.__call__

    def counting_load(builder, pointers, mask, *args, **kwargs):
        if count := ((pointers.data >= first) & (pointers.data < last) & mask.data).sum():
            reads[len(launches), builder.grid_idx] += int(count) * tensor.element_size()
        return load(builder, pointers, mask, *args, **kwargs)

    def counting_launch(executor, *args, **kwargs):
        launches.append(executor)
        return launch(executor, *args, **kwargs)

    with (
        mock.patch.object(InterpreterBuilder, "create_masked_load", counting_load),
        mock.patch.object(GridExecutor, "__call__", counting_launch),
    ):
        yield reads
