"""Prometheus metrics, under vLLM's names wherever vLLM has one."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from clearance_runtime.engine.stats import Stats
from clearance_runtime.sampling.transcript import Transcript
from clearance_runtime.server.collectors import BothProcesses, BulkHistogram
from clearance_runtime.server.fields import IgnoredFields
from clearance_runtime.server.messages import Load, Ready, Report

logger = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 10

_MODES = ("full", "piecewise", "eager")
_UNDER_A_SECOND = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75)
_TO_FIRST_TOKEN = (*_UNDER_A_SECOND, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560)
_PER_TOKEN = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)
_PER_REQUEST = (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680)
_PER_STEP = (1, *(2**power for power in range(3, 15)))


@dataclass(slots=True)
class Timing:
    arrived: float
    max_tokens: int
    first_scheduled: float | None = None
    first_token: float | None = None
    last_token: float = 0.0
    num_tokens: int = 0


class Metrics:
    """For the HTTP loop only. What they say of the engine is from its last report."""

    def __init__(self, engine: Ready, model_name: str) -> None:
        self._engine = engine
        self._load = Load(Stats(), {})
        self._last_tokens: list[float] = []  # when each sequence in this report had its previous output
        self._labels = {"model_name": model_name, "engine": "0"}
        self._prompt_tokens = 0
        self._generation_tokens = 0
        self._finished = dict.fromkeys(("stop", "length", "abort", "error"), 0)
        self.ignored_fields = IgnoredFields()
        self.unenforced_schemas = 0
        self.submitted = 0  # sequences sent to the engine
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.registry.register(BothProcesses(engine.pid))

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            family = Histogram(f"vllm:{name}", meaning, list(self._labels), registry=self.registry, buckets=buckets)
            return family.labels(**self._labels)

        steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
        lengths = tuple(step for step in steps if step <= engine.plan.max_model_len)
        self._to_first_token = histogram("time_to_first_token_seconds", "Arrival to first token.", _TO_FIRST_TOKEN)
        self._between_tokens = BulkHistogram(
            "vllm:inter_token_latency_seconds", "Between a request's outputs.", self._labels, _PER_TOKEN
        )
        self.registry.register(self._between_tokens)
        self._per_token = histogram("request_time_per_output_token_seconds", "A request's mean.", _PER_TOKEN)
        self._end_to_end = histogram("e2e_request_latency_seconds", "Arrival to last token.", _PER_REQUEST)
        self._queue_time = histogram("request_queue_time_seconds", "Arrival to first step.", _PER_REQUEST)
        self._prefill_time = histogram("request_prefill_time_seconds", "First step to first token.", _PER_REQUEST)
        self._decode_time = histogram("request_decode_time_seconds", "First token to last.", _PER_REQUEST)
        self._inference_time = histogram("request_inference_time_seconds", "First step to last token.", _PER_REQUEST)
        self._prompt_length = histogram("request_prompt_tokens", "Tokens in a prompt.", lengths)
        self._reply_length = histogram("request_generation_tokens", "Tokens in a reply.", lengths)
        self._longest_reply = histogram("request_max_num_generation_tokens", "Tokens in the longest choice.", lengths)
        self._max_tokens = histogram("request_params_max_tokens", "A request's max_tokens.", lengths)
        self._n = histogram("request_params_n", "A request's n.", (1, 2, 5, 10, 20))
        self._step_tokens = histogram("iteration_tokens_total", "Tokens computed in a step.", _PER_STEP)

    def on_report(self, report: Report) -> None:
        """After its tokens. Nearly all of those have waited equally long, so they are counted together."""
        self._load = report.load or self._load
        if report.step_tokens:
            self._step_tokens.observe(report.step_tokens)
        for then, count in Counter(self._last_tokens).items():
            self._between_tokens.observe(report.time - then, count)
        self._last_tokens.clear()

    def on_tokens(self, transcript: Transcript, timing: Timing, now: float) -> None:
        if timing.first_token is None:
            timing.first_token = now
            self._prompt_tokens += transcript.num_prompt_tokens
            self._to_first_token.observe(now - timing.arrived)
        else:
            self._last_tokens.append(timing.last_token)
        self._generation_tokens += transcript.num_tokens - timing.num_tokens
        timing.last_token, timing.num_tokens = now, transcript.num_tokens

    def on_aborted(self, count: int) -> None:
        self._finished["abort"] += count

    def on_finish(self, transcript: Transcript, timing: Timing, now: float) -> None:
        self._finished[transcript.finish_reason or "abort"] += 1
        if timing.first_token is None or timing.first_scheduled is None:
            return
        self._end_to_end.observe(now - timing.arrived)
        self._queue_time.observe(timing.first_scheduled - timing.arrived)
        self._prefill_time.observe(timing.first_token - timing.first_scheduled)
        self._decode_time.observe(now - timing.first_token)
        self._inference_time.observe(now - timing.first_scheduled)
        if timing.num_tokens > 1:
            self._per_token.observe((now - timing.first_token) / (timing.num_tokens - 1))
        self._prompt_length.observe(transcript.num_prompt_tokens)
        self._reply_length.observe(timing.num_tokens)
        self._longest_reply.observe(timing.num_tokens)
        self._max_tokens.observe(timing.max_tokens)
        self._n.observe(transcript.params.n)

    async def log_now_and_then(self) -> None:
        while True:
            then, prompt_before, generated_before = time.monotonic(), self._prompt_tokens, self._generation_tokens
            await asyncio.sleep(LOG_INTERVAL_SECONDS)
            load, seconds = self._load, time.monotonic() - then
            busy = self._generation_tokens > generated_before or self._prompt_tokens > prompt_before or load.running
            if busy and not self._engine.options.disable_log_stats:
                logger.info(
                    "%.0f prompt tokens/s, %.1f generated tokens/s, %d running, %d waiting, KV cache %.0f%% full",
                    (self._prompt_tokens - prompt_before) / seconds,
                    (self._generation_tokens - generated_before) / seconds,
                    load.running,
                    load.waiting,
                    100 * load.kv_usage,
                )

    def collect(self) -> Iterator[Metric]:
        engine, load, stats = self._engine, self._load, self._load.stats
        yield self._gauge("vllm:num_requests_running", "Sequences in the batch.", load.running)
        # A step may last seconds, and an endpoint picker must see at once what it has sent meanwhile.
        waiting = load.waiting + self.submitted - load.taken
        yield self._gauge("vllm:num_requests_waiting", "Sequences in the queue.", waiting)
        yield self._gauge("vllm:kv_cache_usage_perc", "Share of KV blocks in use, from 0 to 1.", load.kv_usage)
        yield self._gauge("vllm:cache_config_info", "The KV cache's settings.", 1, self._cache_config())
        totals = [
            ("vllm:prompt_tokens", "Prompt tokens served.", self._prompt_tokens),
            ("vllm:generation_tokens", "Tokens generated.", self._generation_tokens),
            ("vllm:num_preemptions", "Sequences set back for lack of blocks.", stats.preemptions),
            ("vllm:prefix_cache_queries", "Tokens looked up in the prefix cache.", stats.prefix_cache_queries),
            ("vllm:prefix_cache_hits", "Tokens found in the prefix cache.", stats.prefix_cache_hits),
            ("vllm:spec_decode_num_drafts", "Drafts verified.", stats.drafts),
            ("vllm:spec_decode_num_draft_tokens", "Draft tokens verified.", stats.draft_tokens),
            ("vllm:spec_decode_num_accepted_tokens", "Draft tokens accepted.", stats.accepted_tokens),
            ("clearance:encoder_graph_replays", "Encoder graphs replayed.", stats.encoder["replays"]),
            ("clearance:encoder_eager", "Encoder runs outside a graph.", stats.encoder["eager"]),
            ("clearance:encoder_padding_tokens", "Padding in encoder graphs.", stats.encoder["padding_tokens"]),
            ("clearance:encoder_cache_hits", "Encoder items found in its cache.", stats.encoder["cache_hits"]),
            ("clearance:ignored_request_fields", "Unknown fields in requests.", self.ignored_fields.total),
            ("clearance:unenforced_schemas", "Requests whose schema is enforced in part.", self.unenforced_schemas),
        ]
        for name, meaning, total in totals:
            counter = CounterMetricFamily(name, meaning, labels=list(self._labels))
            counter.add_metric(list(self._labels.values()), total)
            yield counter

        positions = range(engine.plan.drafter.num_tokens if engine.plan.drafter else 0)
        accepted = {position: stats.accepted_per_position[position] for position in positions}
        steps = {mode: stats.steps[mode] for mode in _MODES}
        drafter_steps = {mode: stats.drafter_steps[mode] for mode in _MODES}
        yield self._counters("vllm:request_success", "Sequences finished.", "finished_reason", self._finished)
        yield self._counters(
            "vllm:spec_decode_num_accepted_tokens_per_pos", "By place in a draft.", "position", accepted
        )
        yield self._counters("clearance:steps", "Steps, by how they ran.", "mode", steps)
        yield self._counters("clearance:drafter_steps", "The drafter's steps, by how they ran.", "mode", drafter_steps)
        yield self._counters("clearance:kernel_fallbacks", "Times torch stood in for a C kernel.", "op", load.fallbacks)

    def _cache_config(self) -> dict[str, str]:
        plan = self._engine.plan
        settings = {
            "block_size": plan.block_size,
            "cache_dtype": plan.kv_cache_dtype,
            "enable_prefix_caching": plan.enable_prefix_caching,
            "gpu_memory_utilization": plan.gpu_memory_utilization,
            "num_gpu_blocks": plan.memory.kv_blocks,
        }
        return {name: str(value) for name, value in settings.items()}

    def _gauge(self, name: str, meaning: str, value: float, extra: dict[str, str] | None = None) -> Metric:
        labels = self._labels | (extra or {})
        gauge = GaugeMetricFamily(name, meaning, labels=list(labels))
        gauge.add_metric(list(labels.values()), value)
        return gauge

    def _counters(self, name: str, meaning: str, label: str, totals: Mapping[Any, int]) -> Metric:
        counter = CounterMetricFamily(name, meaning, labels=[*self._labels, label])
        for key, total in totals.items():
            counter.add_metric([*self._labels.values(), str(key)], total)
        return counter
