"""People strip a checkpoint of its tower or its image tokens, and leave config.json as it was."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from clearance.engines.native.config import Config
from clearance.engines.native.options import Options
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.checkpoint import Checkpoint
from clearance_runtime.loading.download import fetch_tokenizer, fetch_weights
from clearance_runtime.text.tokenizer import Tokenizer
from clearance_runtime.vision.processors import load_processor

_TOWER_MODULES = ("vision_model", "multi_modal_projector")  # Llama 4's, the one tower that is optional


def lack_for_images(
    options: Options, folder: Path, config: Mapping[str, Any], open_weights: Callable[[], Checkpoint]
) -> str | None:
    try:
        tokenizer = Tokenizer(fetch_tokenizer(options, folder))
    except StartupError:
        return None  # text needs it too, and says so
    try:
        load_processor(folder, Config(config), tokenizer, options.mm_processor_kwargs)
    except StartupError as error:
        return error.message.partition(";")[0]
    if options.load_format == "dummy":
        return None
    fetch_weights(options.model, folder, options.load_format)
    modules = {name.partition(".")[0] for name in open_weights().shapes}
    return next((f"the checkpoint has no {part}" for part in _TOWER_MODULES if part not in modules), None)
