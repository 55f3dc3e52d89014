"""Results as a table, as JSON and as a chart."""

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

OURS = "clearance"
COLOURS = {OURS: "#1f6feb", "llama.cpp": "#e8912d", "transformers": "#9aa0a6"}


@dataclass(frozen=True)
class Result:
    model: str
    workload: str
    rates: dict[str, list[float]]  # tokens a second, by peer and round
    same_tokens: dict[str, float]  # the share of a peer's tokens that equal ours, to show that it ran the same model
    read_bytes_per_second: float
    memory_limit: float | None

    def rate(self, peer: str) -> float:
        return median(self.rates[peer])

    def ratios(self, peer: str) -> list[float]:
        """Within each round, so that a slow minute slows both sides."""
        return [ours / theirs for ours, theirs in zip(self.rates[OURS], self.rates[peer], strict=True)]

    def to_json(self) -> dict[str, Any]:
        ratios = {peer: median(self.ratios(peer)) for peer in self.rates if peer != OURS}
        return {**asdict(self), "median_rates": {peer: self.rate(peer) for peer in self.rates}, "times_peer": ratios}


def table(results: list[Result]) -> str:
    peers = list(results[0].rates)
    others = [peer for peer in peers if peer != OURS]
    rows = [["Model", "Work", *(f"{peer}, tok/s" for peer in peers), "Memory limit", *(f"Times {p}" for p in others)]]
    rows.append(["---", "---", *["--:"] * (len(rows[0]) - 2)])
    for result in results:
        rates = [f"{result.rate(peer):.1f}" for peer in peers]
        limit = f"{result.memory_limit:.0f}" if result.memory_limit else ""
        ratios = [f"{median(each):.2f} ({min(each):.2f} to {max(each):.2f})" for each in map(result.ratios, others)]
        rows.append([result.model, result.workload, *rates, limit, *ratios])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(results: list[Result], title: str, path: Path) -> None:
    """A panel for each result, since their rates differ a hundredfold."""
    from matplotlib.figure import Figure

    models = len({result.model for result in results})
    columns = len(results) // models
    figure = Figure(figsize=(3 * columns + 0.8, 1.7 * models + 0.5), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(models, columns, sharey=True, squeeze=False).flat
    for result, panel in zip(results, panels, strict=True):
        peers = list(reversed(result.rates))
        bars = panel.barh(peers, [result.rate(peer) for peer in peers], color=[COLOURS[peer] for peer in peers])
        panel.bar_label(bars, fmt="%.0f", padding=3)
        panel.set_title(f"{result.model}\n{result.workload}", fontsize=10, loc="left")
        panel.margins(x=0.2)
        panel.set_xticks([])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=120)
