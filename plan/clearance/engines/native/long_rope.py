"""What a long context costs a model with LongRoPE."""

from collections.abc import Iterator

from clearance.case import Case
from clearance.engines.native.architecture import architecture_of
from clearance.engines.native.architectures.phi3 import PHI3, long_rope
from clearance.engines.native.config import Config, ConfigError
from clearance.engines.native.model_rules import native_rule
from clearance.findings import Finding, rule
from clearance.rules.context import context_length

LONG_FACTORS = rule(
    "longrope-long-factors", "context", "warning", "The context makes short requests use LongRoPE's long factors too."
)


@native_rule
def long_factors(case: Case) -> Iterator[Finding]:
    if case.model is None or architecture_of(case.model) is not PHI3:
        return
    config = Config(case.model.config).text
    try:
        PHI3.check(config)
    except ConfigError:
        return  # engine-model reports it
    scaling, (length, refusals) = long_rope(config), context_length(case, may_force=False)
    if scaling and length and length > scaling.original_length and not refusals:
        key, original = "max_model_len", scaling.original_length
        message = f"with a context above {original:,} tokens every request uses LongRoPE's long factors"
        message += ", which may make short answers worse"
        yield LONG_FACTORS(case.settings.field(key), message, case.settings.fix(key, original))
