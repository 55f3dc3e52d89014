"""Projections that a checkpoint keeps in one matrix, one under another."""

import torch

from clearance_runtime.formats.weight import WHOLE
from clearance_runtime.layers.linear import Projection


def stacked(name: str, *parts: Projection) -> Projection:
    """The layer `name`, of which this rank keeps its rows of each part."""
    sizes = [part.out_features for part in parts]
    total = sum(sizes)
    own = torch.cat([rows[part.rows] for rows, part in zip(torch.arange(total).split(sizes), parts, strict=True)])
    return Projection(name, total, WHOLE if len(own) == total else own)
