"""Sampling 32 rows of 152,000 logits on the CPU, and whether the tokens are the earlier commit's."""

import argparse
import json
import statistics
import subprocess
import sys
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.host.baseline import FIRST_RELEASE, ROOT, checkout, environment

STEPS = 20
FLAT, PEAKED = 1, 5  # the logits' standard deviation
QWEN3 = {"temperature": 0.6, "top_k": 20, "top_p": 0.95}
QWEN2_5 = {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.05}

# A label; the logits' spread, tokens of context and parameters; and the share of the earlier time that is aimed at.
CASES: tuple[tuple[str, tuple[int, int, dict[str, float]], float | None], ...] = (
    ("top-k and top-p", (PEAKED, 1, QWEN3), 1 / 5),
    ("top-k and top-p, flat logits", (FLAT, 1, QWEN3), 1 / 5),
    ("top-p", (PEAKED, 1, {"top_p": 0.9}), None),
    ("top-p, flat logits", (FLAT, 1, {"top_p": 0.9}), None),
    ("min-p", (PEAKED, 1, {"min_p": 0.05}), None),
    ("a temperature alone", (PEAKED, 1, {}), None),
    ("greedy", (PEAKED, 1, {"temperature": 0}), None),
    ("top-k, top-p and a repetition penalty at 128 tokens", (PEAKED, 128, QWEN2_5), None),
    ("the same at 4,000 tokens", (PEAKED, 4000, QWEN2_5), None),
)


def _measure(root: Path, steps: int) -> list[Any]:
    cases = json.dumps([(steps, *case) for _, case, _ in CASES])
    command = [sys.executable, "-P", str(Path(__file__).with_name("sampler.py")), cases]
    results: list[Any] = json.loads(subprocess.check_output(command, env=environment(root)))
    return results


def report(baseline: Path, rounds: int, steps: int = STEPS) -> None:
    runs = [(_measure(baseline, steps), _measure(ROOT, steps)) for _ in range(rounds)]
    print("| Sampling 32 rows of 152,000 logits | Before, ms | Now, ms | Share (range) | Target | Tokens that differ |")
    print("|---|--:|--:|--:|--:|--:|")
    for index, (label, _, target) in enumerate(CASES):
        before, now = (statistics.median(run[side][index][0] for run in runs) * 1000 for side in (0, 1))
        shares = [new[index][0] / old[index][0] for old, new in runs]
        share = f"{statistics.median(shares):.3f} ({min(shares):.3f} to {max(shares):.3f})"
        pairs = list(zip(*(chain.from_iterable(side[index][1]) for side in runs[0]), strict=True))
        differing = f"{sum(old != new for old, new in pairs)} of {len(pairs):,}"
        print(f"| {label} | {before:.2f} | {now:.2f} | {share} | {target or ''} | {differing} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", default=FIRST_RELEASE, help="a commit")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=STEPS, help="each draws 32 tokens")
    arguments = parser.parse_args()
    report(checkout(arguments.baseline), arguments.rounds, arguments.steps)
