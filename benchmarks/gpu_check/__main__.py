"""Verify and time the GPU path in one run of under ten minutes. Exits 1 if a check fails; a missed target does not."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.gpu_check.parts import PARTS, Run
from benchmarks.gpu_check.report import Report

SECONDS = 570
_SURVEY = """
import torch, triton, transformers
print(torch.cuda.get_device_name() if torch.cuda.is_available() else "A CPU, so the figures mean nothing", end="; ")
print(f"torch {torch.__version__}, Triton {triton.__version__}, transformers {transformers.__version__}")
"""


def _arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="rehearse on a CPU, with tiny shapes")
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="where the report and the log go")
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS), help="run only these")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the cases whose names hold this")
    parser.add_argument("--seconds", type=float, default=SECONDS, help=f"the limit on the whole run ({SECONDS})")
    return parser


def main(argv: list[str] | None = None) -> int:
    parser = _arguments()
    options = parser.parse_args(argv)
    deadline = time.monotonic() + options.seconds
    # This process never imports torch, so nothing that the GPU does can keep it from reporting.
    variables = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""} if options.tiny else {"TRITON_INTERPRET": "0"}
    environment = os.environ | variables
    survey = subprocess.run(
        [sys.executable, "-c", _SURVEY], env=environment, capture_output=True, text=True, timeout=120
    )
    if survey.returncode:
        parser.error(f"torch, Triton and transformers are needed:\n{survey.stderr}")
    if survey.stdout.startswith("A CPU") and not options.tiny:
        parser.error("torch sees no NVIDIA GPU; --tiny rehearses without one")

    report = Report(options.out, survey.stdout.strip(), list(PARTS))
    stretch = max(options.seconds / SECONDS, 1)
    parts = [PARTS[name].stretched(stretch) for name in PARTS if name in options.parts]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(16) as threads:
        arguments = [f"--only={options.only}", *["--tiny"] * options.tiny]
        run = Run(Path(scratch), report, deadline, environment, arguments)
        try:
            # What is not timed runs side by side, since most of its time goes to compiling.
            cores = len(os.sched_getaffinity(0))
            shares = [(part, share) for part in parts if not part.timed for share in part.shares(cores)]
            list(threads.map(lambda each: run.part(*each), shares))
            for part in parts:
                if part.timed:
                    run.part(part)
        finally:
            run.stop()
    print(f"\n{report.summary()}\n\nThe tracebacks and profiles are in {report.log}")
    return int(report.failed or not report.rows)


if __name__ == "__main__":
    sys.exit(main())
