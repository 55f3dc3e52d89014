"""The gate as one script, for a pod whose image has nothing of ours."""

import base64
import json
import zlib
from functools import cache
from importlib.resources import files

# Each imports only those before it.
MODULES = (
    "results", "words", "meanings", "margins", "aim", "identity", "report", "client", "image", "pooling", "examiner",
    "gate",
)  # fmt: skip

LOADER = """\
import base64, json, sys, types, zlib
for name, source in json.loads(zlib.decompress(base64.b64decode("{packed}"))).items():
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
sys.exit(module.main(*sys.argv[1:]))
"""


@cache
def program() -> str:
    """Compressed, since each pod and each revision holds a copy."""
    packed = zlib.compress(json.dumps(sources()).encode(), 9)
    return LOADER.format(packed=base64.b64encode(packed).decode())


def sources() -> dict[str, str]:
    folder = files(__package__)
    return {f"{__package__}.{name}": (folder / f"{name}.py").read_text("utf-8") for name in MODULES}
