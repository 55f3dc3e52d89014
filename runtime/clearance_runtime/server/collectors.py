"""Two collectors that prometheus_client lacks."""

import os
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from prometheus_client import ProcessCollector
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.utils import INF, floatToGoString

_ADDED_UP = {"process_virtual_memory_bytes", "process_resident_memory_bytes", "process_cpu_seconds"}


class BulkHistogram:
    """A histogram that takes many equal values at once."""

    def __init__(self, name: str, meaning: str, labels: dict[str, str], buckets: tuple[float, ...]) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self._bounds = (*buckets, INF)
        self._counts = [0] * len(self._bounds)
        self._sum = 0.0
        self._created = time.time()

    def observe(self, value: float, count: int) -> None:
        self._counts[bisect_left(self._bounds, value)] += count
        self._sum += value * count

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._meaning, labels=list(self._labels))
        buckets = list(zip(map(floatToGoString, self._bounds), accumulate(self._counts), strict=True))
        family.add_metric(list(self._labels.values()), buckets, self._sum)
        family.add_sample(f"{self._name}_created", self._labels, self._created)
        yield family


class BothProcesses:
    """Memory and CPU time are those of the whole server. Files are this process's, which holds the connections."""

    def __init__(self, engine_pid: int) -> None:
        self._own = ProcessCollector(registry=None)
        self._engine = (
            None if engine_pid == os.getpid() else ProcessCollector(pid=partial(str, engine_pid), registry=None)
        )

    def collect(self) -> Iterator[Metric]:
        engine = {family.name: family.samples[0].value for family in (self._engine.collect() if self._engine else ())}
        for family in self._own.collect():
            if family.name in _ADDED_UP:
                [sample] = family.samples
                family.samples = [sample._replace(value=sample.value + engine.get(family.name, 0))]
            yield family
