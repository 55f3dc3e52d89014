"""The host's time for a decode step: scheduling, inputs, greedy sampling and keeping the tokens."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.host.baseline import ROOT, environment

# Requests, tokens of context, and the share of the earlier commit's time that is aimed at.
SHAPES = ((1, 128, None), (64, 128, None), (256, 128, 1 / 4), (256, 4000, 1 / 8))


def _measure(root: Path) -> list[float]:
    shapes = json.dumps([shape[:2] for shape in SHAPES])
    command = [sys.executable, "-P", str(Path(__file__).with_name("stepper.py")), shapes]
    seconds: list[float] = json.loads(subprocess.check_output(command, env=environment(root)))
    return seconds


def report(baseline: Path, rounds: int) -> None:
    runs = [(_measure(baseline), _measure(ROOT)) for _ in range(rounds)]
    print("| Host time for a step | Before, ms | Now, ms | Share (range) | Target |\n|---|--:|--:|--:|--:|")
    for index, (requests, context, target) in enumerate(SHAPES):
        before, now = (statistics.median(run[side][index] for run in runs) * 1000 for side in (0, 1))
        shares = [new[index] / old[index] for old, new in runs]
        share = f"{statistics.median(shares):.3f} ({min(shares):.3f} to {max(shares):.3f})"
        print(f"| {requests} at {context:,} tokens | {before:.2f} | {now:.2f} | {share} | {target or ''} |")
