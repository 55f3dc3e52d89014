"""The host's work beside an earlier commit, in alternating rounds. Run it on an idle machine."""

import argparse

from benchmarks.host import http, sampling, steps
from benchmarks.host.baseline import FIRST_RELEASE, checkout

PARTS = {"steps": steps, "sampling": sampling, "http": http}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.host", description=__doc__)
    parser.add_argument("--baseline", default=FIRST_RELEASE, help="a commit")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    options = parser.parse_args()
    baseline = checkout(options.baseline)
    for name in options.parts:
        PARTS[name].report(baseline, options.rounds)
        print()


if __name__ == "__main__":
    main()
