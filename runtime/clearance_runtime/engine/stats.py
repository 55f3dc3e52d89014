"""Running totals that the server turns into metrics. Only the engine's thread writes them."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Stats:
    steps: Counter[str] = field(default_factory=Counter)  # by "full", "piecewise" or "eager"
    last_step_tokens: int = 0
    preemptions: int = 0
    prefix_cache_queries: int = 0  # in tokens
    prefix_cache_hits: int = 0
    drafts: int = 0
    draft_tokens: int = 0
    accepted_tokens: int = 0
    accepted_per_position: Counter[int] = field(default_factory=Counter)
    drafter_steps: Counter[str] = field(default_factory=Counter)
    encoder: Counter[str] = field(default_factory=Counter)  # "replays", "eager", "padding_tokens", "cache_hits"

    def count_draft(self, length: int, accepted: int) -> None:
        self.drafts += 1
        self.draft_tokens += length
        self.accepted_tokens += accepted
        self.accepted_per_position.update(range(accepted))
