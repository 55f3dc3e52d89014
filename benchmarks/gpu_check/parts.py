"""Runs each part in a process of its own. A case that kills or hangs its process costs only itself."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.gpu_check.report import Report, Row

ROOT = Path(__file__).resolve().parents[2]
_POLL_SECONDS = 0.1
_STACK_SECONDS = 1.0  # for a process that has run out of time to print its threads' stacks


@dataclass(frozen=True)
class Part:
    module: str  # its `cases` takes the workload and a scratch folder
    seconds: float
    case_seconds: float
    timed: bool = True
    cores_a_process: int = 0  # its cases are shared among a process for each so many cores; 0 for one process

    @property
    def name(self) -> str:
        return self.module.rpartition(".")[2]

    def stretched(self, factor: float) -> "Part":
        return replace(self, seconds=self.seconds * factor, case_seconds=self.case_seconds * factor)

    def shares(self, cores: int) -> list[tuple[int, int]]:
        count = min(max(cores // self.cores_a_process, 1), 6) if self.cores_a_process else 1
        return [(index, count) for index in range(count)]


# The most wanted first. Their limits add up to more than the run's, since most end well within them.
PARTS = {
    part.name: part
    for part in (
        Part(f"{__package__}.correctness", seconds=170, case_seconds=90, timed=False, cores_a_process=3),
        Part(f"{__package__}.shapes", seconds=170, case_seconds=140, timed=False, cores_a_process=4),
        Part(f"{__package__}.suite", seconds=170, case_seconds=170, timed=False),
        Part(f"{__package__}.bandwidth", seconds=80, case_seconds=80),
        Part(f"{__package__}.throughput", seconds=110, case_seconds=70),
        Part(f"{__package__}.kernels", seconds=120, case_seconds=30),
        Part(f"{__package__}.peers", seconds=180, case_seconds=150),
        Part(f"{__package__}.graphs", seconds=90, case_seconds=50),
    )
}


@dataclass
class _Progress:
    done: int = 0  # cases that have begun, over all the part's processes
    case: str = ""  # the one that is running
    ended: bool = False


@dataclass
class Run:
    scratch: Path
    report: Report
    deadline: float
    environment: Mapping[str, str]
    arguments: list[str]
    _processes: set[subprocess.Popen[bytes]] = field(default_factory=set)

    def part(self, part: Part, share: tuple[int, int] = (0, 1)) -> None:
        deadline, progress = min(time.monotonic() + part.seconds, self.deadline), _Progress()
        while not progress.ended:
            if time.monotonic() >= min(deadline, self.deadline):
                what = f"{part.name}, from case {progress.done + 1} on" if progress.done else part.name
                self.report.add(part.name, Row(what, "no time was left", failed=True))
                return
            done = progress.done
            if cause := self._attempt(part, share, deadline, progress):
                self.report.add(part.name, Row(progress.case or part.name, cause, failed=True))
            if progress.done == done:
                return  # it cannot even start

    def stop(self) -> None:
        self.deadline = 0
        for process in list(self._processes):
            _kill(process)

    def _attempt(self, part: Part, share: tuple[int, int], deadline: float, progress: _Progress) -> str | None:
        """One process, from the first case that has not begun. Returns why it ended, unless it has said so itself."""
        name = f"{part.name}-{share[0]}-{progress.done}"
        events, output = self.scratch / f"{name}.jsonl", self.scratch / f"{name}.log"
        events.touch()
        command = [sys.executable, "-u", "-m", f"{__package__}.cases", part.module, str(events), *self.arguments]
        command += [f"--skip={progress.done}", "--share", *map(str, share)]
        paths = [*(str(ROOT / each) for each in ("plan", "runtime", "kernels")), self.environment.get("PYTHONPATH")]
        environment = {**self.environment, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
        if not part.timed:
            environment["OMP_NUM_THREADS"] = "1"
        progress.case, late, heard = "", False, time.monotonic()
        with output.open("wb") as writing, output.open("rb") as log, events.open("rb") as lines:
            process = subprocess.Popen(
                command, cwd=ROOT, env=environment, stdout=writing, stderr=writing, process_group=0
            )
            self._processes.add(process)
            while True:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STACK_SECONDS if late else _POLL_SECONDS)
                self.report.append_log(name, log.read())
                for line in lines.readlines():
                    self._note(part, json.loads(line), progress)
                    heard = time.monotonic()
                if late or process.returncode is not None:
                    break
                if late := time.monotonic() >= min(deadline, self.deadline, heard + part.case_seconds):
                    process.send_signal(signal.SIGUSR1)
            _kill(process)
            self._processes.discard(process)
        if progress.ended or (process.returncode == 0 and not late):
            return None
        return "ran out of time" if late else f"its process ended with status {process.returncode}"

    def _note(self, part: Part, event: dict[str, object], progress: _Progress) -> None:
        match event:
            case {"begun": str(case)}:
                progress.done, progress.case = progress.done + 1, case
            case {"row": dict(fields)}:
                self.report.add(part.name, Row(**fields))
            case {"ended": True}:
                progress.ended = True


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Its children end too, since they hold the GPU's memory."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # one that is stuck in the driver must not hold up the report
        process.wait(10)
