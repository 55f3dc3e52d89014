"""Runs one model's steps, from a graph where one fits. The target has a runner, and so has a drafter."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from clearance.plan import EnginePlan
from clearance_kernels.graph import Capturer, Graph
from clearance_runtime.devices.device import Device
from clearance_runtime.graphs.dispatch import BatchShape, GraphKey, StepMode, dispatch
from clearance_runtime.layers.batch import Batch
from clearance_runtime.models.base import Model
from clearance_runtime.runner.inputs import InputBuffers, shape_of
from clearance_runtime.step import Step


@dataclass(frozen=True)
class Captured:
    graph: Graph
    batch: Batch


class Runner:
    def __init__(self, model: Model, plan: EnginePlan, device: Device, max_tokens: int) -> None:
        self.model, self.device = model, device
        features = torch.zeros((max_tokens, model.feature_width), dtype=device.dtype, device=device.where)
        self.inputs = InputBuffers(plan, device, max_tokens, features)
        self.keys: tuple[GraphKey, ...] = ()
        self.captured: dict[GraphKey, Captured] = {}

    def capture(self, keys: tuple[GraphKey, ...], capturer: Capturer) -> None:
        for key in sorted(keys, key=lambda key: -key.shape.tokens):
            self.inputs.write(Step(), key.shape)  # all padding, so that a warm-up run touches no request's cache
            batch = self.inputs.batch(key.shape)
            step = partial(self.model.forward, batch)
            graph = capturer.capture(step, size=key.shape.tokens, piecewise=key.mode == "piecewise")
            self.captured[key] = Captured(graph, batch)
        self.keys = keys

    def run(self, step: Step, token_ids: Tensor | None = None) -> tuple[tuple[Tensor, ...], StepMode]:
        """The model's outputs, with padding after the step's rows. They last until the next step.

        `token_ids` stands in for the step's tokens where any is still on the device.
        """
        shape = shape_of(step)
        key = dispatch(self.keys, shape)
        self.inputs.write(step, key.shape if key else shape)
        if token_ids is not None:
            self.inputs.buffers["token_ids"][: shape.tokens].copy_(token_ids)
        if key is None:
            return self.model.forward(self.inputs.batch(shape)), "eager"
        return self.replay(key, shape), key.mode

    def replay(self, key: GraphKey, shape: BatchShape) -> tuple[Tensor, ...]:
        captured = self.captured[key]
        if key.mode == "piecewise":
            # Attention runs outside the graph, so it can have the true bound and pick a kernel to suit.
            batch = captured.batch
            for metadata in (batch.attention, batch.latent, batch.indexer, batch.state):
                metadata.max_query_len = shape.max_query_len
        return captured.graph.replay(shape.tokens)
