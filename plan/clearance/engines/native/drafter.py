"""Our engine's speculation, and the drafter's own graphs."""

from collections.abc import Iterator
from dataclasses import replace

from clearance.case import Case
from clearance.engines.native import support
from clearance.engines.native.architecture import architecture_of
from clearance.engines.native.buildable import check_speculation
from clearance.engines.native.caches import CONTEXT_LOWERED
from clearance.engines.native.config import Config, ConfigError
from clearance.engines.native.eagle3 import LAYER_IDS, auxiliary_layers, check_eagle3, is_eagle3
from clearance.engines.native.model_rules import feature_faults, model_faults
from clearance.engines.native.quantization import DRAFT, TARGET, choose_quantization
from clearance.facts.model import ModelFacts
from clearance.findings import Finding, rule
from clearance.graphs import GraphMode
from clearance.plan import Drafter, Graphs
from clearance.rules.context import is_auto, model_limit
from clearance.rules.facts import VOCABULARY
from clearance.rules.parallelism import splits_evenly, tensor_size
from clearance.values import ceil_div, one_of

INVALID = rule("engine-speculation", "speculative", "error", "Clearance's engine cannot speculate with these settings.")
MISMATCH = rule("engine-draft-model", "speculative", "error", "The draft model does not suit the method or the target.")

METHOD, MODEL, TOKENS, EAGER, LOOKUP_MIN, LOOKUP_MAX = (
    f"speculative_config.{key}"
    for key in ("method", "model", "num_speculative_tokens", "enforce_eager", "prompt_lookup_min", "prompt_lookup_max")
)
MAX_DRAFT_TOKENS = 64
_WINDOW = (2, 5)  # the shortest and longest match that ngram looks for


def choose_drafter(case: Case) -> tuple[Drafter | None, list[Finding]]:
    settings = case.settings
    if not settings.section("speculative_config"):
        return (None if settings.known("speculative_config") else Drafter()), []
    if not settings.known(METHOD, MODEL, TOKENS):
        return Drafter(), []
    method, tokens = _method(case), settings.get(TOKENS)
    faults = list(_setting_faults(case, method, tokens))
    if faults:
        return None, faults
    if method == "ngram":
        longest = settings.get(LOOKUP_MAX) or max(_WINDOW[1], settings.get(LOOKUP_MIN, 0))
        shortest = settings.get(LOOKUP_MIN) or min(_WINDOW[0], longest)
        return Drafter(method=method, num_tokens=tokens, prompt_lookup_min=shortest, prompt_lookup_max=longest), []
    if case.draft and method != "mtp":
        faults = list(_draft_faults(case, case.draft, method == "eagle3"))
    quantization, refusals = _quantization(case, method)
    model = None if method == "mtp" else settings.get(MODEL)
    return Drafter(method=method, num_tokens=tokens, model=model, quantization=quantization), faults + refusals


def _quantization(case: Case, method: str | None) -> tuple[str | None, list[Finding]]:
    """As in vLLM, an MTP layer follows its target unless it has a setting, and any other drafter needs its own."""
    if method != "mtp":
        return choose_quantization(case, case.draft, DRAFT)
    if case.settings.get(DRAFT) is None:
        return choose_quantization(case, case.model, TARGET)[0], []
    return choose_quantization(case, case.model, DRAFT)


def within_draft(case: Case, drafter: Drafter | None, length: int | None) -> tuple[int | None, list[Finding]]:
    """A draft model sees the whole context, so its own limit holds too."""
    settings, key = case.settings, "max_model_len"
    limit = model_limit(case.draft) if case.draft and drafter and drafter.method == "draft_model" else None
    if limit is None or length is None or length <= limit:
        return length, []
    if is_auto(case):
        return limit, []
    message = f"the draft covers {limit:,} tokens, fewer than the context of {length:,}"
    if settings.get(key) is None:
        return limit, [CONTEXT_LOWERED(settings.field(key), message, settings.fix(key, limit))]
    return length, [MISMATCH(settings.field(key), message, settings.fix(key, limit))]


def with_graphs(case: Case, drafter: Drafter, target: Graphs) -> Drafter:
    """A drafter's first pass takes the target's step, and each later pass takes one token a request."""
    if drafter.method == "ngram" or case.settings.get(EAGER) or target.mode is GraphMode.NONE:
        return replace(drafter, graphs=Graphs(GraphMode.NONE, ()))
    if target.capture_sizes is None or drafter.num_tokens is None:
        return replace(drafter, graphs=Graphs(target.mode, None))
    sizes = set(target.capture_sizes)
    if drafter.num_tokens > 1:
        sizes |= {ceil_div(size, drafter.num_tokens + 1) for size in target.capture_sizes}
    return replace(drafter, graphs=Graphs(target.mode, tuple(sorted(sizes))))


