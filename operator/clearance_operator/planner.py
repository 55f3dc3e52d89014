"""Fetches what resolving needs (nodes, a ConfigMap, model facts) and resolves an InferenceService."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from clearance import resource
from clearance.loader import FactLoader
from clearance.model import Facts, Missing
from clearance.spec import Spec
from clearance.workload import Workload
from clearance_operator import metrics
from clearance_operator.api import CONFIG_MAP, NODE, Api
from clearance_operator.clearing import Clearance, clear
from clearance_operator.names import Json
from clearance_operator.placement import Node

NODES_KEPT = 5  # seconds
LOOKUP_THREADS = 128  # each only waits, so a slow hub must not make the next review queue behind it


class Planner:
    def __init__(self, api: Api, loader: FactLoader) -> None:
        self._api = api
        self._loader = loader
        self._threads = ThreadPoolExecutor(LOOKUP_THREADS, thread_name_prefix="facts")
        self._nodes: list[Node] = []
        self._nodes_expire = 0.0
        self._listing = asyncio.Lock()

    async def clear(self, service: Json) -> tuple[Spec | None, Clearance]:
        # The API server has judged the metadata, which holds much that a manifest does not.
        metadata = {field: service["metadata"][field] for field in ("name", "namespace")}
        manifest = {field: service[field] for field in ("apiVersion", "kind", "spec") if field in service}
        spec, findings = resource.parse(manifest | {"metadata": metadata})
        if spec is None:
            return None, Clearance(tuple(findings))
        workload = resource.workload_of(spec)
        facts = await self._facts(spec, workload, metadata["namespace"])
        return spec, clear(spec, workload, facts, await self._list_nodes())

    async def _facts(self, spec: Spec, workload: Workload, namespace: str) -> Facts:
        reference = spec.model.config_map_ref
        config_map = await self._api.get(CONFIG_MAP, namespace, reference.name) if reference else None
        data = config_map.get("data", {}) if config_map else None
        facts = await asyncio.get_running_loop().run_in_executor(self._threads, self._loader.facts_for, workload, data)
        result = facts.target.gap.value if isinstance(facts.target, Missing) else "found"
        metrics.HUB_LOOKUPS.labels(result).inc()
        return facts

    async def _list_nodes(self) -> list[Node]:
        async with self._listing:
            if time.monotonic() > self._nodes_expire:
                self._nodes = [Node.of(node) async for node in self._api.scan(NODE)]
                self._nodes_expire = time.monotonic() + NODES_KEPT
        return self._nodes
