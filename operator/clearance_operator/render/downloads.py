"""The init container that fetches adapters at a revision, since an engine takes only a repository's main branch."""

from clearance.inputs import locations
from clearance.inputs.containers import escape
from clearance.spec import Spec
from clearance_operator.kube.names import Json

CONTAINER = "clearance-adapters"

# It runs in the engine's image, with its hub client, token and cache. Subfolders hold training checkpoints.
PROGRAM = """\
import pathlib, shutil, sys
from huggingface_hub import snapshot_download
words = iter(sys.argv[1:])
for repository, revision, folder in zip(words, words, words):
    found = snapshot_download(repository, revision=revision, ignore_patterns="*/*")
    for file in pathlib.Path(found).iterdir():
        if file.is_file():
            shutil.copyfile(file, f"{folder}/{file.name}")
"""


def download_containers(spec: Spec, like: Json) -> list[Json]:
    """`like` has the image, the variables, the mounts and the security context."""
    wanted = [(one.repository, one.revision, one.path) for one in locations.of_adapters(spec) if one.repository]
    container = like | {
        "name": CONTAINER,
        "command": ["python3", "-c", PROGRAM],
        "args": [escape(str(word)) for words in wanted for word in words],
        "resources": {side: {"cpu": "500m", "memory": "1Gi"} for side in ("requests", "limits")},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return [{key: value for key, value in container.items() if value}] if wanted else []
