"""Usage: python -m tools.vllm_release VERSION...

Fetches each release's wheel from PyPI, runs its parser and backend selection, and updates plan/clearance/vllm/data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from clearance.vllm.release import DATA
from tools.vllm_release import store

# The tags that vLLM's x86-64 wheels have had. Only their Python files are used, so any machine will do.
PLATFORMS = ("manylinux1", *(f"manylinux_2_{minor}" for minor in range(24, 40)))
# No usage reports, and no look-up of the kernel files that decide what FlashInfer can do.
QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1", "VLLM_HAS_FLASHINFER_CUBIN": "1"}


def pip(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps", "--only-binary=:all:"], check=True)


def fetch(version: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        platforms = (f"--platform={platform}_x86_64" for platform in PLATFORMS)
        pip("download", f"vllm=={version}", "--no-cache-dir", f"--dest={downloads}", *platforms)
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".py") or "dist-info" in name])


def transformers_architectures() -> list[str]:
    """vLLM hands an architecture that it lacks to Transformers, so these are never proof of a failure."""
    from transformers.models.auto import modeling_auto as auto

    tables = (auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES)
    names = {name for table in (*tables, auto.MODEL_MAPPING_NAMES) for name in table.values()}
    return sorted(name for name in names if isinstance(name, str))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="+", metavar="VERSION")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/clearance/vllm", help="unpacked wheels")
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()

    dependencies = options.cache / "dependencies"
    if not dependencies.exists():
        pip("install", "msgspec", f"--target={dependencies}")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VLLM_")}
    environment |= {**QUIET, "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), str(dependencies)])}
    for version in options.versions:
        source = options.cache / version
        if not source.exists():
            fetch(version, source)
        command = [sys.executable, "-m", "tools.vllm_release.probe", str(source)]
        probed = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if probed.returncode:
            sys.exit(f"{probed.stderr}\nvLLM {version} did not import; a new dependency belongs in standins.REPLACED")
        tables = json.loads(probed.stdout)
        store.add_release(options.data, version, tables)
        print(f"{version}: {len(tables['flags'])} flags, {len(tables['architectures'])} architectures")
    store.write_list(options.data / "transformers.json", transformers_architectures())


if __name__ == "__main__":
    main()
