"""Finds a model's facts: in a ConfigMap, in a folder, or on the hub, with a cache and a deadline."""

import json
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from clearance.advisories.advisory import Advisory
from clearance.facts.gguf.names import hub_reference, is_gguf_file, names_gguf
from clearance.facts.gguf.reading import fetch_facts, read_facts
from clearance.facts.hub import (
    ADAPTER_FILE,
    CONFIG_FILE,
    MAX_CONFIG_BYTES,
    MODELOPT_FILE,
    QUANTIZATION_FILES,
    Hub,
    HubConfig,
    is_hub_id,
    parse_config,
    parse_parameters,
    split_gguf_reference,
    with_modelopt,
)
from clearance.facts.model import Facts, Gap, Missing, ModelFacts
from clearance.facts.modules import MODULES_FILE, lacks_a_config, read_in, read_modules
from clearance.inputs.adapters import Adapter, adapters, base_of
from clearance.inputs.workload import Workload
from clearance.resolve import draft_name, read

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json")
FACTS_VERSION = "1"
CACHE_ENTRIES = 1024
MAX_PATH = 4096
MAX_LOOKUPS = 64  # in flight at once
KEEP_FACTS, KEEP_REFUSAL, KEEP_OUTAGE = 600.0, 30.0, 5.0  # seconds


@dataclass(frozen=True, kw_only=True)
class FactQuery:
    """Whose facts a workload needs. Reading its flags is apart from waiting, so that each can run where it suits."""

    name: str | None
    revision: str | None
    facts_id: str | None
    config_map: str | None
    draft: str | None
    draft_revision: str | None
    likely: str | None = None  # the hub model that a path seems to be a copy of
    adapters: tuple[Adapter, ...] = ()
    reads_gguf: bool = False  # the engine takes its config from a GGUF file's header


def query_of(workload: Workload) -> FactQuery:
    reading = read(workload)
    settings = reading.settings
    reads_gguf = workload.engine == "clearance"
    gguf = None if reads_gguf else split_gguf_reference(reading.model or "")
    return FactQuery(
        name=settings.get("hf_config_path") or (gguf[0] if gguf else reading.model),
        revision=settings.get("revision"),
        facts_id=workload.facts_id,
        config_map=workload.facts_config_map,
        draft=draft_name(settings),
        draft_revision=settings.get("speculative_config.revision"),
        likely=likely_id(reading.model or "", settings.get("served_model_name") or ()),
        adapters=workload.adapters or tuple(adapters(settings)),
        reads_gguf=reads_gguf,
    )


def likely_id(path: str, served_names: Sequence[str]) -> str | None:
    """From a folder of the hub's cache, or a served name that the path's last folder is named after."""
    folders = path[:MAX_PATH].split("/")
    cached = (
        folder.removeprefix("models--").replace("--", "/", 1) for folder in folders if folder.startswith("models--")
    )
    last = [folder.lower() for folder in folders if folder][-1:]
    served = (name for name in served_names if isinstance(name, str) and not set(last).isdisjoint(_folder_names(name)))
    return next((name for name in (*cached, *served) if "/" in name and is_hub_id(name)), None)


def _folder_names(hub_id: str) -> set[str]:
    """What people call a download of it."""
    organisation, _, name = hub_id.lower().partition("/")
    return {name, *(f"{organisation}{separator}{name}" for separator in ("_", "-", "--"))}


@dataclass
class _Lookup:
    done: threading.Event = field(default_factory=threading.Event)
    result: ModelFacts | Missing = field(default=Missing(Gap.HUB_DOWN, "it is too slow"))
    expires: float = float("inf")


