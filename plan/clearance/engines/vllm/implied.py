"""Flags that the resource's adapters and source need, and that the user has left unset."""

from collections.abc import Iterator, Mapping
from typing import Any

from clearance.engines.vllm.releases import behaviours as b
from clearance.engines.vllm.releases import images
from clearance.engines.vllm.scenario import Scenario
from clearance.facts.model import ModelFacts
from clearance.inputs.adapters import MOST_SLOTS
from clearance.inputs.peft import highest_rank

MAX_RANK, SLOTS, HELD = "max_lora_rank", "max_loras", "max_cpu_loras"
LOAD_FORMAT, STREAMER = "load_format", "runai_streamer"
_STORES = ("s3", "gs", "az")


def implied(s: Scenario) -> dict[str, int | str]:
    if not s.settings.has_fields or s.case.workload.is_rendered:
        return {}
    wanted: dict[str, int | str] = dict(_for_adapters(s))
    if object_store(s):
        wanted[LOAD_FORMAT] = STREAMER
    return {key: value for key, value in wanted.items() if key not in s.settings and s.settings.known(key)}


def object_store(s: Scenario) -> str | None:
    """The scheme of a model in a bucket, if the release knows it."""
    scheme, is_uri, _ = (s.case.reading.model or "").lower().partition("://")
    return scheme if is_uri and scheme in _STORES and scheme in images.recorded(s.release, "schemes") else None


def allowed_ranks(s: Scenario) -> list[int]:
    return sorted(map(int, s.release.features("lora-rank")))


def rank_of(s: Scenario, config: Mapping[str, Any]) -> int:
    return highest_rank(config if s.has(b.PEFT_VARIANTS_ARE_CHECKED) else {"r": config.get("r")})


def _for_adapters(s: Scenario) -> Iterator[tuple[str, int]]:
    adapters = s.case.workload.adapters
    if not adapters:
        return
    configs = (s.case.adapters.get(adapter.path) for adapter in adapters)
    ranks = [rank_of(s, found.config) for found in configs if isinstance(found, ModelFacts)]
    # Never below the default, which an unread adapter, or one that is loaded later, may count on.
    needed, allowed = max([s.release.default(MAX_RANK), *ranks]), allowed_ranks(s)
    yield MAX_RANK, next((rank for rank in allowed if rank >= needed), allowed[-1])
    slots = s.number(SLOTS) or min(len(adapters), MOST_SLOTS, s.number(HELD) or MOST_SLOTS)
    yield SLOTS, slots
    if len(adapters) > slots:
        yield HELD, len(adapters)  # or vLLM would drop the others, and read them again when they are asked for
