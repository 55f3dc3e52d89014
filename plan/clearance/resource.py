"""From an InferenceService, as the API server would judge it, to a Workload."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from difflib import get_close_matches
from functools import cache
from itertools import islice
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_snake
from pydantic_core import ErrorDetails

from clearance.facts.hardware import mig_memory, named, resource_name
from clearance.findings import Finding, rule
from clearance.inputs import adapters, claims, containers, exposure, groups, locations, spreading
from clearance.inputs.exposure import LABEL_FIX, LABEL_KEY, LABEL_VALUE
from clearance.inputs.limits import MAX_FINDINGS, MAX_NAME, Budget
from clearance.inputs.settings import CONFLICT, FIELDS, Setting, Settings, flag_name
from clearance.inputs.workload import Workload
from clearance.rules.facts import unresolved_values
from clearance.spec import API_VERSION, Spec
from clearance.values import human_int, quantity

UNKNOWN_FIELD = rule("unknown-field", "arguments", "error", "The resource has no such field.")
INVALID_FIELD = rule("invalid-field", "arguments", "error", "A field is missing, or its value is not allowed.")
RESERVED = rule("pod-name-reserved", "pod", "error", "A `pod` field uses a name that the operator needs for itself.")

PVC_MOUNT = locations.MODEL_MOUNT
NAME_PATTERN = r"^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$"  # it also names the Service
# Resources that count devices. Those that qualify one, such as nvidia.com/gpumem, are the user's own affair.
_DEVICE = re.compile(
    r"[^/]+/([pv]?gpu(\.shared)?|mig-.+|tpu|npu|gaudi|neuron(core|device)?|Ascend\d+[A-Z]?\d?)|gpu\.intel\.com/(i915|xe)"
)
_FRACTION = re.compile(r"\.\d*[1-9]|(?<!000)m$")
_METADATA = """name generateName namespace labels annotations finalizers ownerReferences uid resourceVersion generation
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink""".split()  # noqa: SIM905
_CONTAINERS = ("engine", "check", "clearance-adapters")
_ATTRIBUTES = {key: [to_snake(part) for part in path.split(".")] for key, path in FIELDS.items()}


def parse(resource: Mapping[str, Any]) -> tuple[Spec | None, list[Finding]]:
    """The spec of a whole resource, or None with the reasons."""
    spec, findings = parse_spec(resource.get("spec"))
    findings = [*islice(_envelope_faults(resource), MAX_FINDINGS), *findings, *_group_name_faults(resource, spec)]
    return (None if findings else spec), findings


def parse_spec(spec: object) -> tuple[Spec | None, list[Finding]]:
    try:
        return Spec.model_validate(_without_nulls(spec or {}, Spec)), []
    except ValidationError as failure:
        errors = failure.errors(include_url=False)[:MAX_FINDINGS]
        by_field = {finding.field: finding for finding in map(_describe, errors)}
        return None, list(by_field.values())


def claim_of(source: str) -> str | None:
    """The claim in pvc://claim/path. It is mounted at PVC_MOUNT."""
    return locations.locate(source, "", PVC_MOUNT).claim


def gpu_resource(spec: Spec) -> str:
    return spec.hardware.resource_name or resource_name(spec.hardware.accelerator)


def claims_gpus(spec: Spec) -> bool:
    """Whether dynamic resource allocation supplies the GPUs, in place of `gpu_resource`."""
    if not claims.supply_gpus(spec, gpu_resource(spec)):
        return False
    return not (spec.hardware.accelerator and named(spec.hardware.accelerator).is_cpu)


def with_pins(spec: Mapping[str, Any], pinned: Mapping[str, str]) -> dict[str, Any]:
    """A spec's JSON with `Resolution.pinned` in its fields, for the check inside the pod, which can pin nothing."""
    values = deepcopy(dict(spec))
    for key, value in pinned.items():
        if key in FIELDS:
            *sections, name = FIELDS[key].split(".")
            _section(values, sections)[name] = value
        elif key.isupper():
            _section(values, ["pod"]).setdefault("env", []).append({"name": key, "value": value})
        else:
            _section(values, ["engine"]).setdefault("args", []).append(f"{flag_name(key)}={value}")
    return values


def _section(values: dict[str, Any], path: list[str]) -> dict[str, Any]:
    for name in path:
        values = values.setdefault(name, {})
    return values