def _method(case: Case) -> str | None:
    asked, model = case.settings.get(METHOD), case.settings.get(MODEL)
    if asked is not None:
        return str(support.METHOD_ALIASES.get(asked, asked))
    if model is None or model == "ngram":
        return model and "ngram"
    is_head = is_eagle3(case.draft) if case.draft else "eagle3" in model.lower()
    return "eagle3" if is_head else "draft_model"


def _setting_faults(case: Case, method: str | None, tokens: int | None) -> Iterator[Finding]:
    settings = case.settings

    def fault(key: str, message: str, value: object = None) -> Finding:
        fix = f"remove {settings.name(key)}" if value is None else settings.fix(key, value)
        return INVALID(settings.field(key), message, fix)

    if method not in support.SPECULATIVE_METHODS:
        given = f"not {method}" if method else "and none is named"
        yield fault(
            METHOD, f"Clearance's engine has the methods {one_of(support.SPECULATIVE_METHODS)}, {given}", "ngram"
        )
    if tokens is None or not 1 <= tokens <= MAX_DRAFT_TOKENS:
        yield fault(TOKENS, f"speculation needs a number of draft tokens from 1 to {MAX_DRAFT_TOKENS}", 3)
    model = settings.get(MODEL)
    if method in ("draft_model", "eagle3") and not model:
        yield fault(MODEL, f"{method} needs a draft model", "ORG/NAME")
    if method in ("ngram", "mtp") and model not in (None, method, case.reading.model):
        yield fault(MODEL, f"{method} takes no draft model")
    if method == "ngram" and settings.get(DRAFT) is not None:
        yield fault(DRAFT, "ngram has no weights to quantise")
    if method == "mtp" and case.model and not case.model.mtp_layers:
        yield fault(METHOD, "the checkpoint has no MTP layer", "ngram")
    elif case.model and (architecture := architecture_of(case.model)):
        try:
            check_speculation(case.model, architecture, method)
        except ConfigError as error:
            yield fault(METHOD, str(error), "ngram")
    for key in (LOOKUP_MIN, LOOKUP_MAX):
        if settings.get(key) is not None and method != "ngram":
            yield fault(key, f"only ngram has a look-up window, not {method}")
        elif settings.get(key, 1) < 1:
            yield fault(key, f"a window of {settings.get(key)} tokens matches nothing", 2)
    if settings.get(LOOKUP_MIN, 1) > settings.get(LOOKUP_MAX, 2**62) > 0:
        message = f"the shortest match, {settings.get(LOOKUP_MIN)}, is above the longest, {settings.get(LOOKUP_MAX)}"
        yield fault(LOOKUP_MIN, message, settings.get(LOOKUP_MAX))


def _draft_faults(case: Case, draft: ModelFacts, eagle3: bool) -> Iterator[Finding]:
    settings, target = case.settings, case.model
    field = settings.field(MODEL)
    if eagle3 != is_eagle3(draft):
        message = f"{draft.name or 'the draft'} is {'not ' * eagle3}an EAGLE-3 head in the speculators format"
        yield MISMATCH(field, message, "choose such a head" if eagle3 else settings.fix(METHOD, "eagle3"))
        return
    if not splits_evenly(draft, tensor_size(case)):
        message = f"{tensor_size(case)} ranks do not divide the draft's {draft.num_heads} heads"
        yield MISMATCH(field, message, "use fewer ranks, or another draft")
    if eagle3:
        width = draft.config.get("target_hidden_size") or draft.hidden_size
        if target and width != target.hidden_size:
            message = f"the head reads states {width} wide, and the target's are {target.hidden_size}"
            yield MISMATCH(field, message, "choose a head that was trained for this model")
        elif target and draft.vocab_size != target.vocab_size:
            message = f"the head reads {draft.vocab_size} tokens, and the target has {target.vocab_size}"
            yield VOCABULARY(field, message, "choose a head that was trained for this model")
        elif target and target.num_layers and auxiliary_layers(draft.config, target.num_layers) is None:
            named = draft.config.get(LAYER_IDS)
            read = f"layers {named!s:.80}" if named else "three layers far apart"
            message = f"the head reads {read}, and the target has {target.num_layers} layers"
            yield MISMATCH(field, message, "choose a head that was trained for this model")
        yield from feature_faults(draft, field, lambda: check_eagle3(Config(draft.config)))
        return
    yield from model_faults(draft, field)
    if (record := architecture_of(draft)) and not (record.causal and set(record.names) & set(draft.architectures)):
        yield MISMATCH(field, f"{draft.architecture} generates no text", "choose a small language model")
    if draft.is_hybrid or draft.is_multimodal:
        yield MISMATCH(field, "a draft model cannot have recurrent layers or an encoder", "use mtp or ngram")
