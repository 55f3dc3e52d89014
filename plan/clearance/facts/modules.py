"""The small files in which sentence-transformers says what follows a model's last layer."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODULES_FILE = "modules.json"  # marks a sentence-transformers model
MODEL_FILE = "config_sentence_transformers.json"
TOKENIZER_FILE = "tokenizer_config.json"
# The Transformer module's settings. Early releases named the file after the architecture.
TRANSFORMER_FILES = tuple(f"sentence_{name}_config.json" for name in ("bert", "roberta", "xlm-roberta"))
MAX_MODULES = 16
MAX_FILE_BYTES = 2 * 2**20

_FOLDER = re.compile(r"\w[-.\w]{0,95}", re.ASCII)

# By path: each file's JSON, or as text why it has none.
ModuleFiles = Mapping[str, Any]
Read = Callable[[str], bytes | None]  # None for a file that the model lacks


@dataclass(frozen=True)
class Module:
    kind: str  # the class's name if it is one of sentence-transformers' own, and else its whole path
    folder: str

    @property
    def config_file(self) -> str | None:
        """None for a module in the model's own folder, or outside it."""
        return f"{self.folder}/config.json" if _FOLDER.fullmatch(self.folder) else None


def modules_in(files: ModuleFiles) -> list[Module] | None:
    """None if modules.json is not a short list of modules."""
    listed = files.get(MODULES_FILE)
    if not isinstance(listed, list) or len(listed) > MAX_MODULES:
        return None
    if not all(isinstance(entry, dict) and isinstance(entry.get("type"), str) for entry in listed):
        return None
    return [Module(_kind(entry["type"]), str(entry.get("path") or "")) for entry in listed]


def lacks_a_config(files: ModuleFiles) -> bool:
    needed = (module.config_file for module in modules_in(files) or () if module.kind in ("Pooling", "Dense"))
    return any(name not in files for name in needed)


def read_modules(read: Read) -> ModuleFiles:
    """Empty for a model that has no modules.json."""
    files: dict[str, Any] = {}

    def take(name: str) -> bool:
        if (raw := read(name)) is not None:
            files[name] = _parsed(raw, list if name == MODULES_FILE else dict)
        return raw is not None

    if not take(MODULES_FILE):
        return files
    for module in modules_in(files) or ():
        if module.config_file:
            take(module.config_file)
    take(MODEL_FILE)
    settings = files.get(next(filter(take, TRANSFORMER_FILES), ""))
    # Later releases keep the longest text with the tokenizer, whose other settings can take a megabyte.
    if not (isinstance(settings, dict) and settings.get("max_seq_length")) and take(TOKENIZER_FILE):
        whole = files[TOKENIZER_FILE]
        files[TOKENIZER_FILE] = {"model_max_length": whole.get("model_max_length")} if type(whole) is dict else whole
    return files


def read_in(folder: Path) -> Read:
    def read(name: str) -> bytes | None:
        try:
            with (folder / name).open("rb") as file:
                return file.read(MAX_FILE_BYTES + 1)
        except OSError:
            return None

    return read


def _kind(path: str) -> str:
    return path.rpartition(".")[2] if path.startswith("sentence_transformers.") else path


def _parsed(raw: bytes, kind: type) -> Any:
    if len(raw) > MAX_FILE_BYTES:
        return f"is over {MAX_FILE_BYTES // 2**20} MiB"
    try:
        content = json.loads(raw)
    except (ValueError, RecursionError) as error:
        return f"is not JSON: {error}"
    return content if isinstance(content, kind) else f"must hold a JSON {'list' if kind is list else 'object'}"
