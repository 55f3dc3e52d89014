"""Reading a model's small files, with errors that name the file."""

import json
from pathlib import Path
from typing import Any

from clearance_runtime.errors import StartupError


def read_text(path: Path) -> str:
    """Also as an editor on Windows saves it: with a byte order mark, in UTF-16, or with CRLF."""
    try:
        return path.read_text(encoding=json.detect_encoding(path.read_bytes()))
    except FileNotFoundError:
        raise StartupError("InvalidModel", f"{path.parent} has no {path.name}") from None
    except (OSError, UnicodeDecodeError) as error:
        raise StartupError("InvalidModel", f"{path} cannot be read: {error}") from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise StartupError("InvalidModel", f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise StartupError("InvalidModel", f"{path} must hold a JSON object")
    return content


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def shard_names(index: Path) -> list[str]:
    """The files that a weight index lists, each once."""
    places = read_json(index).get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(name, str) for name in places.values()):
        raise StartupError("InvalidModel", f"{index} is not a weight index: it needs a weight_map of file names")
    return sorted(set(places.values()))
