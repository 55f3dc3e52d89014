import subprocess

from tools.cluster.programs import REPOSITORY, program


def test_actionlint_passes_the_workflow():
    command = [program("actionlint", ["actionlint=1.7.12"]), *REPOSITORY.glob(".github/workflows/*.yaml")]
    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stdout + result.stderr
