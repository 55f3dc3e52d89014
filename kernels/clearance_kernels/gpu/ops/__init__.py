"""The Triton versions of the operations. What torch does in one kernel, such as a matmul, has none.

A launch depends on shapes and on the metadata's bounds, never on a tensor's contents, so a graph can hold it.
Triton compiles a kernel again when an integer becomes 1 or a multiple of 16, or a pointer's alignment changes.
So every argument that varies with the batch is listed in `do_not_specialize`.
"""
