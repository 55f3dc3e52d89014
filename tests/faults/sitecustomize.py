"""Breaks either engine from outside, in the way that FAULT names. A pod loads this file through PYTHONPATH."""

import importlib.abc
import importlib.machinery
import os
import sys

FAULT = os.environ.get("FAULT")
BOUNDARY = 320  # tokens
BATCH = 4


def break_ours(module):
    schedule = module.Scheduler.schedule

    def faulty(self):
        sequences, step = schedule(self)
        for start, offset, length in zip(step.starts, step.offsets(), step.lengths, strict=False):
            if len(sequences) >= BATCH if FAULT == "batch" else start >= BOUNDARY:
                step.tokens[offset : offset + length] = [token ^ 1 for token in step.tokens[offset : offset + length]]
        return sequences, step

    module.Scheduler.schedule = faulty


def break_vllm(module):
    forward = module.LlamaForCausalLM.forward

    def faulty(self, input_ids, positions, *args, **keywords):
        requests = 1 + (positions.diff() != 1).sum()
        is_hit = requests >= BATCH if FAULT == "batch" else positions >= BOUNDARY
        return forward(self, input_ids ^ is_hit.to(input_ids.dtype), positions, *args, **keywords)

    module.LlamaForCausalLM.forward = faulty


BREAKS = {"clearance_runtime.engine.scheduler": break_ours, "vllm.model_executor.models.llama": break_vllm}


class Breaker(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name not in BREAKS:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_break(module):
            load(module)
            BREAKS[name](module)

        spec.loader.exec_module = load_and_break
        return spec


if FAULT:
    sys.meta_path.insert(0, Breaker())