class FactLoader:
    """Safe to share between threads. It reads a model's own path only if `local` says that this disk is the pod's."""

    def __init__(
        self,
        hub: HubConfig | None = None,
        models_dir: Path | str | None = None,
        *,
        local: bool = False,
        advisories: tuple[Advisory, ...] = (),
    ):
        self.advisories = advisories  # a team's own, which go with every answer
        self._config = hub or HubConfig.from_env()
        self._hub = Hub(self._config)
        self._models_dir = Path(models_dir) if models_dir else None
        self._local = local
        self._lookups: OrderedDict[tuple[str, str, str], _Lookup] = OrderedDict()
        self._copies: dict[Path, ModelFacts | Missing] = {}
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(MAX_LOOKUPS)

    def facts_for(self, workload: Workload, config_map: Mapping[str, str] | None = None) -> Facts:
        """`config_map` is the data of the ConfigMap that the workload names, if it was found."""
        return self.answer(query_of(workload), config_map)

    def answer(self, query: FactQuery, config_map: Mapping[str, str] | None = None) -> Facts:
        until = time.monotonic() + self._config.deadline
        name = query.name
        target: ModelFacts | Missing
        load = self.load if query.reads_gguf else self._load_config
        is_here = self._local and name and (os.path.isdir(name) or (query.reads_gguf and is_gguf_file(name)))
        if config_map is not None:
            target = from_config_map(config_map, name or "")
        elif query.facts_id and not is_here:
            target = load(query.facts_id, query.revision, until)
        elif query.config_map and not self._local:
            target = Missing(Gap.UNREADABLE, f"the ConfigMap {query.config_map} was not found")
        elif name:
            target = load(name, query.revision, until)
        else:
            target = Missing(Gap.NOT_ON_HUB, "its name is not known yet")
        draft = load(query.draft, query.draft_revision, until) if query.draft else None
        is_out_of_sight = isinstance(target, Missing) and not (
            query.facts_id or query.config_map or is_hub_id(name or "")
        )
        likely = self.load(query.likely, None, until) if query.likely and is_out_of_sight else None
        configs = self._adapters(query.adapters, until)
        own = (configs[adapter.path] for adapter in query.adapters if adapter.field)
        bases = {base_of(found.config) or "" for found in own if isinstance(found, ModelFacts)}
        return Facts(
            target,
            draft,
            advisories=self.advisories,
            likely=likely if isinstance(likely, ModelFacts) else None,
            adapters=configs,
            adapter_bases=self._bases(bases, until),
        )

    def _adapters(self, adapters: tuple[Adapter, ...], until: float) -> dict[str, ModelFacts | Missing]:
        wanted = {}
        for one in adapters:
            is_here = one.repository is None or (self._local and os.path.isdir(one.path))
            wanted[one.path] = (one.path if is_here else one.repository or "", one.revision)
        return self._load_all(wanted, until, ADAPTER_FILE)

    def _bases(self, names: set[str], until: float) -> dict[str, ModelFacts]:
        found = self._load_all({name: (name, None) for name in names if is_hub_id(name)}, until, CONFIG_FILE)
        return {name: facts for name, facts in found.items() if isinstance(facts, ModelFacts)}

    def _load_all(
        self, wanted: Mapping[str, tuple[str, str | None]], until: float, file: str
    ) -> dict[str, ModelFacts | Missing]:
        for name, revision in wanted.values():
            self.load(name, revision, 0, file=file)  # starts every look-up before waiting for any
        return {key: self.load(name, revision, until, file=file) for key, (name, revision) in wanted.items()}

    def load(
        self, name: str, revision: str | None = None, until: float | None = None, *, file: str = CONFIG_FILE
    ) -> ModelFacts | Missing:
        """`until` is a deadline on the monotonic clock."""
        if file != CONFIG_FILE:
            return self._load_config(name, revision, until, file)
        if self._local and is_gguf_file(name):
            return read_facts(name, name)
        if hub_reference(name) is None or (self._local and os.path.isdir(name)):
            if self._local and names_gguf(name) and name.startswith(("/", ".")) and not os.path.exists(name):
                return Missing(Gap.NOT_FOUND, f"there is no file {name}")
            return self._load_config(name, revision, until)
        if self._config.offline:
            return Missing(Gap.OFFLINE)
        return self._wait(self._lookup(name, str(revision or "main"), file), until)

    def _load_config(
        self, name: str, revision: str | None, until: float | None, file: str = CONFIG_FILE
    ) -> ModelFacts | Missing:
        if self._local and os.path.isdir(name):
            return _read_file(Path(name, file), name)
        if not is_hub_id(name):
            if self._local and name.startswith(("/", ".")) and not os.path.exists(name):
                return Missing(Gap.NOT_FOUND, f"there is no folder {name}")
            return Missing(Gap.NOT_ON_HUB)
        if self._models_dir:
            copy = self._models_dir / name / file
            if copy not in self._copies and os.path.isfile(copy):
                self._copies[copy] = _read_file(copy, name)
            if copy in self._copies:
                return self._copies[copy]
        revision = str(revision or "main")
        if self._config.offline:
            return self._downloaded(name, revision, file) or Missing(Gap.OFFLINE)
        result = self._wait(self._lookup(name, revision, file), until)
        if isinstance(result, Missing) and result.gap is not Gap.UNREADABLE:
            return self._downloaded(name, revision, file) or result
        return result

    def _wait(self, lookup: _Lookup, until: float | None) -> ModelFacts | Missing:
        lookup.done.wait(self._config.deadline if until is None else max(until - time.monotonic(), 0))
        return lookup.result

    def _lookup(self, name: str, revision: str, file: str) -> _Lookup:
        """The cached look-up, or a new one. It has a thread of its own, so that no caller waits past its deadline."""
        key = (name, revision, file)
        with self._lock:
            lookup = self._lookups.get(key)
            if lookup is None or lookup.expires < time.monotonic():
                lookup = _Lookup()
                if not self._slots.acquire(blocking=False):
                    lookup.done.set()
                    return lookup
                self._lookups[key] = lookup
                threading.Thread(target=self._fetch, args=(lookup, *key), daemon=True).start()
            self._lookups.move_to_end(key)
            if len(self._lookups) > CACHE_ENTRIES:
                self._lookups.popitem(last=False)
            return lookup

    def _fetch(self, lookup: _Lookup, name: str, revision: str, file: str) -> None:
        keep = KEEP_OUTAGE
        try:
            gguf = hub_reference(name)
            found = fetch_facts(self._hub, gguf, name, revision) if gguf else self._hub.config(name, revision, file)
            lookup.result = found
            if isinstance(found, ModelFacts):
                if file == CONFIG_FILE and not gguf:  # a caller whose deadline passes gets what is known by then
                    lookup.result = found = self._hub.described(found, revision)
                    lookup.result = self._hub.with_modules(found, revision)
                keep = KEEP_FACTS
            elif found.gap is not Gap.HUB_DOWN:
                keep = KEEP_REFUSAL
        finally:
            lookup.expires = time.monotonic() + keep
            lookup.done.set()
            self._slots.release()

    def _downloaded(self, name: str, revision: str, file: str) -> ModelFacts | None:
        if self._config.cache_dir is None or ".." in revision:
            return None
        folder = self._config.cache_dir / f"models--{name.replace('/', '--')}"
        try:
            commit = (folder / "refs" / revision).read_text().strip()
        except (OSError, ValueError):
            commit = revision
        found = _read_file(folder / "snapshots" / commit / file, name, commit)
        return found if isinstance(found, ModelFacts) else None


