"""The results and the log. Both are on disk at once, so a run that is cut short keeps them."""

import sys
import threading
from dataclasses import dataclass
from pathlib import Path

PASSED = "passed"


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    beside: str = ""
    ratio: float | None = None  # above 1 where ours is better
    target: float | None = None
    failed: bool = False

    def cells(self) -> tuple[str, ...]:
        verdict = "FAILED" if self.failed else ""
        if not self.failed and self.ratio is not None and self.target is not None:
            verdict = f"{self.target:.2f}, {'met' if self.ratio >= self.target else 'missed'}"
        return self.what, self.ours, self.beside, "" if self.ratio is None else f"{self.ratio:.2f}", verdict


def table(rows: list[Row]) -> str:
    lines = [("Measure", "Clearance", "Beside", "Ratio", "Target"), ("---",) * 5, *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in lines)


class Report:
    def __init__(self, folder: Path, heading: str, parts: list[str]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.log, self._path, self._heading = folder / "log.txt", folder / "report.md", heading
        self._by_part: dict[str, list[Row]] = {part: [] for part in parts}
        self._lock, self._last_writer = threading.Lock(), ""
        self.log.write_text(f"{heading}\n")
        self._path.write_text(f"{heading}\n")

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self._by_part.values() for row in rows]

    @property
    def failed(self) -> bool:
        return any(row.failed for row in self.rows)

    def add(self, part: str, row: Row) -> None:
        with self._lock:
            self._by_part[part].append(row)
            self._path.write_text(f"{self._heading}\n\n{table(self.rows)}\n")
            print(*filter(None, row.cells()), sep="  ", file=sys.stderr, flush=True)

    def append_log(self, writer: str, output: bytes) -> None:
        if output:
            with self._lock, self.log.open("ab") as log:
                log.write(output if writer == self._last_writer else f"\n===== {writer}\n".encode() + output)
                self._last_writer = writer

    def summary(self) -> str:
        """Short enough for the end of a terminal, so what merely passed is only counted."""
        shown = [row for row in self.rows if row.ours != PASSED]
        return f"{self._heading}\n\n{table(shown)}\n\n{len(self.rows) - len(shown)} other checks passed."
