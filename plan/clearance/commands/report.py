"""Results for a terminal: the findings, what was asked beside what will run, and a bar of each GPU's memory."""

import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from clearance.engines.registry import ENGINES
from clearance.findings import Finding, Severity
from clearance.inputs.settings import Settings
from clearance.plan import Graphs, Memory, Plan
from clearance.sources.inputs import Inputs
from clearance.sources.results import Result
from clearance.values import short_list, size

BOLD, DIM, RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
_COLOURS = {Severity.ERROR: RED, Severity.ADJUSTMENT: MAGENTA, Severity.WARNING: YELLOW, Severity.UNCHECKED: CYAN}
PARTS = {"weights": (BLUE, "█#"), "runtime": (YELLOW, "▓+"), "cache": (GREEN, "▒="), "unused": (DIM, "·.")}
_MARGIN = " " * 14
_BAR_WIDTH = 56


class Report:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.coloured = (stream.isatty() or bool(os.environ.get("FORCE_COLOR"))) and not os.environ.get("NO_COLOR")
        self.unicode = "utf" in (stream.encoding or "").lower()
        self.width = max(60, min(shutil.get_terminal_size((110, 24)).columns, 120))

    def result(self, result: Result, *, with_plan: bool) -> None:
        subject, resolution = result.subject, result.resolution
        plan = resolution.plan
        verdict = self._paint("ADMITTED", BOLD, GREEN) if resolution.admitted else self._paint("DENIED", BOLD, RED)
        if resolution.admitted and plan is None:
            verdict = self._paint("UNCHECKED", BOLD, CYAN)
        where = ", ".join(filter(None, (subject.container and f"container {subject.container}", result.where())))
        self._print(f"{verdict}  {self._paint(result.title, BOLD)}  {self._paint(where, DIM)}".rstrip())
        for finding in result.new:
            self._finding(finding, result.where(finding))
        for what, findings in (("in the baseline", result.known), ("silenced", result.silenced)):
            if findings:
                rules = ", ".join(sorted({finding.rule for finding in findings}))
                self._print(f"  {self._paint(f'{len(findings)} {what}: {rules}', DIM)}")
        if plan and with_plan:
            self._plan(plan, resolution.settings, resolution.gpu_count)
            self._memory(plan)
        if result.new or with_plan:
            self._print()

    def summary(self, results: Sequence[Result], inputs: Inputs) -> None:
        denied = sum(not result.resolution.admitted for result in results)
        parts = [f"{len(results) - denied} admitted", self._paint(f"{denied} denied", *([BOLD, RED] if denied else []))]
        if unchecked := sum(result.resolution.admitted and result.resolution.plan is None for result in results):
            parts[0] += f" ({unchecked} unchecked)"
        if any(result.known is not None for result in results):
            new, known = sum(len(one.new) for one in results), sum(len(one.known or ()) for one in results)
            parts.append(f"{new} new finding{'s' * (new != 1)}, {known} in the baseline")
        if silenced := sum(len(result.silenced) for result in results):
            parts.append(f"{silenced} finding{'s' * (silenced > 1)} silenced")
        if inputs.passed_over:
            parts.append(f"{inputs.passed_over} document{'s' * (inputs.passed_over > 1)} with no engine passed over")
        if inputs.unreadable:
            parts.append(self._paint(f"{len(inputs.unreadable)} unreadable", BOLD, RED))
        self._print(", ".join(parts))

    def lines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._print(line)

    def _finding(self, finding: Finding, where: str) -> None:
        label = self._paint(f"{finding.severity:<10}", BOLD, _COLOURS[finding.severity])
        self._print(f"\n  {label}  {self._paint(finding.field, BOLD)}  {self._paint(finding.rule, DIM)}")
        if where:
            self._print(_MARGIN + self._paint(f"at {where}", DIM))
        for line in self._wrap(finding.message):
            self._print(_MARGIN + line)
        for line in self._wrap(f"fix: {finding.fix}"):
            self._print(_MARGIN + self._paint(line, GREEN))

    def _plan(self, plan: Plan, settings: Settings, gpus: int) -> None:
        engine = " ".join(filter(None, (ENGINES[plan.engine].title, plan.version)))
        device = f" on {f'{gpus} x ' * (gpus > 1)}{plan.accelerator}" if plan.accelerator else ""
        if (nodes := settings.get("nnodes", 1)) > 1:
            device += f" in each of {nodes} pods"
        rows = [
            (label, _shown(asked, ""), _shown(actual, "not known")) for label, asked, actual in _rows(plan, settings)
        ]
        width = max(len("asked"), *(len(asked) for _, asked, _ in rows))
        self._print(f"\n  {self._paint(engine + device, BOLD)}")
        self._print(self._paint(f"  {'':<18}  {'asked':<{width}}  will run", DIM))
        for label, asked, actual in rows:
            changed = asked not in ("", "auto", actual)
            style = [BOLD, MAGENTA] if changed else [DIM] if actual == "not known" else []
            self._print(f"  {label:<18}  {asked:<{width}}  {self._paint(actual, *style)}")

    def _memory(self, plan: Plan) -> None:
        memory = plan.memory
        if memory.weights_bytes is None:
            return
        if not memory.device_bytes:
            per_token = f", and {size(memory.kv_bytes_per_token or 0)} of cache a token"
            per_token = ", and no KV cache" if not plan.has_cache else per_token
            self._print(f"\n  About {size(memory.weights_bytes)} of weights on each rank{per_token}")
            return
        tokens = f" ({memory.kv_tokens:,} tokens)" if memory.kv_tokens else ""
        counts = _parts(memory)
        legend = [f"{self._key(name)} {size(count)}{tokens * (name == 'cache')}" for name, count in counts if count]
        holder = "rank" if (plan.accelerator or "").startswith("cpu") else "GPU"
        self._print(f"\n  {self._paint(f'Memory of each {holder}', BOLD)}, estimated")
        self._print(f"  {self._bar(memory, _BAR_WIDTH)}  {size(memory.device_bytes)}\n  {'   '.join(legend)}")

    def _bar(self, memory: Memory, width: int) -> str:
        counts = _parts(memory)
        total, filled, drawn, bar = sum(count for _, count in counts), 0, 0, ""
        for name, count in counts:
            filled += count
            cells = round(width * filled / total) - drawn
            drawn += cells
            bar += self._cells(name, cells)
        return bar

    def _key(self, part: str) -> str:
        return f"{self._cells(part, 1)} {part}"

    def _cells(self, part: str, count: int) -> str:
        colour, glyphs = PARTS[part]
        return self._paint(glyphs[0 if self.unicode else 1] * count, colour)

    def _wrap(self, text: str) -> list[str]:
        return textwrap.wrap(text, self.width - len(_MARGIN), break_long_words=False, break_on_hyphens=False)

    def _paint(self, text: str, *codes: str) -> str:
        text = text if text.isprintable() else ascii(text)  # a name may hold escape sequences of its own
        return f"\033[{';'.join(codes)}m{text}\033[0m" if self.coloured and codes and text else text

    def _print(self, line: str = "") -> None:
        encoding = self.stream.encoding or "utf-8"
        print(line.encode(encoding, "replace").decode(encoding), file=self.stream)