def workload_of(
    spec: Spec, config_maps: containers.ConfigMaps | None = None, templates: claims.Templates | None = None
) -> Workload:
    pod = spec.pod
    container = {"env": pod.env, "envFrom": pod.env_from, "resources": pod.resources, "volumeMounts": pod.volume_mounts}
    budget = Budget()
    env = containers.environment(container, config_maps or {}, budget)
    args = tuple(containers.expand(argument, env.values, budget) for argument in spec.engine.args)
    are_gpus = claims_gpus(spec)
    claimed = claims.claimed(spec, gpu_resource(spec), templates or {}) if are_gpus else claims.Claimed()
    return Workload(
        engine=spec.engine.name,
        model=locations.of_model(spec).path,
        facts_id=spec.model.id,
        facts_config_map=spec.model.config_map_ref.name if spec.model.config_map_ref else None,
        own_hub_access=spec.model.token_secret_ref is not None or env.reaches_more_models,
        version=spec.engine.version,
        image=spec.engine.image,
        fields=Settings(dict(_settings(spec)) | dict(_from_sources(spec))),
        adapters=_adapters(spec),
        args=args,
        env=env.values,
        env_open_ended=env.open_ended,
        files=containers.mounted_files(container, {"volumes": pod.volumes}, config_maps or {}),
        accelerator=spec.hardware.accelerator,
        accelerator_memory=quantity(spec.hardware.memory) or mig_memory(spec.hardware.resource_name or ""),
        driver=spec.hardware.driver_version,
        resource_name=spec.hardware.resource_name,
        gpu_count=claimed.count or next(iter(_gpu_counts(spec)), None),
        pods=spec.parallelism.nodes or 1,
        shm_bytes=containers.shm_bytes(container, {"volumes": pod.volumes}, default=None),
        memory_limit=containers.memory_limit(container),
        proxy_port=pod.proxy_port,
        is_alone=not (pod.sidecars or pod.init_containers),
        strict=spec.admission.strict,
        waive=frozenset(spec.admission.waive),
        paths={"count": claims.FIELD} if claimed.count else {},
        fixes=claims.FIXES if claimed.count else {},
        findings=(
            *budget.faults("spec.pod.env"),
            *_source_faults(spec),
            *(INVALID_FIELD(*fault) for fault in spreading.faults(pod)),
            *claims.faults(spec, are_gpus=are_gpus),
            *claimed.findings,
            *(INVALID_FIELD(*fault) for fault in exposure.faults(spec)),
            *_reserved_names(spec),
            *_reserved_in_group(spec),
            *_pod_conflicts(spec),
            *_unchecked_devices(spec),
            *unresolved_values(args, "spec.engine.args"),
        ),
    )


def _settings(spec: Spec) -> Iterator[tuple[str, Setting]]:
    for key, attributes in _ATTRIBUTES.items():
        value: Any = spec
        for name in attributes:
            value = getattr(value, name, None)
        if value is None or (key, value) == ("nnodes", 1):
            continue
        if key in ("max_model_len", "max_num_batched_tokens") and isinstance(value, str):
            value = -1 if value == "auto" else human_int(value) or 0
        elif key in ("compilation_config.cudagraph_mode", "attention_backend"):
            value = value.upper()
        elif key == "served_model_name":
            value = [value]
        yield key, Setting(value, f"spec.{FIELDS[key]}")


def _from_sources(spec: Spec) -> Iterator[tuple[str, Setting]]:
    model, draft = locations.of_model(spec), locations.of_draft(spec)
    is_named = spec.model.served_name or any(re.match("--served[-_]", argument) for argument in spec.engine.args)
    if model.mount and not is_named:  # or clients would have to know the mount path
        yield "served_model_name", Setting([spec.model.source], model.field)
    if model.revision:
        yield "revision", Setting(model.revision, model.field)
    if draft:
        yield "speculative_config.model", Setting(draft.path, draft.field)
    if draft and draft.revision:
        yield "speculative_config.revision", Setting(draft.revision, draft.field)
    if spec.adapters:
        yield "enable_lora", Setting(True, "spec.adapters")
        yield adapters.KEY, Setting([adapter.item for adapter in _adapters(spec)], "spec.adapters")


def _adapters(spec: Spec) -> tuple[adapters.Adapter, ...]:
    return tuple(
        adapters.Adapter(
            given.name,
            at.path,
            field=f"spec.adapters[{index}]",
            is_mounted=bool(at.mount),
            repository=at.repository,
            revision=at.revision,
        )
        for index, (given, at) in enumerate(zip(spec.adapters, locations.of_adapters(spec), strict=True))
    )


def _source_faults(spec: Spec) -> Iterator[Finding]:
    mounted = {containers.text(mount.get("mountPath")).rstrip("/") for mount in spec.pod.volume_mounts}
    for location in locations.of_all(spec):
        if location.fault:
            yield INVALID_FIELD(location.field, *location.fault)
        if location.mount in mounted:
            message = f"the operator mounts {location.field.removeprefix('spec.')} at {location.mount}"
            yield RESERVED("spec.pod.volumeMounts", message, "mount your volume elsewhere")
    in_source, revision = locations.of_model(spec).revision, spec.model.revision
    if in_source and revision not in (None, in_source):
        yield CONFLICT(
            "spec.model.revision", f"it is {revision}, but the source gives {in_source}", "remove one of them"
        )
    if spec.speculative is not None and not any(vars(spec.speculative).values()):
        yield INVALID_FIELD("spec.speculative", "it is empty", "set method and numTokens, or remove it")


