"""Drafting with a model: a small language model, an EAGLE-3 head or the target's own MTP layer.

Drafts are greedy, so verifying them by sampling the target and keeping what agrees is exact rejection sampling.
"""

import torch
from torch import Tensor

from clearance.plan import EngineDrafter, EnginePlan
from clearance_kernels.ops.rows import gather_rows
from clearance_runtime.devices.device import Device
from clearance_runtime.errors import StartupError
from clearance_runtime.graphs.dispatch import StepMode, graph_keys
from clearance_runtime.loading.builder import Builder
from clearance_runtime.models.base import Model
from clearance_runtime.models.build import build_model, build_mtp
from clearance_runtime.models.decoder import Decoder
from clearance_runtime.models.eagle3 import Eagle3
from clearance_runtime.runner.runner import Runner
from clearance_runtime.step import Step


def catch_up(step: Step, standing: list[list[int]], reads_features: bool) -> tuple[Step, list[int]]:
    """The drafter's first pass over a step, and for each place the index in it of the last token that stands.

    `standing` has each place's tokens but for rejected drafts, and then the token after them. The pass is shifted by
    one token, and has filler for the rejected ones, so that a uniform batch stays uniform.

    A head pairs each hidden state with the token after it, at the hidden state's position. A language model takes
    each token at its own position, and already has a place's first unless the sequence has only just started.
    """
    shifted, lasts = Step(rows=step.rows, new_blocks=step.new_blocks), []
    for row, start, length, tokens in zip(step.rows, step.starts, step.lengths, standing, strict=True):
        has_first = reads_features or row not in step.begun
        own = tokens[1:] if has_first else tokens
        rejected = length + 1 - len(tokens)
        shifted.starts.append(start + 1 if has_first and not reads_features else start)
        shifted.lengths.append(len(own) + rejected)
        shifted.tokens += own + [0] * rejected
        lasts.append(len(own) - 1)
    return shifted, lasts


class ModelDrafter:
    def __init__(self, model: Model, device: Device, reads_features: bool) -> None:
        self.model, self.device, self.reads_features = model, device, reads_features

    def prepare(self, plan: EnginePlan) -> None:
        assert plan.drafter is not None
        self.num_tokens = plan.drafter.num_tokens
        self.keys = graph_keys(plan.drafter.graphs, (1, plan.query_len), plan.max_num_seqs)
        longest_pass = plan.max_num_batched_tokens + plan.max_num_seqs
        max_tokens = max((longest_pass, *plan.drafter.graphs.capture_sizes))
        self.runner = Runner(self.model, plan, self.device, max_tokens)

    def capture(self) -> None:
        if self.keys:
            self.runner.capture(self.keys, self.device.capturer())

    def propose(
        self, step: Step, target_outputs: tuple[Tensor, ...], standing: list[list[int]], wanted: list[int]
    ) -> tuple[Tensor | None, list[StepMode]]:
        """[wanted, draft tokens]. Every place goes through the first pass, which keeps the two caches level."""
        first, lasts = catch_up(step, standing, self.reads_features)
        if self.reads_features:
            hidden = target_outputs[-1][: len(first.tokens)]
            if isinstance(self.model, Eagle3):
                hidden = self.model.project(hidden)
            self._give_features(hidden)
        outputs, mode = self.runner.run(first)
        modes = [mode]
        if not wanted:
            return None, modes

        offsets, count = first.offsets(), len(wanted)
        indices = self.device.indices([offsets[place] + lasts[place] for place in wanted])
        outputs = tuple(gather_rows(output, indices) for output in outputs)
        guesses = [self._guess(outputs[0])]
        later = Step(rows=[first.rows[place] for place in wanted], lengths=[1] * count, tokens=[0] * count)
        for ahead in range(1, self.num_tokens):
            if self.reads_features:
                self._give_features(outputs[-1])
            later.starts = [first.starts[place] + lasts[place] + ahead for place in wanted]
            outputs, mode = self.runner.run(later, token_ids=guesses[-1])
            outputs = tuple(output[:count] for output in outputs)
            guesses.append(self._guess(outputs[0]))
            modes.append(mode)
        return torch.stack(guesses, dim=1).int(), modes

    def _give_features(self, hidden: Tensor) -> None:
        self.runner.inputs.features[: len(hidden)].copy_(hidden)

    def _guess(self, hidden: Tensor) -> Tensor:
        best = self.model.logits(hidden).argmax(-1)
        if isinstance(self.model, Eagle3):
            return self.model.target_ids.index_select(0, best)
        return best


def load_drafter(drafter: EngineDrafter, builder: Builder, target: Model, device: Device) -> ModelDrafter:
    """`builder` reads the draft's checkpoint, which for MTP is the target's."""
    if drafter.method == "draft_model":
        states = len(builder.caches.states)
        model = build_model(builder)
        if len(builder.caches.states) > states:
            raise StartupError("PlanDenied", "a model with recurrent layers cannot be a draft model; use ngram")
        return ModelDrafter(model, device, reads_features=False)
    assert isinstance(target, Decoder)  # as its record says
    head = Eagle3(builder, target) if drafter.method == "eagle3" else build_mtp(builder, target)
    return ModelDrafter(head, device, reads_features=True)
