"""The tests that are marked `gpu`, if pytest is there to run them."""

import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.gpu_check.cases import Cases
from benchmarks.gpu_check.failures import FAILURE
from benchmarks.gpu_check.report import Row
from benchmarks.gpu_check.workloads import Workload

# Only these, since merely collecting the others takes the packages of the server and its clients.
TEST_PATHS = ("tests/kernels/ops", "tests/kernels/gpu", "tests/runtime/gpu/test_on_gpu.py")
REHEARSED = "tests/kernels/gpu/test_rows.py"
MAX_LISTED = 10


def _run(work: Workload) -> Iterator[Row]:
    if missing := [name for name in ("pytest", "hypothesis") if not importlib.util.find_spec(name)]:
        yield Row("GPU tests", f"not run, as they need {' and '.join(missing)}")
        return
    arguments = ["-m", "gpu", *TEST_PATHS] if work.device == "cuda" else [REHEARSED, "-k", "test_rms_norm_squares"]
    if work.device == "cuda" and importlib.util.find_spec("xdist"):
        arguments += [f"-n{min(len(os.sched_getaffinity(0)) // 2, 8)}", "--dist=worksteal"]
    arguments.append("--continue-on-collection-errors")  # or a package that one file lacks would stop them all
    command = [sys.executable, "-u", "-m", "pytest", "-q", "--tb=short", "-p", f"{__package__}.failures", *arguments]
    failures, totals = 0, ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pytest:
        for line in pytest.stdout or ():
            print(line, end="")
            if line.startswith(FAILURE) and (failures := failures + 1) <= MAX_LISTED:
                yield Row(line.removeprefix(FAILURE).strip(), "failed", failed=True)
            totals = line.strip() if re.match(r"\d+ (passed|failed|error)", line) else totals
    yield Row("GPU tests", totals or f"pytest ended with status {pytest.returncode}", failed=pytest.returncode != 0)


def cases(work: Workload, folder: Path) -> Cases:
    return {"GPU tests": partial(_run, work)}
