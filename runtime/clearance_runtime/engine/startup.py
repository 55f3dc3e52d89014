"""From settings to workers that are ready to serve. The plan is final before anything is captured."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from clearance.engines.native.buildable import check_plan
from clearance.engines.native.config import ConfigError
from clearance.facts.hardware import Hardware
from clearance.facts.model import Facts, ModelFacts
from clearance.facts.modules import read_in, read_modules
from clearance.findings import Denied
from clearance.launch import Decision, Launch
from clearance.plan import EnginePlan
from clearance_runtime.adapters.files import AdapterConfig, AdapterFiles, check_copies, fetch_config, inspect
from clearance_runtime.devices.device import detect_hardware
from clearance_runtime.errors import StartupError
from clearance_runtime.loading import gguf_metadata
from clearance_runtime.loading.download import fetch_configs, fetch_weights
from clearance_runtime.loading.files import read_json
from clearance_runtime.worker import ModelFiles, Worker, WorkerConfig

logger = logging.getLogger(__name__)


class Ranks(Protocol):
    """Calls a `Worker` method on every rank, and returns rank 0's result."""

    worker: Worker

    def call(self, method: str, *args: Any) -> Any: ...

    def close(self) -> None: ...


class OneRank:
    def __init__(self, config: WorkerConfig) -> None:
        self.worker = Worker(config)

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self.worker, method)(*args)

    def close(self) -> None:
        """Nothing runs outside this process."""


@dataclass(frozen=True)
class Survey:
    """What the model's small files and the hardware allow. Weights have been fetched only to look for a tower."""

    launch: Launch
    target: ModelFiles
    draft: ModelFiles | None
    facts: Facts
    hardware: Hardware
    plan: EnginePlan  # before memory is measured
    seconds: float
    adapters: tuple[AdapterFiles, ...] = ()  # those of --lora-modules


@dataclass(frozen=True)
class Started:
    ranks: Ranks
    decision: Decision
    seconds: dict[str, float]  # by phase


@contextmanager
def named_failures() -> Iterator[None]:
    try:
        yield
    except Denied as error:
        raise StartupError("PlanDenied", "; ".join(str(error).splitlines())) from error
    except ConfigError as error:
        raise StartupError("InvalidModel", str(error)) from error
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise StartupError("OutOfMemory", str(error).partition("\n")[0] or "an allocation failed") from error


def take_survey(launch: Launch) -> Survey:
    options, began = launch.options, time.monotonic()
    with named_failures():
        target = _files(options.model, options.revision, options.download_dir, options.hf_overrides)
        draft = None
        if launch.draft_model:
            draft = _files(launch.draft_model, options.draft_revision, options.download_dir, {})
        draft_facts = ModelFacts(draft.config, launch.draft_model or "") if draft else None
        configs = {adapter: fetch_config(adapter, options.download_dir) for adapter in options.lora_modules}
        by_path = {adapter.path: ModelFacts(found.config) for adapter, found in configs.items()}
        facts = Facts(_facts_of(target, options.model), draft_facts, adapters=by_path)
        hardware = detect_hardware()
        plan = launch.resolve(facts, hardware).plan
        check_plan(plan, ModelFacts(target.config), draft_facts)
        adapters = tuple(inspect_adapter(configs[each], launch, target, plan) for each in options.lora_modules)
        if plan.encoder and (fallback := launch.without_images(ModelFacts(target.config))):
            from clearance_runtime.vision.lacks import lack_for_images  # only images need Pillow

            if lack := lack_for_images(options, target.folder, target.config, target.open):
                logger.warning("images-off: %s; the model serves text only, and images are refused", lack)
                launch, plan = fallback, fallback.resolve(facts, hardware).plan
    return Survey(launch, target, draft, facts, hardware, plan, time.monotonic() - began, adapters)


def inspect_adapter(config: AdapterConfig, launch: Launch, target: ModelFiles, plan: EnginePlan) -> AdapterFiles:
    if plan.lora is None:
        raise StartupError("PlanDenied", f"the adapter {config.name} needs --enable-lora")
    return inspect(config, ModelFacts(target.config), plan.lora, launch.options.load_format)


def check_saved_layers(survey: Survey, adapters: Iterable[AdapterFiles]) -> None:
    """This needs the model's files, and loads none of them."""
    for adapter in adapters:
        if adapter.fit.copies and survey.launch.options.load_format != "dummy":
            check_copies(adapter, survey.target.open())


def survey_keywords(model: str, **keywords: Any) -> Survey:
    with named_failures():
        return take_survey(Launch.from_keywords(model, **keywords))


def start(survey: Survey) -> Started:
    launch, seconds = survey.launch, {"download": survey.seconds}

    @contextmanager
    def phase(name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        seconds[name] = round(seconds.get(name, 0) + time.monotonic() - began, 3)
        logger.info("%s took %.1f s", name, seconds[name])

    random_weights = launch.options.load_format == "dummy"
    with phase("download"):
        for name, files in ((launch.options.model, survey.target), (launch.draft_model, survey.draft)):
            if name and files and not random_weights:
                fetch_weights(name, files.folder, launch.options.load_format)
        for layer in survey.plan.pooling.dense if survey.plan.pooling and not random_weights else ():
            fetch_weights(launch.options.model, survey.target.folder, launch.options.load_format, layer.folder)
        check_saved_layers(survey, survey.adapters)

    ranks = _open_ranks(WorkerConfig(survey.plan, survey.target, survey.draft, random_weights, survey.adapters))
    try:
        with phase("load"):
            ranks.call("load")
        with phase("cache"):
            decision = launch.resolve(survey.facts, survey.hardware, ranks.call("measure_memory"))
            _require_room(decision.plan)
            ranks.call("prepare", decision.plan)
        for finding in decision.findings:
            logger.warning("%s", finding)
        with phase("capture"):
            ranks.call("capture")
        with phase("verify"):
            ranks.call("verify")
    except BaseException:
        ranks.close()
        raise
    return Started(ranks, decision, seconds)


def _require_room(plan: EnginePlan) -> None:
    """Admission's finding can be waived, but a request that never fits would block the queue for ever."""
    if plan.has_cache and (tokens := plan.memory.kv_tokens or 0) < plan.max_model_len:
        message = f"one request of {plan.max_model_len:,} tokens does not fit in a cache of {tokens:,}"
        raise StartupError("PlanDenied", f"{message}; lower --max-model-len, or give the engine more memory")


def _files(model: str, revision: str | None, download_dir: str | None, overrides: Mapping[str, Any]) -> ModelFiles:
    folder = fetch_configs(model, revision, download_dir)
    return ModelFiles(folder, ModelFacts(_config_in(folder)).with_overrides(overrides).config)


def _facts_of(files: ModelFiles, name: str) -> ModelFacts:
    modules = read_modules(read_in(files.folder))
    return ModelFacts(files.config, name, has_pooling_modules=bool(modules), module_files=modules or None)


def _config_in(path: Path) -> dict[str, Any]:
    if path.is_file():
        return gguf_metadata.model_config(path)
    if not (path / "config.json").exists() and (file := min(path.glob("*.gguf"), default=None)):
        raise StartupError("InvalidModel", f"{path} has no config.json; to serve a GGUF file, name it, as in {file}")
    return read_json(path / "config.json")


def _open_ranks(config: WorkerConfig) -> Ranks:
    if config.plan.tensor_parallel_size == 1:
        return OneRank(config)
    from clearance_runtime.parallel.group import RankGroup

    return RankGroup(config, config.plan.tensor_parallel_size)
