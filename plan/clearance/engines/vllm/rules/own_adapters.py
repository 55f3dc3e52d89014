"""What only `spec.adapters` can get wrong, or says enough to show."""

from collections.abc import Iterator

from clearance.engines.vllm.scenario import Scenario, settings_rule
from clearance.findings import Finding
from clearance.inputs.settings import CONFLICT
from clearance.rules.lora import other_bases, taken_names


@settings_rule
def names_are_distinct(s: Scenario) -> Iterator[Finding]:
    return taken_names(s.case, s.case.workload.adapters)


@settings_rule
def revisions_are_on_the_hub(s: Scenario) -> Iterator[Finding]:
    for adapter in s.case.workload.adapters:
        if adapter.revision and s.variable("VLLM_USE_MODELSCOPE"):
            message = "an adapter with a revision is fetched from Hugging Face, and VLLM_USE_MODELSCOPE is set"
            yield CONFLICT(f"{adapter.field}.revision", message, "remove the revision, or put the adapter on a claim")


@settings_rule
def bases_match(s: Scenario) -> Iterator[Finding]:
    return other_bases(s.case)
