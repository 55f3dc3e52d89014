import os
import re
import subprocess
import sys
import time

import pytest
import torch

from benchmarks.gpu_check.__main__ import main
from benchmarks.gpu_check.failures import FAILURE
from benchmarks.gpu_check.features import TOWERS
from benchmarks.gpu_check.graphs import MODES
from benchmarks.gpu_check.parts import ROOT, Part, Run
from benchmarks.gpu_check.report import Report
from benchmarks.gpu_check.shapes import error
from benchmarks.gpu_check.suite import TEST_PATHS
from benchmarks.gpu_check.workloads import FULL

# All that the engine and its server depend on beyond torch, Triton, transformers and their own dependencies.
ABSENT = ("fastapi", "gguf", "httpx", "llguidance", "PIL", "prometheus_client", "pydantic", "pydantic_core", "uvicorn")
UNLUCKY = """
import os, signal, time
from benchmarks.gpu_check.report import Row

def raises():
    yield Row("before the fault", "1 ms")
    raise OSError("the cause")

def cases(work, folder):
    crashes = lambda: os.kill(os.getpid(), signal.SIGSEGV)
    last = lambda: [Row("last", "2 ms")]
    return {"raises": raises, "crashes": crashes, "hangs": lambda: time.sleep(600), "last": last}
"""


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def test_the_gpu_tests_are_collected_without_those_packages_or_any_plugin(bare_machine):
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "-m", "gpu", *TEST_PATHS]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST")}
    collected = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert collected.returncode == 0, collected.stdout[-3000:]


def test_the_rehearsal_measures_every_row_with_only_torch_triton_and_transformers(tmp_path, bare_machine):
    assert main(["--tiny", "--seconds=9000", "--out", str(tmp_path)]) == 0, (tmp_path / "log.txt").read_text()
    rows = [line.split("|")[1:-1] for line in (tmp_path / "report.md").read_text().splitlines()[4:]]
    measured = " ".join(what + beside for what, _, beside, ratio, _ in rows if ratio.strip())
    kernels = ("RMSNorm", "SiLU", "RoPE", "prefill", "short prompt", "sampler", "delta", "latent", "experts", "LoRA")
    narrow = ("FP8 cache", "FP8 gate", "4-bit", "6-bit", "8-bit")
    for name in (*kernels, *narrow, "a copy", "no-async", "tiny encoder", "transformers", *MODES):
        assert name in measured
    results = {what.strip(): ours.strip() for what, ours, *_ in rows}
    for name in ("async scheduling", "deepseek_v32", "LoRA adapters", "embeddings in bfloat16", "one layer of tiny"):
        assert results[name] == "passed"
    assert results["Llama 4's tower"] == "not run, as it needs Pillow"
    assert results["GPU tests"].startswith("2 passed")


@pytest.mark.parametrize("name", TOWERS)
def test_the_cases_that_need_pillow_pass_on_a_cpu(name, tmp_path):
    TOWERS[name](tmp_path)


def test_indices_are_compared_as_each_rows_set():
    expected = torch.tensor([[1, 2, 3, 4], [5, 6, 7, 8]])
    assert error(torch.tensor([[2, 3, 4, 9], [5, 6, 7, 8]]), expected) == 1 / 8
    assert error(expected.flip(0), expected) == 1
    assert error(torch.tensor([[1] * 4, [5] * 4]), expected) == 3 / 4
    assert error(torch.tensor([1, 2]), torch.tensor([1, 1])) == 1 / 2


def run_unlucky(folder, seconds, monkeypatch):
    (folder / "unlucky.py").write_text(UNLUCKY)
    report, part = Report(folder, "heading", ["unlucky"]), Part("unlucky", seconds=300, case_seconds=300)
    add, note = report.add, Run._note

    def impatient(run, part, event, progress):
        """Only the case that hangs gets a short limit, so that a busy machine changes nothing."""
        note(run, part, event, progress)
        if "begun" in event or "row" in event:
            object.__setattr__(part, "case_seconds", 0.3 if event.get("begun") == "hangs" else 300)

    def patient(name, row):
        object.__setattr__(part, "case_seconds", 300)
        add(name, row)

    monkeypatch.setattr(Run, "_note", impatient)
    monkeypatch.setattr(report, "add", patient)
    Run(folder, report, time.monotonic() + seconds, os.environ | {"PYTHONPATH": str(folder)}, ["--tiny"]).part(part)
    return report


def test_a_case_that_raises_crashes_or_hangs_keeps_its_traceback_and_costs_only_itself(tmp_path, monkeypatch):
    report = run_unlucky(tmp_path, 300, monkeypatch)
    assert [(row.what, row.ours, row.failed) for row in report.rows] == [
        ("before the fault", "1 ms", False),
        ("raises", "OSError: the cause", True),
        ("crashes", "its process ended with status -11", True),
        ("hangs", "ran out of time", True),
        ("last", "2 ms", False),
    ]
    assert re.search(r"in raises.*Segmentation fault.*--- hangs.*unlucky\.py", report.log.read_text(), re.DOTALL)
    assert "| last | 2 ms |" in (tmp_path / "report.md").read_text()


def test_a_part_with_no_time_left_is_a_failed_row(tmp_path, monkeypatch):
    assert [(row.ours, row.failed) for row in run_unlucky(tmp_path, 0, monkeypatch).rows] == [
        ("no time was left", True)
    ]


def test_a_failed_test_is_printed_before_pytest_ends(tmp_path):
    (tmp_path / "test_it.py").write_text("import os\ndef test_a(): assert 1 == 2\ndef test_b(): os._exit(9)")
    command = [sys.executable, "-m", "pytest", "-p", "benchmarks.gpu_check.failures", str(tmp_path)]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)}
    environment.pop("PYTEST_XDIST_WORKER", None)
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert f"\n{FAILURE}test_it.py::test_a" in output and "assert 1 == 2" in output


def test_without_a_gpu_the_full_form_says_so(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert "no NVIDIA GPU" in capsys.readouterr().err


def test_the_models_have_their_published_sizes():
    large = FULL.large.weights_read_per_token + FULL.large.vocab * FULL.large.hidden
    assert (round(large / 1e9, 1), round(FULL.small.weights_read_per_token / 1e9, 1)) == (8.2, 0.6)


def test_the_check_runs_every_test_that_needs_a_gpu():
    needs_gpu = re.compile(r"mark\.gpu|@on_(every|fewer)_target")
    files = [path for path in (ROOT / "tests").rglob("test_*.py") if needs_gpu.search(path.read_text())]
    holders = {next((each for each in TEST_PATHS if file.is_relative_to(ROOT / each)), file) for file in files}
    assert holders == set(TEST_PATHS)
