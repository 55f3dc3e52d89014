"""Loading a layer's experts. Every rank holds a slice of each one, so that routing needs no exchange."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from clearance_kernels.ops.experts import Experts, pack_experts
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.builder import Builder, Part
from clearance_runtime.loading.weights import WHOLE, Weights, fuse


@dataclass(frozen=True)
class ExpertShape:
    count: int
    hidden: int
    inner: int


def load_experts(builder: Builder, shape: ExpertShape) -> tuple[Experts, Experts]:
    """The fused gate and up projections, and the down projections, from a tensor for each expert or one for all."""
    own = builder.shard.split(shape.inner)
    if builder.has("gate_up_proj"):
        own_up = slice(shape.inner + own.start, shape.inner + own.stop)
        whole_gate_up, whole_down = _unstack(builder, shape)
        gate_up = (fuse([weights.select(own), weights.select(own_up)]) for weights in whole_gate_up)
        down = (weights.select(WHOLE, own) for weights in whole_down)
    else:
        each = [builder.at(str(index)) for index in range(shape.count)]
        parts = Part("gate_proj", shape.inner, own), Part("up_proj", shape.inner, own)
        gate_up = (fuse([expert.weights(part, shape.hidden) for part in parts]) for expert in each)
        down = (expert.weights(Part("down_proj", shape.hidden), shape.inner, own) for expert in each)
    return _gather(builder, gate_up, shape.count), _gather(builder, down, shape.count)


def _unstack(builder: Builder, shape: ExpertShape) -> Iterator[list[Weights]]:
    """Llama 4 and Qwen3-VL are published as [experts, in, out]. Both projections cannot be square, so shapes tell."""
    sizes = {"gate_up_proj": (2 * shape.inner, shape.hidden), "down_proj": (shape.hidden, shape.inner)}
    transposed = all(builder.shape(name) == (shape.count, *size[::-1]) for name, size in sizes.items())
    for name, size in sizes.items():
        yield builder.scaled(name, builder.read(name, shape.count, *(size[::-1] if transposed else size)), transposed)


def _gather(builder: Builder, matrices: Iterator[Weights], count: int) -> Experts:
    """One expert at a time goes to the device, so the host never holds the layer."""
    scales = []
    for index, weights in enumerate(matrices):
        if weights.scales is not None and builder.keeps_fp8:
            values, dtype = weights.values, torch.uint8
            scales.append(weights.scales)
        else:
            values, dtype = weights.widened(), builder.weight_dtype
        if index == 0:
            data = torch.empty((count, *values.shape), dtype=dtype, device=builder.device)
        if dtype != data.dtype:
            raise StartupError("InvalidModel", f"only some of {builder.prefix}* are FP8, which is not implemented")
        data[index].copy_(values)
    if not scales:
        return pack_experts(data)
    stacked = builder.keep(torch.stack(scales), torch.float32)
    return Experts(data, count, data.shape[1], data.shape[2], torch.float8_e4m3fn, stacked, weights.block)
