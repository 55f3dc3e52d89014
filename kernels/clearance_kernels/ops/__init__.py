"""The torch reference of each operation, which defines it for every backend.

Activations are float32 on a CPU and the model's dtype on a GPU; sums are float32. An activation may be a view with
any strides, as long as its last dimension is contiguous. Results are contiguous. Indices are int32.
"""
