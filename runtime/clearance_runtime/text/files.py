"""Reading a model's small files, with errors that name the file."""

import json
from pathlib import Path
from typing import Any

from clearance_runtime.errors import StartupError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise StartupError("InvalidModel", f"cannot read {path}: {error}") from None


def read_json(path: Path) -> dict[str, Any]:
    """The object in an optional file: empty if there is no such file."""
    if not path.is_file():
        return {}
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise StartupError("InvalidModel", f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise StartupError("InvalidModel", f"{path} must hold a JSON object")
    return content
