"""What becomes of a request's field that we do not implement: refused if it would change the reply, else ignored."""

import difflib
import logging
import threading
from collections.abc import Collection, Mapping
from typing import Any

from clearance_runtime.errors import RequestError

logger = logging.getLogger(__name__)

MAX_UNKNOWN_FIELDS = 64
MAX_LOGGED_NAMES = 256
_NAME_LENGTH = 64
_MISSPELT = 0.85  # how alike two names must be; "repeat_penalty" and "top_a" are other servers' own

# OpenAI's and vLLM's, which never change a reply.
_HARMLESS = frozenset(
    {
        "user",
        "metadata",
        "store",
        "service_tier",
        "safety_identifier",
        "prompt_cache_key",
        "prompt_cache_retention",
        "session_id",
    }
)

# Other servers' features that we lack. Many clients send every field, so the value that leaves one off passes.
_OFF: dict[str, object] = {
    "audio": None,
    "bad_words": [],
    "best_of": 1,
    "chat_template": None,
    "echo": False,
    "ec_transfer_params": {},
    "function_call": "none",
    "functions": [],
    "grammar_lazy": False,
    "guided_whitespace_pattern": None,
    "kv_transfer_params": {},
    "length_penalty": 1,
    "logits_processors": [],
    "logprob_token_ids": None,
    "media_io_kwargs": {},
    "mm_processor_kwargs": {},
    "modalities": ["text"],
    "priority": 0,
    "prompt_embeds": None,
    "repetition_detection": None,
    "return_prompt_text": False,
    "spaces_between_special_tokens": True,
    "structural_tag": None,
    "suffix": "",
    "thinking_token_budget": None,
    "use_beam_search": False,
    "vllm_xargs": {},
    "watermarking": False,
    "web_search_options": None,
}


def unknown_fields(given: Mapping[str, Any], declared: Collection[str]) -> list[str]:
    """The fields that mean nothing to OpenAI, vLLM or us. Raises for one that we would be wrong to ignore."""
    others = [name for name, value in given.items() if value is not None and name not in declared]
    if len(others) > MAX_UNKNOWN_FIELDS:
        raise RequestError(f"the body has more than {MAX_UNKNOWN_FIELDS} unknown fields")
    unknown = []
    for name in others:
        if name == "best_of" and given[name] == given.get("n"):  # all are returned, so none is chosen
            continue
        if name in _OFF and given[name] != _OFF[name]:
            raise RequestError(f"{name}: this parameter is not supported", name)
        if name in _OFF or name in _HARMLESS:
            continue
        short = name[:_NAME_LENGTH]
        if close := difflib.get_close_matches(short, declared, n=1, cutoff=_MISSPELT):
            raise RequestError(f"{short}: there is no such parameter; did you mean {close[0]}?", short)
        unknown.append(short)
    return unknown


class IgnoredFields:
    """Counts them, and logs each name once. Values are never logged."""

    def __init__(self) -> None:
        self.total = 0
        self._logged: set[str] = set()
        self._lock = threading.Lock()

    def note(self, names: list[str]) -> None:
        with self._lock:
            self.total += len(names)
            for name in names:
                if name not in self._logged and len(self._logged) < MAX_LOGGED_NAMES:
                    self._logged.add(name)
                    logger.warning("a request has the field %r, which is unknown or unsupported, and is ignored", name)
