"""From a model's name to a folder on disk. Only data files are fetched, never a repository's code."""

import logging
import os
from pathlib import Path

from clearance.engines.native.options import Options
from clearance.facts.gguf.names import hub_reference, is_gguf_file, names_gguf
from clearance.facts.modules import MODULES_FILE, read_in, read_modules
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.files import shard_names

logger = logging.getLogger(__name__)

VOCABULARY_FILES = ("tokenizer.json", "vocab.json", "tokenizer.model", "vocab.txt")
SMALL_FILES = (
    *VOCABULARY_FILES,
    "added_tokens.json",
    "additional_chat_templates/tool_use.jinja",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "merges.txt",
    MODULES_FILE,
    "preprocessor_config.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "video_preprocessor_config.json",
)
# A model has the first. A repository that holds only a tokenizer has one of the others.
MAIN_FILES = ("config.json", "tokenizer_config.json", "tokenizer.json")
SAFETENSORS_FILES = ("model.safetensors.index.json", "model.safetensors")
WEIGHT_FILES = (*SAFETENSORS_FILES, "pytorch_model.bin.index.json", "pytorch_model.bin")


def is_local(model: str) -> bool:
    return model.startswith(("/", ".", "~")) or Path(model).is_dir()


def fetch_model(model: str, revision: str | None = None) -> Path:
    folder = fetch_configs(model, revision)
    fetch_weights(model, folder)
    return folder


def fetch_configs(model: str, revision: str | None = None, download_dir: str | None = None) -> Path:
    """The folder with the model's config and tokenizer: enough to refuse bad settings before any weights arrive.

    For a GGUF model it is the file, which holds those and the weights.
    """
    if is_gguf_file(path := os.path.expanduser(model)):
        return Path(path)
    if names_gguf(model) and not os.path.isdir(path):
        if (reference := hub_reference(model)) is None:
            raise StartupError("ModelNotFound", f"there is no file {model}")
        from clearance_runtime.loading.gguf_download import fetch_gguf

        return fetch_gguf(reference, revision or "main", download_dir)
    if is_local(model):
        if not (folder := Path(model).expanduser()).is_dir():
            raise StartupError("ModelNotFound", f"{model} is not a folder")
        return folder
    from clearance_runtime.loading import snapshot  # slow to import, and a folder does not need it

    revision = revision or "main"
    cache = snapshot.cache_folder(download_dir)
    try:
        found, main_file = snapshot.locate(model, revision, cache, MAIN_FILES)
        found.fetch_present([name for name in SMALL_FILES if name != main_file])
        if (found.folder / MODULES_FILE).exists():
            read_modules(lambda name: read_in(found.folder)(name) if found.fetch_present([name]) else None)
        found.fetch(main_file)  # last, so that a cache which holds it holds the others
    except StartupError as error:
        cached = snapshot.cached(model, revision, cache, MAIN_FILES)
        if cached is None or not (snapshot.is_offline() or _holds_any(cached, VOCABULARY_FILES + WEIGHT_FILES)):
            raise
        logger.warning("using commit %s of %s from the cache, unchecked (%s)", cached.name, model, error.reason)
        return cached
    found.remember_as(revision)
    return found.folder


def fetch_tokenizer(options: Options, model_folder: Path) -> Path:
    source = options.tokenizer or options.model
    if source == options.model and options.tokenizer_revision in (None, options.revision):
        return model_folder
    try:
        return fetch_configs(source, options.tokenizer_revision, options.download_dir)
    except StartupError as error:
        raise StartupError(error.reason, f"--tokenizer: {error.message}") from None


def fetch_weights(model: str, folder: Path, load_format: str = "auto", module: str = "") -> None:
    """Add the weights of the same commit to the folder that `fetch_configs` gave. Cached files need no network.

    `module` is a folder in it, in which sentence-transformers keeps one layer.
    """
    if folder.is_file():
        return
    names: tuple[str, ...] = SAFETENSORS_FILES if load_format == "safetensors" else WEIGHT_FILES
    if module:
        names = tuple(f"{module}/{name}" for name in names if not name.endswith(".json"))
    if is_local(model):
        if load_format == "safetensors" and not any((folder / module).glob("*.safetensors")):
            raise StartupError("InvalidModel", f"--load-format is safetensors, and {model} has no such files")
        return
    if _has_weights(folder, names):
        return
    from clearance_runtime.loading.snapshot import Snapshot

    found = Snapshot.of_folder(model, folder)
    for name in names:
        if found.fetch_present([name]):
            for shard in _weight_files(folder, name):
                found.fetch(shard)
            return
    found.confirm_absent(names)
    raise StartupError("InvalidModel", f"{model} has none of the weight files {', '.join(names)}")


def _holds_any(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / name).exists() for name in names)


def _has_weights(folder: Path, names: tuple[str, ...]) -> bool:
    first = next((name for name in names if (folder / name).exists()), None)
    return first is not None and all((folder / shard).exists() for shard in _weight_files(folder, first))


def _weight_files(folder: Path, name: str) -> list[str]:
    return shard_names(folder / name) if name.endswith(".json") else [name]
