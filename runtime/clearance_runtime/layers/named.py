"""Finding a model's linear layers, which carry the checkpoint's names, as an adapter's files do."""

from collections.abc import Iterator

from clearance_runtime.layers.grouped_linear import GroupedLinear
from clearance_runtime.layers.linear import Linear


def linear_layers(model: object) -> Iterator[Linear | GroupedLinear]:
    """Each once, however deep it lies."""
    seen: set[int] = set()
    pending = [model]
    while pending:
        if id(part := pending.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, Linear | GroupedLinear):
            yield part
        elif isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, dict):
            pending += part.values()
        elif type(part).__module__.startswith("clearance_runtime."):
            pending += vars(part).values()
