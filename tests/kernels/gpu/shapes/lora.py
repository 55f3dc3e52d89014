"""Eight slots on the layers of Qwen3-8B."""

import torch

from clearance_kernels.ops.lora import Lora, SlotRows, add_lora
from tests.kernels.gpu.shapes.dense import empty


def qwen3_8b_adapters():
    rows = SlotRows(*(empty(size, dtype=torch.int32) for size in (7, 7, 10)))
    for in_features, widths, dtype in ((4096, (4096, 1024, 1024), torch.bfloat16), (12288, (4096,), torch.float32)):
        lora = Lora.empty(8, 64, in_features, widths, dtype, torch.device("meta"))
        add_lora(empty(7, sum(widths)), empty(7, in_features), lora, *rows)


CASES = [qwen3_8b_adapters]