def _parts(memory: Memory) -> list[tuple[str, int]]:
    used = [memory.weights_bytes or 0, memory.overhead_bytes or 0, memory.estimated_cache_bytes or 0]
    return list(zip(PARTS, [*used, max((memory.device_bytes or 0) - sum(used), 0)], strict=True))


def _rows(plan: Plan, settings: Settings) -> Iterator[tuple[str, Any, Any]]:
    ask = settings.get
    yield "dtype", ask("dtype"), plan.dtype
    if plan.quantization:
        yield "quantisation", ask("quantization"), plan.quantization
    if pooling := plan.pooling:
        yield "pooling", None, pooling.modes and f"{' + '.join(pooling.modes)}, to {pooling.task}"
    if plan.has_cache:
        yield "KV cache dtype", ask("kv_cache_dtype"), plan.kv_cache_dtype
    yield "context length", "auto" if ask("max_model_len") == -1 else ask("max_model_len"), plan.max_model_len
    yield "requests a step", ask("max_num_seqs"), plan.max_num_seqs
    yield "tokens a step", ask("max_num_batched_tokens"), plan.max_num_batched_tokens
    yield "attention backend", ask("attention_backend"), plan.attention_backend
    yield "graph mode", ask("compilation_config.cudagraph_mode"), plan.graphs.mode
    yield "capture sizes", ask("compilation_config.cudagraph_capture_sizes"), plan.graphs.capture_sizes
    if plan.drafter:
        yield "speculation", ask("speculative_config.method"), plan.drafter.method
        yield "draft tokens", ask("speculative_config.num_speculative_tokens"), plan.drafter.num_tokens
        yield "drafter's graphs", None, _graphs(plan.drafter.graphs)
    if plan.encoder:
        yield "encoder graphs", ask("compilation_config.cudagraph_mm_encoder"), plan.encoder.cudagraph
    if plan.encoder and plan.encoder.cudagraph:
        yield "encoder budgets", ask("compilation_config.encoder_cudagraph_token_budgets"), plan.encoder.token_budgets


def _graphs(graphs: Graphs) -> str | None:
    return f"{graphs.mode} {short_list(graphs.capture_sizes)}" if graphs.capture_sizes else graphs.mode


def _shown(value: Any, absent: str) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list | tuple):
        return short_list(value) if value else "none"
    return absent if value is None else f"{value:,}" if isinstance(value, int) else str(value)
