import subprocess

import pytest
import torch

from clearance_kernels.cpu import build, library
from clearance_kernels.cpu.launch import use_launcher
from clearance_kernels.op import use_backend
from tests.kernels.cpu.arm import ArmLauncher


@pytest.fixture(autouse=True)
def _seeded_and_single_threaded(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(library, "_threads", 1)


@pytest.fixture
def set_threads(monkeypatch):
    return lambda count: monkeypatch.setattr(library, "_threads", count)


@pytest.fixture(scope="session")
def emulated_avx512(pytestconfig):
    """The vector width and tiles of AVX-512 in plain C. Only its intrinsics are left out."""
    path = pytestconfig.rootpath / ".cache" / "kernels" / "emulated.so"
    build.build_library(path, build.find_compiler(), ["-DEMULATE_AVX512", "-O0"])
    return path


@pytest.fixture(scope="session")
def arm(tmp_path_factory):
    try:
        return ArmLauncher(tmp_path_factory.mktemp("arm"))
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        pytest.fail(f"this test needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user: {error}")


@pytest.fixture(params=[*build.VARIANTS, "emulated-avx512", pytest.param("aarch64", marks=pytest.mark.e2e)])
def variant(request, monkeypatch):
    """Runs the test under the CPU backend, once in each variant."""
    name = request.param
    if name in build.VARIANTS and name not in library.runnable_variants():
        pytest.skip(f"this CPU cannot run {name}")
    if name == "emulated-avx512":
        if "avx512" in library.runnable_variants():
            pytest.skip("this CPU runs the real one")
        path = request.getfixturevalue("emulated_avx512")
    else:  # on Arm the host's portable library only answers for sizes, which are the same
        path = build.LIBRARIES / f"{'portable' if name == 'aarch64' else name}.so"
    chosen = library.Status(library.Library(path), name)
    monkeypatch.setattr(library, "status", lambda: chosen)
    with use_backend("CPU"):
        if name == "aarch64":
            with use_launcher(request.getfixturevalue("arm")):
                yield name
        else:
            yield name
