"""The package as a user installs it, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import httpx
import pytest

from tools.cluster import free_port, wait_for
from tools.cluster.processes import Process
from tools.cluster.programs import REPOSITORY

pytestmark = pytest.mark.e2e


def run(*command, cwd, **env):
    result = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the checkout's files as they now stand."""
    folder = tmp_path_factory.mktemp("source")
    listing = ["git", "-c", f"safe.directory={REPOSITORY}", "ls-files", "-z", "-co", "--exclude-standard"]
    for name in run(*listing, cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    for command in (["init"], ["add", "."], ["commit", "--message=Snapshot", "--no-gpg-sign"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from tests.e2e.models import save_model

    return save_model(tmp_path_factory.mktemp("models") / "tiny")


def install(folder, requirement, **env):
    """The bare package, in a new environment. Returns its folder of commands."""
    venv.create(folder / "venv")
    run(sys.executable, "-m", "pip", "--python", folder / "venv", "install", requirement, cwd=folder, **env)
    return folder / "venv/bin"


def check_and_serve(commands, model):
    """Returns the plan that was served, and the server's log."""
    folder = commands.parents[1]
    check = [commands / "clearance", "check", "-o", "json", "--engine=clearance", "--accelerator=cpu-x86_64"]
    (report,) = json.loads(run(*check, "--", "vllm", "serve", model, "--max-model-len=512", cwd=folder))
    assert (report["verdict"], report["plan"]["maxModelLen"]) == ("admit", 512)

    # Borrow torch and the rest of the runtime extra. The images prove that the extra is complete.
    (packages,) = commands.parent.glob("lib/python*/site-packages")
    assert not (packages / "torch").exists()
    (packages / "runtime.pth").write_text(sysconfig.get_path("purelib"))
    location = run(commands / "python", "-c", "import clearance_runtime as r; print(r.__file__)", cwd=folder)
    assert location.startswith(str(packages))

    port = free_port()
    serve = [commands / "clearance", "serve", model, "--host=127.0.0.1", f"--port={port}", "--max-model-len=512"]
    server = Process([*map(str, serve), "--max-num-seqs=4"], folder / "serve.log", cwd=folder)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

    def is_healthy():
        server.check()
        try:
            return client.get("/health").is_success
        except httpx.TransportError:
            return False

    try:
        wait_for(is_healthy, "the server")
        request = {"model": str(model), "prompt": "Hello", "max_tokens": 5, "ignore_eos": True}
        assert client.post("/v1/completions", json=request).json()["usage"]["completion_tokens"] == 5
        return client.get("/plan").json(), server.log.read_text()
    finally:
        server.stop()


def test_a_wheel_built_from_the_source_distribution_runs_on_the_c_kernels(source, model, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path)

    plan, _ = check_and_serve(install(tmp_path, next(tmp_path.glob("*.whl"))), model)

    assert plan["attentionBackend"] == "CPU"


def test_a_git_url_runs_on_the_c_kernels(source, model, tmp_path):
    plan, _ = check_and_serve(install(tmp_path, f"git+{source.as_uri()}"), model)

    assert plan["attentionBackend"] == "CPU"


def test_with_no_compiler_it_runs_on_torch_and_says_why(source, model, tmp_path):
    plan, log = check_and_serve(install(tmp_path, source, CC="no-such-compiler"), model)

    assert plan["attentionBackend"] == "TORCH"
    assert "no C compiler was found" in log
