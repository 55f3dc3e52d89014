"""The slots that our engine keeps for LoRA adapters, and whether each listed adapter can go in one."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from clearance.case import Case
from clearance.engines.native.adaptable import adaptable, why_fixed
from clearance.engines.native.architecture import architecture_of
from clearance.engines.native.lora_flags import MOST_RANK
from clearance.engines.native.model_rules import USE_VLLM
from clearance.engines.native.weights import MOST_COUNTED_LAYERS
from clearance.facts.model import Gap, Missing, ModelFacts
from clearance.findings import Finding, Severity
from clearance.flags.conversion import shown
from clearance.flags.parser import INVALID_VALUE
from clearance.inputs import adapters, peft
from clearance.inputs.adapters import DEFAULT_RANK, KEY, MAX_ADAPTERS, MOST_SLOTS, Adapter
from clearance.inputs.settings import flag_name
from clearance.plan import Lora
from clearance.rules import lora as shared

ENABLE, RANK, SLOTS, HELD, DTYPE = "enable_lora", "max_lora_rank", "max_loras", "max_cpu_loras", "lora_dtype"


def choose_lora(case: Case, dtype: str | None) -> tuple[Lora | None, list[Finding]]:
    settings = case.settings
    if not settings.get(ENABLE):
        return None, list(_needing_lora(case))
    listed = case.workload.adapters or adapters.every(settings)
    found = {one: case.adapters.get(one.path) for one in listed}
    ranks = {one.name: peft.highest_rank(facts.config) for one, facts in found.items() if isinstance(facts, ModelFacts)}
    slots = settings.get(SLOTS) or min(max(len(listed), 1), MOST_SLOTS, settings.get(HELD) or MOST_SLOTS)
    needed = min(max([DEFAULT_RANK, *ranks.values()]), MOST_RANK)
    is_all_read = all(isinstance(facts, ModelFacts) for facts in found.values())
    lora = Lora(
        max_loras=slots,
        max_cpu_loras=settings.get(HELD) or max(slots, len(listed)),
        max_rank=settings.get(RANK) or (needed if is_all_read else None),
        dtype=dtype if settings.get(DTYPE, "auto") == "auto" else settings.get(DTYPE),
    )
    findings = [*shared.malformed(case), *_item_faults(case), *shared.taken_names(case, listed)]
    findings += [*shared.other_bases(case), *_limit_faults(case, lora, ranks)]
    if None in found.values():  # the engine itself reads them all
        findings += shared.beyond_those_read(case)
    for adapter, facts in islice(found.items(), MAX_ADAPTERS):
        if isinstance(facts, ModelFacts):
            findings += _config_faults(case, adapter, facts.config)
        else:
            findings.append(shared.unread(case, adapter, facts or Missing(Gap.OFFLINE)))
    return lora, findings


def _needing_lora(case: Case) -> Iterator[Finding]:
    settings = case.settings
    for key in (KEY, RANK, SLOTS, HELD, DTYPE):
        if settings.get(key) and settings.known(ENABLE):
            message = f"{flag_name(key)} needs --enable-lora"
            yield INVALID_VALUE(settings.field(key), message, f"{settings.fix(ENABLE, True)}, or remove it")


def _item_faults(case: Case) -> Iterator[Finding]:
    for item in adapters.listed(case.settings):
        if fault := adapters.parse(item) and adapters.fault_in(item):
            fix = "write NAME=PATH, or JSON with a name, a path and perhaps a base_model_name"
            yield INVALID_VALUE(case.settings.field(KEY), f"{shown(item)} {fault}", fix)


def _limit_faults(case: Case, lora: Lora, ranks: Mapping[str, int]) -> Iterator[Finding]:
    settings = case.settings
    if lora.max_cpu_loras < lora.max_loras:
        message = f"--max-cpu-loras is {lora.max_cpu_loras}, and cannot be below --max-loras, which is {lora.max_loras}"
        yield INVALID_VALUE(settings.field(HELD), message, settings.fix(HELD, lora.max_loras))
    name, rank = max(ranks.items(), key=lambda item: item[1], default=("", 0))
    if rank > (limit := lora.max_rank or MOST_RANK):
        message = f"the adapter {shown(name)} has rank {rank:,}, and --max-lora-rank is {limit}"
        fix = settings.fix(RANK, rank) if rank <= MOST_RANK else "merge the adapter into the model's weights"
        yield shared.RANK(settings.field(RANK), message, fix)


def _config_faults(case: Case, adapter: Adapter, config: Mapping[str, Any]) -> Iterator[Finding]:
    field, said = shared.field_of(case, adapter), f"the adapter {shown(adapter.name)}"
    if reasons := list(peft.not_plain(config)):
        yield shared.REFUSED(field, f"Clearance's engine refuses {said}, which {' and '.join(reasons)}", shared.MERGE)
        return
    if unknown := peft.unknown_keys(config):
        message = f"{said} sets {shown(unknown[0])}, which PEFT 0.22 does not have, and is served as a plain LoRA"
        yield shared.REFUSED(field, message, "remove the key if it is only a note", severity=Severity.WARNING)
    model, targets = case.model, config["target_modules"]
    if not (model and architecture_of(model) and isinstance(targets, list)):
        return
    if not (model.hidden_size and 0 < len(model.layer_kinds) <= MOST_COUNTED_LAYERS):
        return
    kinds = {name.rpartition(".")[2] for name in adaptable(model)}
    is_narrowed = config.get("exclude_modules") or config.get("layers_to_transform") is not None
    fixed = next(filter(None, map(why_fixed, targets)), None)
    if fixed and (model.is_mla or model.num_experts) and not is_narrowed:
        message = f"{said} targets {fixed}, for which Clearance's engine has no LoRA"
        yield shared.NO_LORA(field, message, f"merge it into the model's weights, or {USE_VLLM}")
    elif kinds.isdisjoint(target.rpartition(".")[2] for target in targets):
        message = f"{said} targets {shown(', '.join(targets))}, and {model.architecture} has no such layer to adapt"
        yield shared.OTHER_BASE(field, message, "use an adapter that was trained for this model")
