"""The table that the check prints."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    beside: str = ""
    ratio: float | None = None  # above 1 where ours is better
    target: float | None = None
    failed: bool = False

    def cells(self) -> tuple[str, ...]:
        verdict = ""
        if self.ratio is not None and self.target is not None:
            verdict = f"{self.target:.2f}, {'met' if self.ratio >= self.target else 'missed'}"
        return self.what, self.ours, self.beside, "" if self.ratio is None else f"{self.ratio:.2f}", verdict


def table(rows: list[Row]) -> str:
    lines = [("Measure", "Clearance", "Beside", "Ratio", "Target"), *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, tuple("-" * width for width in widths))
    padded = [" | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in lines]
    return "\n".join(f"| {line} |" for line in padded)
