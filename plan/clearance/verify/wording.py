"""Checks in words: the contrast that a failure shows, and the setting to suspect. No I/O."""

from __future__ import annotations

from collections.abc import Sequence

from clearance.verify.results import Check, Kind, Outcome

PLACES = {
    Kind.SINGLE: "alone",
    Kind.MEANING: "alone",
    Kind.BATCH: "in a batch of {size}",
    Kind.PREFIX_CACHE: "from the prefix cache",
    Kind.PREFILL_CHUNK: "across the end of a prefill chunk of {size:,} tokens",
    Kind.BOUNDARY: "past the attention window or chunk of {size:,} tokens",
    Kind.LONG_CONTEXT: "at {size:,} tokens of context",
    Kind.IMAGE: "with an image",
}
# The easier case in which the same words were right.
CONTROLS = {Kind.BATCH: "alone", Kind.PREFIX_CACHE: "the first time", Kind.IMAGE: "with text"}
SUSPECTS = {
    Kind.SINGLE: "the weights, their quantization, dtype or kvCacheDtype",
    Kind.MEANING: "the weights, their quantization, dtype or the pooling (--pooler-config)",
    Kind.BATCH: "the graphs (compilation.cudagraphMode, captureSizes), speculation or attentionBackend",
    Kind.PREFIX_CACHE: "prefix caching (--no-enable-prefix-caching turns it off)",
    Kind.PREFILL_CHUNK: "chunked prefill (maxNumBatchedTokens) or attentionBackend",
    Kind.BOUNDARY: "full graphs (try compilation.cudagraphMode: PIECEWISE) or attentionBackend",
    Kind.LONG_CONTEXT: "maxModelLen and RoPE scaling, full graphs (compilation.cudagraphMode) or kvCacheDtype",
    Kind.IMAGE: "the vision encoder's weights or graphs (compilation.encoder)",
}
ONLY_ALONE = "the graph or kernels for one request (compilation.cudagraphMode, quantization)"
NOT_APPLIED = {
    Outcome.UNCLEAR: "the model is too unsure of this task to be judged on it",
    Outcome.SLOW: "it did not fit the budget of time",
    Outcome.UNUSED: "the server's settings or its context leave no room for it",
    Outcome.NO_COMPLETIONS: "the server neither generates text, embeds nor reranks",
    Outcome.DUMMY_WEIGHTS: "the weights are dummies",
    Outcome.NO_TOKENIZER: "the server has no tokenizer",
    Outcome.FAULT: "the checks themselves failed to run",
}


def describe(check: Check, checks: Sequence[Check]) -> str:
    place = PLACES[check.kind].format(size=check.size)
    counted = "texts" if checks and checks[0].kind is Kind.MEANING else "words"
    score = "" if check.score is None else f" ({check.score}% of the {counted})"
    if check.outcome is Outcome.RIGHT:
        return f"right {place}{score}"
    if check.outcome is Outcome.REFUSED:
        return f"the server refused the request with HTTP {check.status}"
    if check.outcome is Outcome.ERROR:
        return f"{f'HTTP {check.status}' if check.status else 'no usable reply'} {place}"
    if check.outcome is not Outcome.WRONG:
        return NOT_APPLIED[check.outcome]
    if check.kind is Kind.MEANING:
        return f"does not match questions with their answers{score}"
    if check.kind is not Kind.SINGLE:
        return f"right {CONTROLS.get(check.kind, 'with a short prompt')}, wrong {place}{score}"
    if right := _first_right(checks):
        return f"right {PLACES[right.kind].format(size=right.size)}, wrong alone{score}"
    return f"wrong even alone, with a short prompt{score}"


def suspect(check: Check, checks: Sequence[Check]) -> str:
    return ONLY_ALONE if check.kind is Kind.SINGLE and _first_right(checks) else SUSPECTS[check.kind]


def detail(check: Check, checks: Sequence[Check]) -> str:
    found = describe(check, checks)
    return f"{found}; suspect {suspect(check, checks)}" if check.passed is False else found


def _first_right(checks: Sequence[Check]) -> Check | None:
    return next((one for one in checks if one.passed), None)
