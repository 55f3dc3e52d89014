"""Reads a workload as our engine does, and writes the command line of its pod."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from clearance.case import Case, Reading
from clearance.engines.native.flags import TABLE
from clearance.findings import Finding, Severity, rule
from clearance.flags import aliases
from clearance.flags import parser as arguments
from clearance.flags.conversion import BadValue
from clearance.flags.parser import CONFIG_IGNORED, INVALID_VALUE, REPLACED
from clearance.flags.words import config_entries
from clearance.inputs.settings import UNKNOWN, UNRESOLVED, Settings, flag_name
from clearance.inputs.workload import Workload

UNUSED = rule("engine-setting-unused", "arguments", "error", "A setting has no meaning for Clearance's engine.")
VLLM_VARIABLE = rule(
    "engine-variable-unused", "arguments", "adjustment", "Clearance's engine does not read one of vLLM's variables."
)
NO_EFFECT = rule(
    "engine-flag-no-effect", "arguments", "adjustment", "One of vLLM's flags changes nothing in Clearance's engine."
)

_WHY_NO_EFFECT = {
    "trust_remote_code": "never runs a model's own code, and refuses a model that needs it",
    "swap_space": "computes a preempted request again instead of swapping it out",
}
_OBJECTS = ("hf_overrides", "default_chat_template_kwargs", "override_generation_config", "limit_mm_per_prompt")


def read(workload: Workload) -> Reading:
    parsed = _parse(workload)
    given, faults = aliases.fold(parsed.given)
    settings, conflicts = workload.fields.merged(given)
    settings = replace(settings, open_ended=settings.open_ended or parsed.open_ended)
    # vLLM lets a JSON flag lose its keys to a later one in silence. Here nothing that was asked for is dropped.
    findings = [
        replace(finding, severity=Severity.ERROR) if _drops_a_setting(finding) else finding
        for finding in parsed.findings
    ]
    model = workload.model or parsed.model
    if _names_another_config(workload):
        findings.append(INVALID_VALUE(settings.args_field, "a --config file cannot name another", "merge the files"))
    findings += [*faults, *conflicts, *_faults(workload, settings, model), *_without_effect(settings)]
    return Reading(
        settings=settings,
        model=None if model is None or UNRESOLVED in model else model,
        findings=findings,
        image=workload.image,
    )


def command_line(case: Case) -> list[str]:
    """The user's own arguments, and the fields as flags. A JSON flag that gains keys is written afresh."""
    workload, parsed = case.workload, _parse(case.workload)
    in_flags = aliases.fold(parsed.given)[0]
    values: dict[str, Any] = {}
    for key, setting in workload.fields.given.items():
        name, dot, inner = key.partition(".")
        if key not in in_flags and dot:
            values.setdefault(name, dict(parsed.objects.get(name, {})))[inner] = setting.value
        elif key not in in_flags:
            values[key] = setting.value
    rewritten = {place for name in (*values, "model") for place in parsed.places.get(name, ())}
    kept = [argument for place, argument in enumerate(_arguments(workload)) if place not in rewritten]
    flags = [word for key, value in values.items() for word in flag_words(key, value)]
    return [workload.model or parsed.model or "", *kept, *flags]


def flag_words(key: str, value: Any) -> list[str]:
    """One setting as arguments. The equals sign keeps a value that starts with a dash from being read as a flag."""
    name = flag_name(key)
    flag = TABLE.flags.get(name)
    if flag and flag.kind == "switch" and isinstance(value, bool):
        return [name] if value else list(flag.off)
    if flag and flag.nargs and isinstance(value, list | tuple):
        return [name, *map(str, value)]
    text = json.dumps(value, default=str) if isinstance(value, dict | list | tuple) else str(value)
    return [f"{name}={text}"] if text.startswith("-") else [name, text]


def config_path(workload: Workload) -> str | None:
    return next((path for flag, path in pairwise(_arguments(workload)) if flag == "--config"), None)


def _arguments(workload: Workload) -> list[str]:
    """vLLM passes over `--config=FILE` in silence. Here it is read, as the two arguments are."""
    split = (text.split("=", 1) if text.startswith("--config=") else [text] for text in workload.args)
    return [word for words in split for word in words]


def _parse(workload: Workload) -> arguments.Arguments:
    field = workload.fields.args_field
    return arguments.parse(_arguments(workload), TABLE, field, model=workload.model, files=workload.files)


def _names_another_config(workload: Workload) -> bool:
    text = workload.files.get(config_path(workload) or "")
    try:
        return text is not None and "config" in (config_entries(text) or {})
    except BadValue:  # the parser has reported it
        return False


def _drops_a_setting(finding: Finding) -> bool:
    return finding.rule == CONFIG_IGNORED.id or (finding.rule == REPLACED.id and "merge" in finding.message)


def _without_effect(settings: Settings) -> Iterator[Finding]:
    for key, reason in _WHY_NO_EFFECT.items():
        if settings.get(key):
            message = f"{flag_name(key)} changes nothing: Clearance's engine {reason}"
            yield NO_EFFECT(settings.field(key), message, "remove it")


def _faults(workload: Workload, settings: Settings, model: str | None) -> Iterator[Finding]:
    field = settings.args_field
    if model is None and not settings.open_ended:
        yield INVALID_VALUE(field, "no model is named", "put a hub id or a folder straight after `serve`")
    if settings.get("config") not in (None, config_path(workload)):
        yield INVALID_VALUE(field, "--config is read only when it is written in full", "write --config FILE")
    if model and "://" in model:
        message = "Clearance's engine loads from the hub or a folder, not from a URI"
        fix = "copy the model to a claim, and write pvc://CLAIM/PATH; vLLM reads s3:// and gs://"
        yield UNUSED(workload.path("model"), message, fix)
    if workload.version:
        message = "a version selects a release of vLLM, not of Clearance's engine"
        yield UNUSED(workload.path("version"), message, "remove it, or choose a build with engine.image")
    if settings.get("enable_auto_tool_choice") and not settings.get("tool_call_parser") and not settings.open_ended:
        yield INVALID_VALUE(field, "--enable-auto-tool-choice needs a parser", "add --tool-call-parser hermes")
    if ("ssl_keyfile" in settings) > ("ssl_certfile" in settings):
        yield INVALID_VALUE(field, "--ssl-keyfile needs a certificate", "add --ssl-certfile")
    for key in _OBJECTS:
        if settings.get(key) is not None:  # an object would have been flattened into keys
            yield INVALID_VALUE(field, f"{flag_name(key)} takes a JSON object", 'write it as {"key": value}')
    origins = settings.get("allowed_origins", [])
    is_text_list = isinstance(origins, list) and all(type(origin) is str for origin in origins)
    if settings.section("allowed_origins") or not is_text_list:
        yield INVALID_VALUE(field, "--allowed-origins takes a JSON list of origins", 'write ["https://example.com"]')
    if any(value is UNKNOWN for value in settings.section("hf_overrides").values()):
        yield INVALID_VALUE(field, "--hf-overrides holds a value that is not known yet", "write the value in place")
    for name in workload.env:
        if name.startswith("VLLM_") and name != "VLLM_API_KEY":
            message = f"Clearance's engine does not read {name}"
            yield VLLM_VARIABLE(workload.path("env"), message, "remove it; see clearance serve --help for the flags")
