"""Copies of a checkpoint with changed weights. Each loads, and is healthy by /health."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

WEIGHTS = "model.safetensors"
GROUP = 32

# From a layer's index, the number of layers, and the name and matrix of one of its projections.
Change = Callable[[int, int, str, torch.Tensor], torch.Tensor]


def changed_copy(source: Path, folder: Path, change: Change) -> Path:
    """Only the language model's layers change."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns(WEIGHTS))
    tensors = load_file(source / WEIGHTS)
    found = {name: re.search(r"(?:^|\.)(?:layers?|h)\.(\d+)\..*weight$", name) for name in tensors}
    layer_of = {name: int(match[1]) for name, match in found.items() if match and "vision" not in name}
    for name, layer in layer_of.items():
        if (tensor := tensors[name]).dim() == 2:
            is_transposed = ".c_" in name  # GPT-2 stores inputs by outputs
            changed = change(layer, max(layer_of.values()) + 1, name, tensor.T if is_transposed else tensor)
            tensors[name] = (changed.T if is_transposed else changed).to(tensor.dtype).contiguous()
    save_file(tensors, folder / WEIGHTS, metadata={"format": "pt"})
    return folder


def rounded(bits: int) -> Change:
    """To the nearest level, in groups of 32 with a scale and an offset each. Calibrated methods lose less."""

    def change(_layer: int, _layers: int, _name: str, matrix: torch.Tensor) -> torch.Tensor:
        groups = matrix.float().reshape(-1, GROUP)
        low = groups.amin(1, keepdim=True)
        step = (groups.amax(1, keepdim=True) - low).clamp_min(1e-12) / float(2**bits - 1)
        return (((groups - low) / step).round() * step + low).reshape(matrix.shape)

    return change


def permuted(count: int) -> Change:
    """Shuffles the rows of every projection in this many of the middle layers, as a wrong layout would."""

    def change(layer: int, layers: int, _name: str, matrix: torch.Tensor) -> torch.Tensor:
        order = torch.randperm(len(matrix), generator=torch.Generator().manual_seed(layer))
        return matrix[order] if 0 <= layer - (layers - count) // 2 < count else matrix

    return change


def misassigned_keys(layer: int, layers: int, name: str, matrix: torch.Tensor) -> torch.Tensor:
    """In the later half of the layers each head of 64 gets its neighbour's keys, as a wrong sharding would give."""
    if layer < layers // 2:
        return matrix
    if "c_attn" in name:
        queries, keys, values = matrix.chunk(3)
        return torch.cat([queries, keys.roll(64, 0), values])
    return matrix.roll(64, 0) if "k_proj" in name else matrix