def to_config_map(model: ModelFacts) -> dict[str, str]:
    data = {"version": FACTS_VERSION, "config.json": json.dumps(model.config, indent=2) + "\n"}
    if model.parameters:
        data["parameters.json"] = json.dumps(model.parameters)
    if model.has_pooling_modules:
        data["pooling"] = "true"
    if model.module_files:
        data["modules"] = json.dumps(model.module_files, indent=2) + "\n"
    if model.has_quantization_file:
        data["quantized"] = "true"
    return data


def from_config_map(data: Mapping[str, str], name: str) -> ModelFacts | Missing:
    if data.get("version", FACTS_VERSION) != FACTS_VERSION:
        return Missing(Gap.UNREADABLE, f"the ConfigMap has version {data['version']}, and we read {FACTS_VERSION}")
    if "config.json" not in data:
        return Missing(Gap.UNREADABLE, "the ConfigMap has no key config.json")
    found = parse_config(data["config.json"], name)
    counts = parse_config(data.get("parameters.json", "{}"), name)
    modules = parse_config(data.get("modules", "{}"), name)
    if isinstance(found, Missing) or isinstance(counts, Missing):
        return found
    return replace(
        found,
        parameters=parse_parameters(counts.config),
        has_pooling_modules=data.get("pooling") == "true",
        module_files=modules.config if isinstance(modules, ModelFacts) and MODULES_FILE in modules.config else None,
        has_quantization_file=data.get("quantized") == "true",
    )


def _parse_file(path: Path, name: str, commit: str | None = None) -> ModelFacts | Missing:
    try:
        with path.open("rb") as file:
            return parse_config(file.read(MAX_CONFIG_BYTES + 1), name, commit)
    except (OSError, ValueError) as error:
        return Missing(Gap.UNREADABLE, str(error))


def _read_file(path: Path, name: str, commit: str | None = None) -> ModelFacts | Missing:
    found = _parse_file(path, name, commit)
    if isinstance(found, Missing):
        return found
    # The hub's cache holds only the files that someone has asked for.
    is_whole = commit is None and any(os.path.isfile(path.with_name(file)) for file in WEIGHT_FILES)
    modules = read_modules(read_in(path.parent))
    return replace(
        with_modelopt(found, _parse_file(path.with_name(MODELOPT_FILE), name)),
        has_pooling_modules=bool(modules),
        module_files=modules if modules and (is_whole or not lacks_a_config(modules)) else None,
        has_quantization_file=any(os.path.isfile(path.with_name(file)) for file in QUANTIZATION_FILES),
        is_whole=is_whole,
    )
