"""The settings that go with a GGUF model, and what its name alone shows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from clearance.case import Case
from clearance.engines.native.formats.gguf import TYPES_FIX
from clearance.engines.native.gguf import TOKENIZER_FIX, tokenizer_fault
from clearance.engines.native.model_rules import QUANTIZATION
from clearance.facts.gguf.names import names_gguf
from clearance.facts.hub import is_hub_id, split_gguf_reference
from clearance.findings import Finding, Severity, rule
from clearance.inputs.containers import mapping

TOKENIZER = rule("engine-gguf-tokenizer", "model", "error", "Clearance's engine cannot use the GGUF file's tokenizer.")
LOAD_FORMAT = rule("engine-load-format", "model", "error", "The model's files are not in the format that is asked for.")

_LACKING_TYPE = re.compile(r"IQ\d|MXFP4")


def gguf_faults(case: Case) -> Iterator[Finding]:
    settings, name, field = case.settings, case.reading.model or "", case.workload.path("model")
    section = mapping(case.model.config, "gguf") if case.model else {}
    is_gguf, asked = bool(section) or names_gguf(name), settings.get("load_format", "auto")
    if (is_gguf and asked not in ("auto", "gguf")) or (asked == "gguf" and not is_gguf and _is_seen(case, name)):
        message = f"the model is {'a' if is_gguf else 'not a'} GGUF file, so it cannot be loaded as {asked}"
        yield LOAD_FORMAT(settings.field("load_format"), message, settings.fix("load_format", "auto"))

    has_other = any(settings.get(key) or not settings.known(key) for key in ("tokenizer", "skip_tokenizer_init"))
    if section and not has_other and (fault := tokenizer_fault(section.get("tokenizer"), section.get("pre_tokenizer"))):
        yield TOKENIZER(field, fault, TOKENIZER_FIX)

    typed = split_gguf_reference(name)
    if typed and not section and _LACKING_TYPE.search(typed[1]):
        yield QUANTIZATION(field, f"Clearance's engine does not read the GGUF type {typed[1]}", TYPES_FIX)


def as_far_as_known(case: Case, faults: Iterable[Finding]) -> Iterable[Finding]:
    """The original model's config proves nothing of a GGUF file. Many are converted to the architecture llama."""
    is_original = case.model and not mapping(case.model.config, "gguf") and names_gguf(case.reading.model or "")
    return [replace(fault, severity=Severity.WARNING) for fault in faults] if is_original else faults


def _is_seen(case: Case, name: str) -> bool:
    """A path that only the pod can read may be a GGUF file with no suffix."""
    return case.workload.in_pod or is_hub_id(name)