def _gpu_counts(spec: Spec) -> list[int]:
    """Each different number that the spec gives: in `hardware`, or as the container's limit or request."""
    name = gpu_resource(spec)
    amounts = [quantity(containers.mapping(spec.pod.resources, kind).get(name)) for kind in ("limits", "requests")]
    return [count for count in dict.fromkeys([spec.hardware.count, *amounts]) if count is not None]


def _unchecked_devices(spec: Spec) -> Iterator[Finding]:
    """Devices in pod.resources that `_gpu_counts` does not count, and so no rule would check."""
    checked = gpu_resource(spec)
    for kind in ("limits", "requests"):
        field = f"spec.pod.resources.{kind}"
        for name, amount in containers.mapping(spec.pod.resources, kind).items():
            count = quantity(amount)
            if amount is None:
                continue
            if name == checked and (count is None or _FRACTION.search(str(amount))):
                yield INVALID_FIELD(field, f"{name} must be a whole number", "remove it, and set hardware.count")
            elif name != checked and count != 0 and _DEVICE.fullmatch(str(name)):
                message = f"it asks for {name}, but the GPUs that are checked are {checked}"
                yield CONFLICT(field, message, f"remove it, or set hardware.resourceName: {name}")


def _pod_conflicts(spec: Spec) -> Iterator[Finding]:
    if len(counts := _gpu_counts(spec)) > 1:
        message = f"the number of GPUs is given as {counts[0]} and as {counts[1]}"
        yield CONFLICT("spec.pod.resources", message, "keep hardware.count alone")
    own = {variable.get("name") for variable in spec.pod.env if isinstance(variable.get("name"), str)}
    for name, field, reference in (
        ("HF_TOKEN", "model.tokenSecretRef", spec.model.token_secret_ref),
        ("VLLM_API_KEY", "engine.apiKeySecretRef", spec.engine.api_key_secret_ref),
    ):
        if reference and name in own:
            yield CONFLICT("spec.pod.env", f"{name} is set here and by {field}", f"remove {name}")


def _reserved_names(spec: Spec) -> Iterator[Finding]:
    pod = spec.pod
    for field, items in (("sidecars", pod.sidecars), ("initContainers", pod.init_containers), ("volumes", pod.volumes)):
        for index, item in enumerate(items):
            name = containers.text(item.get("name"))
            if name.startswith("clearance-") if field == "volumes" else name in _CONTAINERS:
                yield RESERVED(f"spec.pod.{field}[{index}].name", f"the operator uses the name {name}", "rename it")
    for field, keys in (("labels", pod.labels), ("annotations", pod.annotations)):
        for key in keys:
            if exposure.is_reserved(key):
                yield RESERVED(f"spec.pod.{field}", f"the operator sets {key}", "remove it")


def _reserved_in_group(spec: Spec) -> Iterator[Finding]:
    if (spec.parallelism.nodes or 1) == 1:
        return
    wishes = [key for key in spec.pod.annotations if key != groups.EXCLUSIVE_TOPOLOGY]
    for field, keys in (("labels", spec.pod.labels), ("annotations", wishes)):
        for key in keys:
            if key.startswith(groups.PREFIX):
                yield RESERVED(f"spec.pod.{field}", f"{key} belongs to the LeaderWorkerSet", "remove it")
    for index, variable in enumerate(spec.pod.env):
        if variable.get("name") in groups.VARIABLES:
            yield RESERVED(f"spec.pod.env[{index}]", f"the LeaderWorkerSet sets {variable['name']}", "remove it")


def _group_name_faults(resource: Mapping[str, Any], spec: Spec | None) -> Iterator[Finding]:
    metadata = containers.mapping(resource, "metadata")
    length = len(containers.text(metadata.get("name")) or containers.text(metadata.get("generateName")) + "abcde")
    if spec and (spec.parallelism.nodes or 1) > 1 and length > groups.MAX_GROUP_NAME:
        message = f"with parallelism.nodes, a name of {length} characters leaves no room in the workers' labels"
        yield INVALID_FIELD("metadata.name", message, f"use up to {groups.MAX_GROUP_NAME} characters")


