"""FP8 weights with FP8 activations, in each scheme and each size of tile."""

import torch

from clearance_kernels.ops.experts import Experts, grouped_linear
from clearance_kernels.ops.fp8 import Fp8Activations
from clearance_kernels.ops.linear import Fp8Matrix, linear
from tests.kernels.gpu.shapes.architectures import FP8, floats, ints
from tests.kernels.gpu.shapes.dense import empty

CAPABILITIES = [89, 90]


def multiply(rows, block, activations):
    data, scales = empty(6144, 4096, dtype=torch.uint8), floats(6144 // block[0], 4096 // block[1])
    linear(empty(rows, 4096), Fp8Matrix(data, 6144, 4096, FP8, scales=scales, block=block, activations=activations))


def fp8_products():
    for rows in (1, 7, 16):  # one variant
        multiply(rows, (1, 4096), Fp8Activations(ceiling=1200.0))
    multiply(512, (1, 4096), Fp8Activations(scale=0.1))
    by_group = Fp8Activations(128, power_of_two=True)
    multiply(512, (128, 128), by_group)
    experts = Experts(
        empty(256, 512, 7168, dtype=torch.uint8), 256, 512, 7168, FP8, floats(256, 4, 56), (128, 128), by_group
    )
    grouped_linear(empty(2048, 1, 7168).expand(-1, 8, -1), experts, ints(2048 * 8), ints(257), None)


CASES = [fp8_products]
