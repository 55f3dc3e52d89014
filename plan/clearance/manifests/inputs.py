"""From files, folders, standard input and command lines to the subjects in them."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clearance import resource, vllm
from clearance.containers import ConfigMaps, mapping, text
from clearance.findings import Finding, Severity, rule
from clearance.manifests.documents import MAX_BYTES, Document, Unreadable, decode, documents
from clearance.manifests.pods import command_workload, pod_subjects, unread
from clearance.manifests.servers import Found, Opaque, find_in_script, find_server
from clearance.manifests.subject import Defaults, Subject
from clearance.spec import GROUP, KIND, Spec

REPEATED_KEY = rule("repeated-key", "arguments", "warning", "A YAML mapping has a key twice, and the first is lost.")

SERVICE_LINK = rule("service-sets-vllm-port", "pod", "warning", "A Service named vllm gives pods a bad VLLM_PORT.")

SUFFIXES = (".yaml", ".yml", ".json")
_PASTED = re.compile(
    r"(\s*#.*\n|\s*\n)*[ \t]*(\$ )?(export |set -|\w+=|exec |"
    r"\S*(vllm|clearance) serve|python[\d.]* |(sudo )?(docker|podman) run )"
)


@dataclass
class Inputs:
    subjects: list[Subject] = field(default_factory=list)
    passed_over: int = 0  # documents that run no engine
    unreadable: list[str] = field(default_factory=list)


def read_paths(paths: Sequence[str], defaults: Defaults) -> Inputs:
    inputs = Inputs()
    resources: list[tuple[str, Any, Document]] = []
    for name in dict.fromkeys(name for path in paths for name in _files(path)):
        try:
            content = _content(name)
            if name.endswith(".sh") or _PASTED.match(content[:4096]):
                inputs.subjects.append(replace(_script_subject(content, defaults), file=name))
            else:
                found = documents(content)
                if name == "-" and not found:
                    raise Unreadable("standard input is empty; did the command before the pipe fail?")
                resources += [(name, item, document) for document in found for item in _items(document.value)]
        except Unreadable as error:
            inputs.unreadable.append(f"{name}: {error}")

    maps = _config_maps([item for _, item, _ in resources])
    linked = {_namespace(item) for _, item, _ in resources if _is_vllm_service(item)}
    for name, item, document in resources:
        if isinstance(item, str) and name in paths:
            inputs.unreadable.append(f"{name}: it holds text that is neither a manifest nor a `vllm serve` command")
            continue
        subjects = _subjects(item, name, maps, defaults) if isinstance(item, Mapping) else []
        subjects = [_with_service_link(one) for one in subjects] if _namespace(item) in linked else subjects
        inputs.subjects += [_with_findings(subject, _repeated_keys(document)) for subject in subjects]
        inputs.passed_over += not subjects
    return inputs


def read_command(words: Sequence[str], defaults: Defaults) -> Inputs:
    """The words after `--`, or the whole command as one word."""
    try:
        if len(words) == 1:
            return Inputs([_script_subject(words[0].replace("\r\n", "\n"), defaults)])
        # A continuation that was pasted into one line leaves a blank or a backslash behind.
        kept = [word.lstrip(" ") if word.lstrip(" ").startswith("-") else word for word in words]
        kept = [word for word in kept if word == "" or word.strip("\\ \r\n")]
        return Inputs([_command_subject(find_server(kept, {}), defaults)])
    except Unreadable as error:
        return Inputs(unreadable=[f"the command: {error}"])


def spec_subject(spec: Spec, origin: Subject, maps: ConfigMaps, defaults: Defaults) -> Subject:
    workload = resource.workload_of(spec, maps)
    unversioned = workload.engine == "vllm" and not (workload.image and vllm.official_version(workload.image))
    workload = replace(
        workload,
        version=workload.version or (defaults.version if unversioned else None),
        accelerator=workload.accelerator or defaults.accelerator,
        waive=workload.waive | defaults.waive,
    )
    return replace(origin, workload=workload, config_map=maps.get(workload.facts_config_map or ""))


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(SUFFIXES))


def _content(name: str) -> str:
    try:
        if name == "-":
            return decode(sys.stdin.buffer.read(MAX_BYTES + 1))
        with Path(name).open("rb") as file:
            return decode(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise Unreadable(error.strerror) from None


def _script_subject(script: str, defaults: Defaults) -> Subject:
    # What a web page or a chat adds to a pasted command: a prompt, no-break spaces, blanks after a backslash.
    script = re.sub(r"^[ \t]*\$ ", "", script.replace("\u00a0", " ").replace("\0", ""), flags=re.MULTILINE)
    return _command_subject(find_in_script(re.sub(r"\\[ \t]+\n", "\\\\\n", script), {}, None), defaults)


def _command_subject(found: Found, defaults: Defaults) -> Subject:
    if found is None or (isinstance(found, Opaque) and not found.certain):
        raise Unreadable("it has no `vllm serve`, `python -m vllm.entrypoints...`, `clearance serve` or official image")
    if isinstance(found, Opaque) and "never closed" in found.reason:
        raise Unreadable(found.reason)
    origin = Subject(name="command", kind="Command")
    if isinstance(found, Opaque):
        return replace(origin, findings=(unread("arguments", found),))
    return replace(origin, workload=command_workload(found, defaults), server=found)


def _items(value: Any) -> Iterator[Any]:
    """A document, or the items of a List."""
    is_list = isinstance(value, Mapping) and text(value.get("kind")).endswith("List")
    items = value.get("items") if is_list else value
    if isinstance(items, list):
        for item in items:
            yield from _items(item) if isinstance(item, Mapping) else [[item]]
    else:
        yield value


def _config_maps(resources: list[Any]) -> Mapping[str, ConfigMaps]:
    """By namespace."""
    maps: dict[str, dict[str, Mapping[str, str]]] = defaultdict(dict)
    for item in resources:
        if isinstance(item, Mapping) and item.get("kind") == "ConfigMap":
            metadata = mapping(item, "metadata")
            data = {key: text(value) for key, value in mapping(item, "data").items()}
            maps[text(metadata.get("namespace"))][text(metadata.get("name"))] = data
    return maps


def _subjects(item: Mapping[str, Any], file: str, maps: Mapping[str, ConfigMaps], defaults: Defaults) -> list[Subject]:
    metadata = mapping(item, "metadata")
    namespace, kind = text(metadata.get("namespace")), text(item.get("kind"))
    name = text(metadata.get("name") or metadata.get("generateName"))
    origin = Subject(name=name, kind=kind, namespace=namespace or None, file=file, resource=item)
    visible = {**maps["" if namespace else "default"], **maps[namespace]}  # kubectl may put both in one namespace
    group = text(item.get("apiVersion")).partition("/")[0]
    if group != GROUP and (group or kind != KIND):
        return pod_subjects(item, origin, visible, defaults)
    spec, findings = resource.parse({"apiVersion": None, **item})
    if kind != KIND:
        findings.append(resource.INVALID_FIELD("kind", f"{GROUP} has no kind {kind}", f"set kind: {KIND}"))
    if spec is None or findings:
        return [replace(origin, findings=tuple(findings))]
    return [spec_subject(spec, origin, visible, defaults)]


def _namespace(item: object) -> str:
    return text(mapping(item, "metadata").get("namespace")) or "default"


def _is_vllm_service(item: object) -> bool:
    is_named = mapping(item).get("kind") == "Service" and mapping(item, "metadata").get("name") == "vllm"
    return is_named and mapping(item, "spec").get("clusterIP") != "None"


def _with_service_link(subject: Subject) -> Subject:
    """The kubelet describes each Service in variables that start with its name."""
    workload, pod = subject.workload, mapping(subject.template, "spec")
    if not (workload and workload.engine == "vllm" and pod.get("enableServiceLinks", bool(pod))):
        return subject
    message = "the Service named vllm sets VLLM_PORT to a URL in this pod, and vLLM fails when it reads that"
    finding = SERVICE_LINK(workload.path("env"), message, "set enableServiceLinks: false, or rename the Service")
    return subject if "VLLM_PORT" in workload.env else _with_findings(subject, [finding])


def _repeated_keys(document: Document) -> list[Finding]:
    return [
        REPEATED_KEY(f"line {line}", f"the key {key} is given twice, and the first value is lost", "remove one")
        for key, line in document.repeated_keys[:8]
    ]


def _with_findings(subject: Subject, findings: list[Finding]) -> Subject:
    if subject.kind == KIND and subject.container is None:  # a server-side apply would refuse it
        findings = [replace(finding, severity=Severity.ERROR) for finding in findings]
    return replace(subject, findings=(*subject.findings, *findings)) if findings else subject
