"""What is wrong with a list of LoRA adapters in any engine. Each engine's rules call these, and add their own."""

import re
from collections.abc import Iterable, Iterator

from clearance.case import Case
from clearance.facts.model import Gap, Missing, ModelFacts
from clearance.findings import Finding, Severity, rule
from clearance.flags.conversion import shown
from clearance.flags.parser import INVALID_VALUE
from clearance.inputs import adapters
from clearance.inputs.adapters import KEY, MAX_ADAPTERS, Adapter, base_of

NO_LORA = rule("lora-unsupported", "model", "error", "The engine has no LoRA for the architecture, or for its experts.")
RANK = rule("lora-rank-too-high", "arguments", "error", "An adapter's rank is above the most that the slots hold.")
REFUSED = rule("lora-adapter-refused", "model", "error", "The adapter uses a PEFT feature that the engine refuses.")
NOT_FOUND = rule("lora-adapter-not-found", "model", "warning", "The hub has no such adapter.")
UNCHECKED = rule("lora-adapter-unchecked", "model", "unchecked", "An adapter's config could not be read.")
NAME_TAKEN = rule("lora-name-taken", "model", "error", "An adapter has the name of another, or of the model.")
OTHER_BASE = rule("lora-other-base-model", "model", "error", "The adapter was trained for a model of another shape.")

MERGE = "merge it into the model's weights, or train a plain LoRA"
_CAUSES = {
    Gap.NO_ACCESS: ("the hub refuses access to it", "give this check a token in HF_TOKEN"),
    Gap.HUB_DOWN: ("the hub did not answer", "try again, or check HF_ENDPOINT and the network"),
    Gap.OFFLINE: ("the check is offline", "go online, or pass --models DIR"),
    Gap.UNREADABLE: ("its adapter_config.json is not usable", "point at an adapter in PEFT's format"),
}
_ONLY_IN_POD = ("only the pod can read it", "see that its r is at most --max-lora-rank")
_SIZE = re.compile(r"(?<![a-z\d.])\d{1,4}(?:\.\d{1,2})?[bm](?![a-z\d])")


def field_of(case: Case, adapter: Adapter, part: str = "source") -> str:
    return f"{adapter.field}.{part}" if adapter.field else case.settings.field(KEY)


def malformed(case: Case) -> Iterator[Finding]:
    if item := next((item for item in adapters.listed(case.settings) if adapters.parse(item) is None), None):
        message = f"{shown(item)} is neither NAME=PATH, with no comma, nor JSON with a name and a path"
        yield INVALID_VALUE(case.settings.field(KEY), message, "give each adapter as an argument of its own, NAME=PATH")


def beyond_those_read(case: Case) -> Iterator[Finding]:
    if (count := len(adapters.listed(case.settings))) > MAX_ADAPTERS:
        message = f"only the first {MAX_ADAPTERS} of {count:,} adapters were read"
        yield UNCHECKED(case.settings.field(KEY), message, "check the others in a run of their own")


def taken_names(case: Case, listed: Iterable[Adapter]) -> Iterator[Finding]:
    taken = dict.fromkeys(case.settings.get("served_model_name") or [case.reading.model], "the model")
    for adapter in listed:
        if adapter.name in taken:
            message = f"{taken[adapter.name]} is also served as {adapter.name}, and a request reaches only one of them"
            yield NAME_TAKEN(field_of(case, adapter, "name"), message, "rename the adapter")
        taken.setdefault(adapter.name, "an earlier adapter")


def unread(case: Case, adapter: Adapter, missing: Missing) -> Finding:
    """A folder that is not here proves nothing: a sidecar may fill it, or it may be part of the engine's image."""
    field, workload = field_of(case, adapter), case.workload
    if adapter.field and (proven := _proven_absent(case, adapter, missing)):
        return proven
    cause, fix = _CAUSES.get(missing.gap, _ONLY_IN_POD)
    if missing.gap is Gap.NOT_FOUND and (adapter.repository or not adapter.path.startswith(("/", "."))):
        source = adapter.repository or adapter.path
        message = f"the hub has no {shown(source)} that this check may see, for the adapter {shown(adapter.name)}"
        # The name may also be a folder under the container's working directory.
        severity = Severity.UNCHECKED if workload.own_hub_access and not workload.in_pod else None
        return NOT_FOUND(field, message, "correct the name, or give a folder's whole path", severity=severity)
    detail = f" ({missing.detail})" if missing.detail and missing.gap in _CAUSES else ""
    return UNCHECKED(field, f"the rank and features of {shown(adapter.name)} are not checked: {cause}{detail}", fix)


def _proven_absent(case: Case, adapter: Adapter, missing: Missing) -> Finding | None:
    """In `spec.adapters` a hub id is no folder, and a mounted folder is the same for the engine."""
    workload, is_on_hub = case.workload, adapter.repository or not adapter.path.startswith("/")
    sees_all = workload.in_pod or not workload.own_hub_access if is_on_hub else workload.in_pod and adapter.is_mounted
    if not sees_all:
        return None
    cause = {
        Gap.NOT_FOUND: missing.detail,
        Gap.UNREADABLE: f"it has no usable adapter_config.json ({missing.detail})",
        Gap.NO_ACCESS: "the hub refuses the pod access to it" if workload.in_pod else None,
    }.get(missing.gap)
    fix = "correct the source" + ", or give a token in model.tokenSecretRef if it is private" * bool(is_on_hub)
    message = f"the adapter {shown(adapter.name)} cannot be loaded: {cause}"
    return NOT_FOUND(field_of(case, adapter), message, fix, severity=Severity.ERROR) if cause else None


def other_bases(case: Case) -> Iterator[Finding]:
    """Names differ among copies, quantisations and fine-tunes that all take the adapter, so shapes decide."""
    for adapter in case.workload.adapters:
        found = case.adapters.get(adapter.path)
        name = base_of(found.config) if isinstance(found, ModelFacts) else None
        if not name:
            continue
        field, fix = f"{adapter.field}.source", f"serve {name}, or use an adapter that was trained for this model"
        said = f"the adapter {adapter.name} was trained for {name}"
        base, own = case.adapter_bases.get(name), case.workload.facts_id or case.reading.model or ""
        if base and case.model:
            if difference := _difference(base, case.model):
                is_proven = base.hidden_size != case.model.hidden_size  # every adapted matrix has that width
                yield OTHER_BASE(field, f"{said}, {difference}", fix, severity=None if is_proven else Severity.WARNING)
        elif _sizes(name) and _sizes(own) and _sizes(name).isdisjoint(_sizes(own)):
            yield OTHER_BASE(field, f"{said}, whose name gives another size", fix, severity=Severity.WARNING)


def _difference(base: ModelFacts, model: ModelFacts) -> str | None:
    if not (base.hidden_size and model.hidden_size):
        return None
    for key in ("hidden_size", "num_hidden_layers", "intermediate_size", "num_key_value_heads"):
        theirs, ours = base.number(key), model.number(key)
        if theirs and ours and theirs != ours:
            return f"whose {key} is {theirs:,} and not {ours:,}"
    return None


def _sizes(name: str) -> set[str]:
    return set(_SIZE.findall(name.rpartition("/")[2].lower()))
