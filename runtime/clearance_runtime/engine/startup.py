"""From settings to workers that are ready to serve. The plan is final before anything is captured."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from clearance.engine.launch import Decision, Launch
from clearance.findings import Denied
from clearance.model import Facts, ModelFacts
from clearance_runtime.engine.device import detect_hardware
from clearance_runtime.engine.worker import ModelFiles, Worker, WorkerConfig
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.download import fetch_configs, fetch_weights, read_json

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
class Started:
    ranks: Ranks
    decision: Decision
    target: ModelFiles
    seconds: dict[str, float]  # by phase


@contextmanager
def named_failures() -> Iterator[None]:
    try:
        yield
    except Denied as error:
        raise StartupError("PlanDenied", "; ".join(str(error).splitlines())) from error
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise StartupError("OutOfMemory", str(error).partition("\n")[0] or "an allocation failed") from error


def start(launch: Launch) -> Started:
    options, seconds = launch.options, {}

    @contextmanager
    def phase(name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        seconds[name] = round(time.monotonic() - began, 3)
        logger.info("%s took %.1f s", name, seconds[name])

    with phase("download"):
        target = _files(options.model, options.revision, options.hf_overrides)
        draft = _files(launch.draft_model, options.draft_revision, {}) if launch.draft_model else None
        draft_facts = ModelFacts(draft.config, launch.draft_model or "") if draft else None
        facts, hardware = Facts(ModelFacts(target.config, options.model), draft_facts), detect_hardware()
        plan = launch.resolve(facts, hardware).plan
        random_weights = options.load_format == "dummy"
        for name, files in ((options.model, target), (launch.draft_model, draft)):
            if name and files and not random_weights:
                fetch_weights(name, files.folder)

    ranks = _open_ranks(WorkerConfig(plan, target, draft, random_weights))
    try:
        with phase("load"):
            ranks.call("load")
        with phase("cache"):
            decision = launch.resolve(facts, hardware, ranks.call("measure_memory"))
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
    return Started(ranks, decision, target, seconds)


def _files(model: str, revision: str | None, overrides: Mapping[str, Any]) -> ModelFiles:
    folder = fetch_configs(model, revision)
    return ModelFiles(folder, ModelFacts(read_json(folder / "config.json")).with_overrides(overrides).config)


def _open_ranks(config: WorkerConfig) -> Ranks:
    if config.plan.tensor_parallel_size == 1:
        return OneRank(config)
    from clearance_runtime.parallel.group import RankGroup

    return RankGroup(config, config.plan.tensor_parallel_size)
