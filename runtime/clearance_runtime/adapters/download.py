"""From an adapter's path or hub id to a folder with its config and weights."""

import logging
from pathlib import Path

from clearance.facts.hub import ADAPTER_FILE
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.download import is_local

logger = logging.getLogger(__name__)

SAFETENSORS, PICKLED = WEIGHT_FILES = "adapter_model.safetensors", "adapter_model.bin"


def fetch_adapter(source: str, download_dir: str | None) -> Path:
    if is_local(source):
        if not (folder := Path(source).expanduser()).is_dir():
            raise StartupError("ModelNotFound", f"{source} is not a folder")
        return folder.absolute()
    from clearance_runtime.loading import snapshot  # slow to import, and a folder does not need it

    cache = snapshot.cache_folder(download_dir)
    try:
        found, _ = snapshot.locate(source, "main", cache, [ADAPTER_FILE])
        if not any(found.fetch_present([name]) for name in WEIGHT_FILES):
            found.confirm_absent(WEIGHT_FILES)
        found.fetch(ADAPTER_FILE)
    except StartupError as error:
        cached = snapshot.cached(source, "main", cache, WEIGHT_FILES)
        if cached is None or not (cached / ADAPTER_FILE).exists():
            raise
        logger.warning("using commit %s of %s from the cache, unchecked (%s)", cached.name, source, error.reason)
        return cached
    found.remember_as("main")
    return found.folder
