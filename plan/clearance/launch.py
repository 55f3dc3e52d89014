"""The runtime's way in: from `clearance serve` arguments or `LLM` keywords to options and a complete Plan."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from clearance.engines.native.arguments import config_path, flag_words, read
from clearance.engines.native.decide import WAIVE_VARIABLE
from clearance.engines.native.encoder import may_leave_out_tower
from clearance.engines.native.flags import TABLE
from clearance.engines.native.options import Options
from clearance.facts.hardware import Hardware
from clearance.facts.hub import HubConfig
from clearance.facts.model import Facts, Missing, ModelFacts
from clearance.findings import Denied, Finding, Severity, has_error
from clearance.flags.conversion import nearest
from clearance.flags.parser import CONFIG_UNREAD, INVALID_VALUE, UNKNOWN_FLAG
from clearance.flags.words import MAX_CONFIG_BYTES
from clearance.inputs.settings import Settings, flag_name
from clearance.inputs.workload import Workload
from clearance.loader import FactLoader
from clearance.plan import EngineDrafter, EngineEncoder, EngineGraphs, EngineLora, EnginePlan, Plan
from clearance.resolve import draft_name, judge, resolve


@dataclass(frozen=True)
class Decision:
    plan: EnginePlan
    findings: tuple[Finding, ...]  # adjustments and warnings, for the log


@dataclass(frozen=True)
class Launch:
    """Every method raises `Denied` where the engine must not start."""

    workload: Workload = field(repr=False)  # its arguments and variables may hold keys
    options: Options
    draft_model: str | None  # a checkpoint to load beside the target's

    @classmethod
    def from_argv(cls, argv: Sequence[str], env: Mapping[str, str] = os.environ) -> "Launch":
        workload = Workload(
            engine="clearance",
            fields=Settings(args_field="arguments", has_fields=False),
            args=tuple(argv),
            env=dict(env),
            in_pod=True,
            waive=frozenset(env.get(WAIVE_VARIABLE, "").split(",")),
        )
        if path := config_path(workload):
            workload = replace(workload, files={path: _config_text(path)})
        reading = read(workload)
        # Admission may pass a file that it cannot see. Here nobody will read it later.
        unread = [replace(one, severity=Severity.ERROR) for one in reading.findings if one.rule == CONFIG_UNREAD.id]
        findings = judge([*reading.findings, *unread], workload, reading.settings)
        if has_error(findings) or reading.model is None:
            raise _denied(findings)
        is_mtp = str(reading.settings.get("speculative_config.method")).endswith("mtp")
        options = Options.from_settings(reading.model, reading.settings, env)
        return cls(workload, options, None if is_mtp else draft_name(reading.settings))

    @classmethod
    def from_keywords(cls, model: str | os.PathLike[str], **keywords: Any) -> "Launch":
        """Keywords are the flags with underscores. None means unset."""
        argv, faults = [os.fspath(model)], []
        for key, value in keywords.items():
            flag = TABLE.flags.get(flag_name(key))
            if value is None:
                continue
            if flag is None or (key == "enable_chunked_prefill" and value is False):
                faults.append(_refused_keyword(key, value))
            else:
                argv += flag_words(key, value)
        if faults:
            raise Denied(faults)
        return cls.from_argv(argv)

    def without_images(self, model: ModelFacts) -> "Launch | None":
        """The same launch for text only, if it may fall back to that."""
        if not may_leave_out_tower(model, read(self.workload).settings):
            return None
        return replace(self, workload=replace(self.workload, args=(*self.workload.args, "--language-model-only")))

    def facts(self) -> Facts:
        return FactLoader(HubConfig.from_env(deadline=30), local=True).facts_for(self.workload)

    def resolve(self, facts: Facts, hardware: Hardware, cache_bytes: int | None = None) -> Decision:
        """`cache_bytes` is the memory that one rank was measured to have left for its caches."""
        cache_bytes = self.options.kv_cache_memory_bytes or cache_bytes
        resolution = resolve(self.workload, facts, hardware, cache_bytes=cache_bytes)
        if resolution.plan is None:
            raise _denied(resolution.findings)
        # Admission may pass a plan with holes in it, for missing facts or under a waiver. The engine cannot.
        plan = resolution.plan
        has_holes = isinstance(facts.target, Missing) or None in (
            plan.dtype,
            plan.max_model_len,
            plan.max_num_seqs,
            plan.max_num_batched_tokens,
            plan.attention_backend,
            plan.graphs.capture_sizes,
            plan.pooling.width if plan.pooling else 0,
            plan.lora.max_rank if plan.lora else 0,
        )
        if has_holes:
            raise Denied(resolution.findings)
        return Decision(_complete(plan), resolution.findings)


def _config_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except (OSError, ValueError) as error:
        message = f"--config {path} cannot be read: {error}"
        raise Denied([INVALID_VALUE("--config", message, "name a YAML file in UTF-8")]) from None


def _denied(findings: Sequence[Finding]) -> Denied:
    return Denied(finding for finding in findings if finding.severity is Severity.ERROR)


def _refused_keyword(key: str, value: object) -> Finding:
    absence = TABLE.explain(flag_name(f"no_{key}" if value is False else key))
    close = nearest(key, (flag.key for flag in TABLE.flags.values()))
    fix = absence.fix if absence else f"use {close}" if close else "remove it"
    return UNKNOWN_FLAG(key, f"{TABLE.engine} does not take {key}{absence.reason if absence else ''}", fix)


def _complete(plan: Plan) -> EnginePlan:
    """The same values, under types that promise the runtime no None."""
    values: dict[str, Any] = {**vars(plan), "graphs": EngineGraphs(**vars(plan.graphs))}
    if plan.drafter:
        drafter: dict[str, Any] = {**vars(plan.drafter), "graphs": EngineGraphs(**vars(plan.drafter.graphs))}
        values["drafter"] = EngineDrafter(**drafter)
    if plan.encoder:
        values["encoder"] = EngineEncoder(**vars(plan.encoder))
    if plan.lora:
        values["lora"] = EngineLora(**vars(plan.lora))
    return EnginePlan(**values)
