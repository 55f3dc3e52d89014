"""LoRA: the model, the flags, and each adapter's adapter_config.json. vLLM loads adapters after everything else."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from clearance.engines.vllm.implied import MAX_RANK, allowed_ranks, rank_of
from clearance.engines.vllm.releases import behaviours as b
from clearance.engines.vllm.rules.server import NEEDS_FLAG
from clearance.engines.vllm.scenario import Scenario, settings_rule
from clearance.facts.model import Gap, Missing
from clearance.findings import Finding
from clearance.flags.conversion import shown
from clearance.flags.parser import INVALID_VALUE
from clearance.inputs import adapters
from clearance.inputs.peft import HARMLESS_INITS, REQUIRED
from clearance.rules.lora import MERGE, NO_LORA, RANK, REFUSED, beyond_those_read, field_of, malformed, unread
from clearance.values import one_of

ENABLE = "enable_lora"
_HEADS = ("classifier", "score")
_VARIANTS = ("lora_bias", "alora_invocation_tokens", "layer_replication", "use_bdlora", "use_qalora")


@settings_rule
def model_takes_adapters(s: Scenario) -> Iterator[Finding]:
    if not (s.model and s.traits is not None and s.settings.get(ENABLE)):
        return
    if "lora" not in s.traits:
        message = f"{s.model.architecture} does not declare LoRA support in {s.engine}"
        is_proven = s.own_architecture is not None and not s.may_be_in_mistral_format
        finding = s.report(NO_LORA, ENABLE, message, proven=is_proven)
        yield (
            replace(finding, fix="merge the adapters into the model's weights") if s.case.workload.adapters else finding
        )
        return
    key = "enable_expert_parallel"
    is_spread = s.model.num_experts and s.settings.get(key) and s.ranks("tensor") * s.ranks("data") > 1
    if is_spread and s.has(b.EXPERT_LORA_REFUSES_SPREADING) and "lora_target_modules" not in s.settings:
        message = f"{s.engine} has no LoRA for experts under expert parallelism"
        yield s.report(NO_LORA, key, message, False, proven=s.is_sure("lora_target_modules"))


@settings_rule
def limit_is_a_listed_rank(s: Scenario) -> Iterator[Finding]:
    """Later releases list them as the flag's choices, and the parser has refused any other by now."""
    limit, allowed = s.number(MAX_RANK), allowed_ranks(s)
    if s.settings.get(ENABLE) and limit is not None and limit not in allowed:
        message = f"--max-lora-rank takes {one_of([str(rank) for rank in allowed])}, not {limit}"
        yield s.report(INVALID_VALUE, MAX_RANK, message, next((rank for rank in allowed if rank > limit), allowed[-1]))


@settings_rule
def adapters_are_listed_rightly(s: Scenario) -> Iterator[Finding]:
    items = adapters.listed(s.settings)
    if items and not s.settings.get(ENABLE) and s.is_sure(ENABLE):
        yield s.report(NEEDS_FLAG, ENABLE, "--lora-modules needs --enable-lora", True)
    yield from malformed(s.case)
    yield from beyond_those_read(s.case)


@settings_rule
def adapters_load(s: Scenario) -> Iterator[Finding]:
    ranks: dict[str, int] = {}
    for adapter in s.case.workload.adapters or adapters.adapters(s.settings):
        found = s.case.adapters.get(adapter.path, Missing(Gap.OFFLINE))
        if isinstance(found, Missing):
            yield unread(s.case, adapter, found)
            continue
        ranks[adapter.name] = rank_of(s, found.config)
        if refused := list(_refused(s, found.config)):
            message = f"{s.engine} refuses the adapter {shown(adapter.name)}, which {' and '.join(refused)}"
            yield REFUSED(field_of(s.case, adapter), message, MERGE)
    limit = s.number(MAX_RANK) or s.release.default(MAX_RANK)
    name, rank = max(ranks.items(), key=lambda item: item[1], default=("", 0))
    if limit and rank > limit and s.is_sure(MAX_RANK):
        enough = next((allowed for allowed in allowed_ranks(s) if allowed >= rank), None)
        message = f"the adapter {shown(name)} has rank {rank:,}, and --max-lora-rank is {limit}"
        fix = s.settings.fix(MAX_RANK, enough) if enough else "merge the adapter into the model's weights"
        yield RANK(s.settings.field(MAX_RANK), message, fix)


def _refused(s: Scenario, config: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"has no {key}" for key in REQUIRED if key not in config)
    if config.get("use_dora"):
        yield "sets use_dora"
    saved, allowed = config.get("modules_to_save"), _HEADS if s.has(b.ADAPTERS_MAY_SAVE_HEADS) else ()
    if isinstance(saved, list) and any(module not in allowed for module in saved):
        yield "sets modules_to_save"
    if (
        config.get("bias", "none") != "none"
        and not s.settings.get("enable_lora_bias")
        and s.is_sure("enable_lora_bias")
    ):
        yield "trains biases"
    if s.has(b.PEFT_VARIANTS_ARE_CHECKED):
        yield from (f"sets {key}" for key in _VARIANTS if config.get(key))
        init = config.get("init_lora_weights")
        if isinstance(init, str) and init.lower() not in HARMLESS_INITS:
            yield f"has init_lora_weights {shown(init)}"
