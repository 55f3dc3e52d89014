"""From a model's name to a folder on disk. Only data files are fetched, never a repository's code."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clearance_runtime.errors import StartupError
from clearance_runtime.loading.files import shard_names

logger = logging.getLogger(__name__)

SMALL_FILES = ["*.json", "*.jinja", "merges.txt", "vocab.txt", "tokenizer.model"]
NESTED_FILES = "*/*.json"  # other formats' configs. Further chat templates lie in a folder too, and are wanted
WEIGHT_FILES = (
    "model.safetensors.index.json",
    "model.safetensors",
    "pytorch_model.bin.index.json",
    "pytorch_model.bin",
)


def is_local(model: str) -> bool:
    return model.startswith(("/", ".", "~")) or Path(model).is_dir()


def fetch_configs(model: str, revision: str | None) -> Path:
    """The folder with the model's config and tokenizer: enough to refuse bad settings before any weights arrive."""
    if is_local(model):
        if not (folder := Path(model).expanduser()).is_dir():
            raise StartupError("ModelNotFound", f"{model} is not a folder")
        return folder
    from huggingface_hub import snapshot_download  # slow to import, and a folder does not need it

    with _hub_errors(model):
        return Path(
            snapshot_download(model, revision=revision, allow_patterns=SMALL_FILES, ignore_patterns=NESTED_FILES)
        )


def fetch_weights(model: str, folder: Path) -> None:
    """Add the weights of the same commit to the folder that `fetch_configs` gave. Cached files need no network."""
    if is_local(model):
        return
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    present = [name for name in WEIGHT_FILES if (folder / name).exists()]
    candidates = [name for name in WEIGHT_FILES if name in present or not name.endswith(".json")]
    with _hub_errors(model):
        for name in present if any(not name.endswith(".json") for name in present) else candidates:
            shards = shard_names(folder / name) if name.endswith(".json") else [name]
            try:
                for shard in shards:
                    if not (folder / shard).exists():
                        logger.info("downloading %s of %s", shard, model)
                        hf_hub_download(model, shard, revision=folder.name)
            except RemoteEntryNotFoundError:
                continue
            return
    raise StartupError("InvalidModel", f"{model} has no model.safetensors, no pytorch_model.bin and no index of shards")


@contextmanager
def _hub_errors(model: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except StartupError:
        raise
    except errors.HFValidationError as error:
        raise StartupError("ModelNotFound", f"{model} is neither a folder nor a hub id such as org/name") from error
    except errors.RevisionNotFoundError as error:
        raise StartupError("ModelNotFound", f"the hub has no such revision of {model}") from error
    except Exception as error:
        raise _explain(model, error) from error


def _explain(model: str, error: BaseException) -> StartupError:
    """The client wraps what the hub said in an error about its own cache, so look at the cause as well."""
    from huggingface_hub import errors

    for each in (error, error.__cause__):
        status = getattr(getattr(each, "response", None), "status_code", None)
        if isinstance(each, errors.RepositoryNotFoundError) and not isinstance(each, errors.GatedRepoError):
            return StartupError("ModelNotFound", f"the hub has no model {model}, or it is private and needs HF_TOKEN")
        if status in (401, 403):
            return StartupError("GatedModel", f"the hub refuses access to {model}; accept its terms and set HF_TOKEN")
        if status == 404:
            return StartupError("ModelNotFound", f"the hub has no model {model}")
    if isinstance(error, OSError) and error.filename:
        return StartupError("DownloadFailed", f"{model} cannot be stored: {error}")
    cause = str(error.__cause__ or error).partition("\n")[0]
    return StartupError("HubUnreachable", f"{model} is not cached, and the hub does not answer: {cause}")