def _envelope_faults(resource: Mapping[str, Any]) -> Iterator[Finding]:
    if resource.get("apiVersion", API_VERSION) != API_VERSION:
        message = f"there is no {resource['apiVersion']}" if resource["apiVersion"] else "it is required"
        yield INVALID_FIELD("apiVersion", message, f"set apiVersion: {API_VERSION}")
    metadata = containers.mapping(resource, "metadata")
    top = ["apiVersion", "kind", "metadata", "spec", "status"]
    for prefix, section, known in (("", resource, top), ("metadata.", metadata, _METADATA)):
        for key in section:
            if key not in known:
                yield _unknown(f"{prefix}{key}", str(key), known)
    name = metadata.get("name") or (metadata.get("generateName") and f"{metadata['generateName']}"[:58] + "x")
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        message = f"{name} cannot name a Service" if name else "it is required"
        fix = "use up to 63 lower-case letters, digits and dashes, starting with a letter"
        yield INVALID_FIELD("metadata.name", message, fix)
    namespace = metadata.get("namespace") or "default"
    if not isinstance(namespace, str) or not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        yield INVALID_FIELD("metadata.namespace", f"{namespace} is no namespace", "use lower-case letters and dashes")
    for field in ("labels", "annotations"):
        if not isinstance(metadata.get(field) or {}, Mapping):
            yield INVALID_FIELD(f"metadata.{field}", "it must be a mapping", "write it as `key: value` lines")
        for key, value in containers.mapping(metadata, field).items():
            if not isinstance(value, str | None):
                yield INVALID_FIELD(
                    f"metadata.{field}.{key}", "it must be a string", f'write "{containers.text(value)}"'
                )
            elif not LABEL_KEY.fullmatch(str(key)) or (field == "labels" and not LABEL_VALUE.fullmatch(value or "")):
                yield INVALID_FIELD(f"metadata.{field}.{key}", "Kubernetes does not allow this key or value", LABEL_FIX)


def _without_nulls(value: object, section: type[BaseModel]) -> object:
    """The API server drops a field that is null, as `args:` with nothing after it is."""
    if not isinstance(value, dict):
        return value
    known = _children(section)
    return {
        key: _without_nulls(item, inner) if (inner := known.get(key)) else item
        for key, item in value.items()
        if item is not None or key not in known
    }


@cache
def _children(section: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """Each field's name in YAML, with its class if it is a section itself."""
    children = {}
    for name, field in section.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel))
        children[field.alias or name] = next(inner, None)
    return children


def _describe(error: ErrorDetails) -> Finding:
    section: type[BaseModel] = Spec
    path, siblings = "spec", list(_children(Spec))
    parts = [part for part in error["loc"] if not str(part).startswith("constrained-")]  # a union's branches
    for part in parts:
        path += f"[{part}]" if isinstance(part, int) else f".{part}"
        siblings = list(_children(section))
        section = _children(section).get(str(part)) or section
    given, kind = error["input"], error["type"]
    if kind in ("extra_forbidden", "invalid_key"):
        return _unknown(path, str(parts[-1]), siblings)
    if kind == "missing":
        return INVALID_FIELD(path, "it is required", f"set {path.removeprefix('spec.')}")
    shown = repr(given)[:80]
    if len(parts) < len(error["loc"]):
        return INVALID_FIELD(path, f"{shown} is not a number of tokens", "write a positive number such as 16384 or 16K")
    if kind == "string_type" and isinstance(given, int | float):
        return INVALID_FIELD(path, f"Kubernetes wants a string here, not {shown}", f'write "{containers.text(given)}"')
    look_up = f"see kubectl explain clsvc.{re.sub('[^A-Za-z.].*', '', path)}"
    if kind == "string_pattern_mismatch":
        return INVALID_FIELD(path, f"{shown} does not have the form that this field takes", look_up)
    if kind == "literal_error":
        choices = [name for name in re.findall("'(.*?)'", error["msg"]) if name.isupper() or "NONE" not in error["msg"]]
        written = str(given)[:MAX_NAME]
        near = get_close_matches(written.upper() if "NONE" in choices else written, choices, 1, 0)
        return INVALID_FIELD(path, f"{shown} is not one of {', '.join(choices)}", f"set {parts[-1]}: {near[0]}")
    wanted = "be a mapping" if kind == "model_type" else error["msg"].partition(" should ")[2]
    return INVALID_FIELD(path, f"it must {wanted}" + ("" if kind.startswith("too_") else f", not {shown}"), look_up)


def _unknown(path: str, key: str, known: list[str]) -> Finding:
    near = get_close_matches(key[:MAX_NAME], known, 1)
    moved = [field for field in FIELDS.values() if field.rpartition(".")[2] == key]
    if moved:
        return UNKNOWN_FIELD(path, "there is no such field", f"move it to spec.{moved[0]}")
    return UNKNOWN_FIELD(
        path, "there is no such field", f"rename it to {near[0]}" if near else f"use {', '.join(known)}"
    )
