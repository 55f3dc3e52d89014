"""One rank's share of the models and caches. Every rank gets the same calls, with plain data."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import torch
from torch import Tensor

from clearance.engines.native.config import Config
from clearance.engines.native.quantization import held_format
from clearance.engines.native.sampler import table_bytes
from clearance.facts.model import ModelFacts
from clearance.plan import EnginePlan
from clearance.values import ceil_div
from clearance_kernels.metadata import SPARE_BLOCK
from clearance_kernels.op import Backend, use_backend
from clearance_kernels.ops.rows import gather_rows
from clearance_runtime.adapters.files import AdapterFiles
from clearance_runtime.adapters.slots import AdaptedModel
from clearance_runtime.devices.device import open_device
from clearance_runtime.graphs.dispatch import StepMode, graph_keys
from clearance_runtime.loading.builder import Builder, Shard
from clearance_runtime.loading.caches import Caches, cache_dtype
from clearance_runtime.loading.checkpoint import Checkpoint, FileCheckpoint, RandomCheckpoint
from clearance_runtime.loading.gguf import GgufCheckpoint
from clearance_runtime.loading.heap import trim_heap
from clearance_runtime.models.build import build_model
from clearance_runtime.pooling.loading import build_pooled
from clearance_runtime.pooling.pooler import Pooler
from clearance_runtime.runner.compare import compare
from clearance_runtime.runner.runner import Runner
from clearance_runtime.sampling.sampler import warm_up
from clearance_runtime.speculation.drafter import ModelDrafter, load_drafter
from clearance_runtime.step import ImageItem, Step, TokenSpan
from clearance_runtime.vision.encoder import EncoderRunner
from clearance_runtime.vision.multimodal import add_vision

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class ModelFiles:
    folder: Path  # or a GGUF file
    config: Mapping[str, Any]  # config.json, with any overrides

    def open(self) -> Checkpoint:
        return GgufCheckpoint(self.folder) if self.folder.is_file() else FileCheckpoint(self.folder)


@dataclass(frozen=True)
class WorkerConfig:
    plan: EnginePlan  # before memory is measured
    target: ModelFiles
    draft: ModelFiles | None = None
    random_weights: bool = False
    adapters: tuple[AdapterFiles, ...] = ()


def on_backend(method: Callable[Concatenate["Worker", P], R]) -> Callable[Concatenate["Worker", P], R]:
    @wraps(method)
    def run(worker: "Worker", /, *args: P.args, **kwargs: P.kwargs) -> R:
        with torch.inference_mode(), use_backend(cast(Backend, worker.plan.attention_backend)):
            return method(worker, *args, **kwargs)

    return run


class Worker:
    """Call `load`, `measure_memory`, `prepare`, `capture` and `verify` in that order; then it can serve."""

    def __init__(self, config: WorkerConfig, rank: int = 0) -> None:
        self.config, self.plan = config, config.plan
        self.shard = Shard(rank, self.plan.tensor_parallel_size)
        self.device = open_device(self.plan, rank)
        self.caches = Caches(self.plan.block_size, cache_dtype(self.plan.kv_cache_dtype))
        self.vocab_size: int = Config(config.target.config).text["vocab_size"]
        self.sampled_vocab_size = 0 if self.plan.pooling or rank else self.vocab_size  # only the first rank samples
        self.drafter: ModelDrafter | None = None
        self.encoder: EncoderRunner | None = None
        self.pooler: Pooler | None = None
        self.adapted: AdaptedModel | None = None
        self.carried: Tensor | None = None  # the tokens that the next step's placeholders stand for; rank 0 has them
        self._last_step: tuple[Step, tuple[Tensor, ...]] = (Step(), ())

    @on_backend
    def load(self) -> None:
        builder = self._builder(self.config.target, self.plan.quantization)
        if pooling := self.plan.pooling:
            self.model, head = build_pooled(builder, pooling, self.config.target.folder)
            self.pooler = Pooler(self.plan, self.device, head)
        else:
            self.model = build_model(builder)
        if encoder := self.plan.encoder:
            own = replace(builder, shard=Shard()) if encoder.tp_mode == "data" else builder
            self.model, tower = add_vision(own.as_stored(), self.model)
            self.encoder = EncoderRunner(tower, encoder, self.device, self.shard)
        if (drafter := self.plan.drafter) and drafter.method != "ngram":
            source = self._builder(self.config.draft or self.config.target, drafter.quantization)
            self.drafter = load_drafter(drafter, source, self.model, self.device)
        if lora := self.plan.lora:
            facts = ModelFacts(self.config.target.config)
            self.model = self.adapted = AdaptedModel(self.model, facts, lora, self.device.where)
            self.adapted.load_listed(self.config.adapters)
        trim_heap()

    @on_backend
    def load_adapter(self, slot: int, number: int, files: AdapterFiles) -> None:
        assert self.adapted is not None
        self.adapted.load(slot, number, files)

    @on_backend
    def measure_memory(self) -> int:
        """The bytes that are left for caches on the fullest rank."""
        blocks = ceil_div(self.plan.max_model_len, self.plan.block_size) + 1
        slots = self.plan.query_len + 1
        request_bytes = blocks * self.caches.block_bytes + slots * self.caches.slot_bytes
        layers = len(list(self.caches))
        penalties = table_bytes(self.plan.max_num_seqs, self.sampled_vocab_size)
        left = self.device.cache_bytes(self.plan, request_bytes, self._largest_step, layers, reserved=penalties)
        left = max(left - self.encoder.reserved_bytes, 0) if self.encoder else left
        if self.shard.size == 1:
            return left
        least = torch.tensor([left], device=self.device.where)
        torch.distributed.all_reduce(least, torch.distributed.ReduceOp.MIN)
        return int(least)

    @on_backend
    def prepare(self, plan: EnginePlan) -> None:
        """Take the final plan, and allocate what it says."""
        self.plan = plan
        blocks, slots = plan.memory.kv_blocks or 0, plan.memory.state_slots or 0
        self.caches.allocate(blocks + 1, slots + 1, self.device.where)  # one spare of each, for padding
        max_tokens = max((plan.max_num_batched_tokens, *plan.graphs.capture_sizes))
        self.runner = Runner(self.model, plan, self.device, max_tokens)
        if self.drafter:
            self.drafter.prepare(plan)

    @on_backend
    def capture(self) -> None:
        keys = graph_keys(self.plan.graphs, [self.plan.query_len], self.plan.max_num_seqs)
        if keys:
            self.runner.capture(keys, self.device.capturer())
        if self.drafter:
            self.drafter.capture()
        if self.encoder:
            self.encoder.graphs.capture()

    @on_backend
    def verify(self) -> None:
        if self.adapted and self.runner.keys:
            self.adapted.make_up_adapters()
        compare(self.runner, self.plan, self.caches, self.vocab_size, "model")
        if self.drafter:
            compare(self.drafter.runner, self.plan, self.caches, self.vocab_size, "drafter")
        if self.encoder:
            self.encoder.graphs.verify()

    @on_backend
    def encode(self, needed: list[str], new: dict[str, ImageItem]) -> Counter[str]:
        """Have the features of the `needed` items ready for the next step. Returns how the `new` ones ran."""
        assert self.encoder is not None
        return self.encoder.encode(needed, new)

    @on_backend
    def execute(self, step: Step) -> tuple[Tensor | None, StepMode]:
        """Queue a step. Returns the logits that it asks for, in order, and how it ran."""
        if self.encoder:
            self.encoder.place(step, self.runner.inputs)
        outputs, mode = self.runner.run(step, self._fill_placeholders(step) if step.num_carried else None)
        self._last_step = step, outputs
        if step.num_logits == step.lengths:
            return self._logits(None), mode
        ends = zip(step.offsets()[1:], step.num_logits, strict=True)
        rows = [row for end, count in ends for row in range(end - count, end)]
        return self._logits(rows) if rows else None, mode

    @on_backend
    def pool(self, step: Step) -> tuple[Tensor | None, StepMode]:
        """A pooled model's step. Returns the vectors of the texts that end in it, and how it ran."""
        assert self.pooler is not None
        outputs, mode = self.runner.run(step)
        return self.pooler.pool(outputs[0], self.runner.inputs.buffers["positions"], step), mode

    @on_backend
    def logits_at(self, rows: list[int]) -> Tensor:
        """For any rows of the last step."""
        return self._logits(rows)

    @on_backend
    def propose(self, standing: list[list[int]], wanted: list[int]) -> tuple[Tensor | None, list[StepMode]]:
        """Drafts for the `wanted` places of the last step, still on the device, and how the drafter's steps ran."""
        assert self.drafter is not None
        return self.drafter.propose(*self._last_step, standing, wanted)

    def _logits(self, rows: list[int] | None) -> Tensor:
        """For those rows of the last step, or for all of them."""
        step, outputs = self._last_step
        chosen = None if rows is None else self.device.indices(rows)
        hidden = outputs[0][: len(step.tokens)] if chosen is None else gather_rows(outputs[0], chosen)
        if not (self.adapted and self.adapted.changes_head):
            return self.model.logits(hidden)
        slots = self.runner.inputs.buffers["adapters"][: len(step.tokens)]
        with self.adapted.applying(slots if chosen is None else slots.index_select(0, chosen)):
            return self.model.logits(hidden)

    def _fill_placeholders(self, step: Step) -> Tensor:
        carried = self.carried
        if self.shard.rank:
            carried = torch.empty(step.num_carried, dtype=torch.int32, device=self.device.where)
        assert carried is not None
        if self.shard.size > 1:
            torch.distributed.broadcast(carried, 0)
        tokens = self.device.indices(step.tokens)
        # A row from which no token could be drawn has a negative one. Its request ends before it is sampled again.
        chosen = carried.index_select(0, (~tokens).clamp_(min=0)).clamp_(min=0)
        return torch.where(tokens < 0, chosen, tokens)

    def _builder(self, files: ModelFiles, quantization: str | None) -> Builder:
        weight_dtype, device = getattr(torch, self.plan.dtype), self.device
        random = self.config.random_weights
        return Builder(
            checkpoint=RandomCheckpoint(weight_dtype, device.where) if random else files.open(),
            config=Config(files.config),
            weight_format=held_format(ModelFacts(files.config), quantization),
            weight_dtype=weight_dtype,
            dtype=device.dtype,
            device=device.where,
            caches=self.caches,
            shard=self.shard,
            max_model_len=self.plan.max_model_len,
        )

    def _largest_step(self) -> None:
        """The most requests, the longest prompt and the largest image, on a cache of only the spare block."""
        plan = self.plan
        self.prepare(replace(plan, memory=replace(plan.memory, kv_blocks=0, state_slots=0)))
        self.plan = plan
        tokens, longest = plan.max_num_batched_tokens, max(plan.max_model_len - plan.query_len, 1)
        batches = [(tokens, min(ceil_div(tokens, plan.max_num_seqs), longest))]
        # Smaller ones too: some kernels change their tiles as the rows grow fourfold, and must compile before serving.
        while tokens:
            batches.append((tokens, tokens // ceil_div(tokens, longest)))
            tokens //= 3
        for tokens, length in batches:
            context = min(length + plan.query_len, plan.max_model_len)
            blocks = [SPARE_BLOCK] * ceil_div(context, plan.block_size)
            count = min(tokens // length, plan.max_num_seqs)
            span = TokenSpan([0] * length, 0, blocks, min(length, plan.query_len))
            if self.pooler:
                self.pool(Step.of([span] * count))
                continue
            logits, _ = self.execute(Step.of([span] * count))
            assert logits is not None
            warm_up(logits)
            head_rows = min(count * length, plan.max_num_seqs * plan.query_len)
            self.logits_at(list(range(head_rows)))  # a quantised output head has such kernels too
            if self.drafter:
                has_room = plan.query_len < plan.max_model_len
                self.propose([[0, 0]] * count, list(range(count)) if has_room else [])
        if self.encoder:
            self.encoder.graphs.run_largest(plan.max_model_len)
        self._last_step = Step(), ()
