"""The check that each image's build runs."""

import subprocess
import sys

import pytest

from tools.cluster.programs import REPOSITORY


def check(folder, source, *flags):
    (folder / "sample/deep").mkdir(parents=True)
    (folder / "sample/__init__.py").touch()
    (folder / "sample/deep/unused.py").write_text(source)
    command = [sys.executable, REPOSITORY / "images/check_imports.py", "sample", *flags]
    return subprocess.run(command, env={"PYTHONPATH": str(folder)}, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "source",
    [
        "import absent",
        "def later():\n    import absent",
        "def later():\n    from json import absent",
        "class C:\n    def later(self):\n        from .. import absent",
        "import importlib\ndef later():\n    return importlib.import_module('absent')",
    ],
)
def test_a_missing_module_fails_wherever_it_is_imported(tmp_path, source):
    result = check(tmp_path, source)

    assert result.returncode == 1
    assert "sample.deep.unused cannot import" in result.stdout
    assert "absent" in result.stdout


def test_imports_for_types_and_of_parts_left_out_pass(tmp_path):
    source = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import absent\ndef f():\n    from gpu import x"

    assert check(tmp_path, source, "--without", "gpu").returncode == 0
