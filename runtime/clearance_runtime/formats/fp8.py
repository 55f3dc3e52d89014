"""FP8 (e4m3) weights, with a scale for each row or block.

Activations are FP8 too where the checkpoint declares a scheme for them and the GPU has the instructions.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor

from clearance.engines.native.formats.fp8 import fp8_inputs, fp8_scales
from clearance.engines.native.formats.modules import is_spared
from clearance.facts.model import ModelFacts
from clearance.values import ceil_div
from clearance_kernels.op import Backend, active_backend
from clearance_kernels.ops.experts import Experts, grouped_linear
from clearance_kernels.ops.fp8 import Block, Fp8Activations, dequantise, without_fp8_products
from clearance_kernels.ops.linear import Fp8Matrix, fp8_linear
from clearance_runtime.errors import StartupError
from clearance_runtime.formats.dense import DenseWeight
from clearance_runtime.formats.weight import Multiply, MultiplyExperts, Rows, Use, Weight
from clearance_runtime.loading.builder import Builder

logger = logging.getLogger(__name__)

FP8 = torch.float8_e4m3fn
MAX_TRITON_SCALE = 256  # the kernels multiply a scale by 2^120 in float32


@dataclass(frozen=True)
class Fp8Weight(Weight):
    values: Tensor  # bytes
    scales: Tensor  # [row blocks, column blocks]
    block: Block
    input_scale: float | None = None  # if the checkpoint has a static one

    @classmethod
    def load(cls, builder: Builder, layer: str, shape: tuple[int, int]) -> Weight:
        return cls._load(builder, f"{layer}.weight", shape, transposed=False)[0]

    @classmethod
    def load_stacked(cls, builder: Builder, name: str, shape: tuple[int, int, int], transposed: bool) -> list[Weight]:
        return cls._load(builder, name, shape, transposed)

    @classmethod
    def _load(cls, builder: Builder, name: str, shape: tuple[int, ...], transposed: bool) -> list[Weight]:
        model = ModelFacts(builder.config.values)
        tensor = builder.read(name, *shape)
        tensor = tensor.mT if transposed else tensor
        if builder.is_random and _is_quantised(model, builder.prefix + name.removesuffix(".weight")):
            tensor = tensor.to(FP8)  # random weights take the room and the kernels of the real ones
        if tensor.dtype != FP8:
            return DenseWeight.each_of(builder.prefix + name, tensor)

        stored = fp8_scales(model)
        assert stored is not None  # or the record would not have chosen this format
        *stack, rows, columns = tensor.shape
        block = stored.block or (1, columns)
        blocks = ceil_div(rows, block[0]), ceil_div(columns, block[1])
        scales_name = name + stored.suffix
        # Scales are transposed with their weights, except those of FBGEMM's down projections.
        if transposed and (stored.block or builder.shape(scales_name) != (*stack, *blocks)):
            scales = builder.read(scales_name, *stack, *blocks[::-1]).mT
        else:
            scales = builder.read(scales_name, *stack, *blocks)
        _check_scales(builder.prefix + scales_name, scales)
        values = tensor.view(torch.uint8).reshape(-1, rows, columns)
        scales = scales.float().reshape(-1, *blocks)
        input_scale = _read_input_scale(builder, model, name)
        return [cls(*pair, block, input_scale) for pair in zip(values, scales, strict=True)]

    def shard(self, rows: Rows, columns: slice) -> Self:
        """A cut through a block makes the blocks smaller."""
        values = self.values[rows][:, columns]
        height = math.gcd(self.block[0], rows.start or 0, values.shape[0]) if isinstance(rows, slice) else 1
        width = math.gcd(self.block[1], columns.start or 0) if self.scales.shape[1] > 1 else values.shape[1]
        row_blocks = torch.arange(self.values.shape[0])[rows][::height] // self.block[0]
        column_blocks = torch.arange(self.values.shape[1])[columns][::width] // self.block[1]
        return type(self)(values, self.scales[row_blocks][:, column_blocks], (height, width), self.input_scale)

    @classmethod
    def fuse(cls, parts: Sequence[Self]) -> Self:
        height = math.gcd(*(part.block[0] for part in parts))
        values = torch.cat([part.values for part in parts])
        scales = torch.cat([part.scales.repeat_interleave(part.block[0] // height, dim=0) for part in parts])
        return cls(values, scales, (height, parts[0].block[1]), _shared([part.input_scale for part in parts]))

    def dequantise(self) -> Tensor:
        return dequantise(self.values, self.scales, self.block)

    def supports(self, use: Use, backend: Backend) -> bool:
        return use != "embedding" and backend != "CPU"

    def pack(self, builder: Builder, bias: Tensor | None) -> Multiply:
        out_features, in_features = self.values.shape
        values = builder.keep(self.values, torch.uint8)
        scales = builder.keep(self.scales, torch.float32)
        activations = _activations(builder, in_features, self.block, self.input_scale)
        matrix = Fp8Matrix(
            values, out_features, in_features, FP8, bias, scales=scales, block=self.block, activations=activations
        )
        return lambda x: fp8_linear(x, matrix)

    @classmethod
    def pack_experts(cls, builder: Builder, experts: Iterator[Self], count: int) -> MultiplyExperts:
        scales: list[Tensor] = []
        blocks: list[Block] = []
        input_scales: list[float | None] = []

        def values() -> Iterator[Tensor]:
            for expert in experts:
                scales.append(expert.scales)
                blocks.append(expert.block)
                input_scales.append(expert.input_scale)
                yield expert.values

        data = builder.keep_stacked(values(), count, torch.uint8)
        _, out_features, in_features = data.shape
        stacked = builder.keep(torch.stack(scales), torch.float32)
        activations = _activations(builder, in_features, blocks[0], _shared(input_scales))
        packed = Experts(data, count, out_features, in_features, FP8, stacked, blocks[0], activations)
        return lambda x, order, starts, weights: grouped_linear(x, packed, order, starts, weights)


def _read_input_scale(builder: Builder, model: ModelFacts, weight: str) -> float | None:
    declared = fp8_inputs(model)
    if isinstance(declared, str) or not declared.static:
        return None
    if builder.is_random:
        return 1.0
    name = weight.removesuffix("weight") + "input_scale" if weight.endswith(".weight") else f"{weight}_input_scale"
    if (shape := builder.shape(name)) is None:
        return None
    scales = builder.read(name, *shape).float()
    largest = float(scales.max()) if scales.numel() else 0.0
    return largest if torch.finfo(torch.float32).tiny <= largest < math.inf else None


def _shared(input_scales: list[float | None]) -> float | None:
    """Layers that run as one round their input once, so they take the scale that clips it least."""
    known = [scale for scale in input_scales if scale is not None]
    return max(known) if len(known) == len(input_scales) else None


def _activations(builder: Builder, features: int, block: Block, input_scale: float | None) -> Fp8Activations | None:
    declared = fp8_inputs(ModelFacts(builder.config.values))
    if isinstance(declared, str):
        reason: str | None = declared
    elif declared.static and input_scale is None:
        reason = "the scheme is static, but some layers have no positive input_scale"
    else:
        activations = Fp8Activations(declared.group, input_scale, declared.ceiling, declared.power_of_two)
        if (reason := without_fp8_products(builder.device, features, block, activations)) is None:
            dynamic = f"each {declared.group} features" if declared.group else "each token"
            _log_once(f"multiply FP8 activations, with a scale for {'each layer' if declared.static else dynamic}")
            return activations
    _log_once(f"are widened, and activations keep their precision: {reason}")
    return None


@cache
def _log_once(outcome: str) -> None:
    logger.info("FP8 weights %s", outcome)


def _check_scales(name: str, scales: Tensor) -> None:
    if not scales.is_floating_point():
        raise StartupError("InvalidModel", f"{name} holds scales of an unknown kind")
    if active_backend() == "TRITON" and (scales.float().abs() >= MAX_TRITON_SCALE).any():
        message = f"{name} has a scale of {MAX_TRITON_SCALE} or more, which overflows in the Triton kernels"
        raise StartupError("InvalidModel", f"{message}; use --attention-backend TORCH")


def _is_quantised(model: ModelFacts, layer: str) -> bool:
    """What config.json says of a linear layer. Only random weights need it: a file's own dtypes say the same."""
    return not layer.endswith(("embed_tokens", "lm_head")) and not is_spared(model, layer)
