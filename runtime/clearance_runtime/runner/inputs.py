"""The fixed buffers that every step reads, and how a step is written into them."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from clearance.plan import EnginePlan
from clearance_kernels.metadata import (
    SPARE_BLOCK,
    AttentionMetadata,
    IndexerMetadata,
    LatentMetadata,
    StateMetadata,
)
from clearance_runtime.devices.device import Device
from clearance_runtime.graphs.dispatch import BatchShape
from clearance_runtime.layers.batch import Batch
from clearance_runtime.runner.block_tables import BlockTables
from clearance_runtime.step import Step, int_array


def shape_of(step: Step) -> BatchShape:
    return BatchShape(len(step.tokens), len(step.rows), max(step.lengths))


class InputBuffers:
    """All integer inputs but the block tables lie in one buffer, so that they reach a GPU in one copy."""

    def __init__(self, plan: EnginePlan, device: Device, tokens: int, features: Tensor) -> None:
        requests = plan.max_num_seqs
        sizes = {
            **dict.fromkeys(("token_ids", "positions", "slots", "token_requests", "write_slots", "adapters"), tokens),
            "rope_positions": 3 * tokens,
            "query_starts": requests + 1,
            **dict.fromkeys(("seq_lens", "read_slots"), requests),
        }
        # Every field starts on a 64-byte boundary, which kernels may rely on.
        offsets = [0, *accumulate(-(-size // 16) * 16 for size in sizes.values())]
        places = {name: slice(start, start + sizes[name]) for name, start in zip(sizes, offsets, strict=False)}
        self.device, self.block_size = device, plan.block_size
        self._flat = torch.zeros(offsets[-1], dtype=torch.int32, device=device.where)
        self._mirror = device.mirror(self._flat)
        self._host = {name: self._mirror[place] for name, place in places.items()}
        self.buffers = {name: self._flat[place] for name, place in places.items()}
        self.tables = BlockTables(plan, device)
        self._adapters = np.zeros(requests, np.int32)  # by row
        self._counting = np.arange(max(tokens, requests + 1), dtype=np.int32)
        self._host["read_slots"][:] = self._host["write_slots"][:] = -1
        self._has_states = False  # whether the last step wrote to those
        self._token_types = torch.zeros(tokens, dtype=torch.int32, device=device.where)
        self._has_types = not plan.has_cache
        self.features = features
        self.has_features = torch.zeros(tokens, dtype=torch.int32, device=device.where)

    def batch(self, shape: BatchShape) -> Batch:
        """Views for a batch of this shape. A graph keeps them for life."""
        buffers, tokens, requests = self.buffers, shape.tokens, shape.requests
        layout = buffers["query_starts"][: requests + 1], shape.max_query_len
        positions = buffers["positions"][:tokens]
        per_token = positions, buffers["slots"][:tokens], buffers["token_requests"][:tokens]
        paged = (*layout, *per_token, buffers["seq_lens"][:requests], self.tables.by_place[:requests])
        return Batch(
            token_ids=buffers["token_ids"][:tokens],
            token_types=self._token_types[:tokens],
            positions=positions,
            rope_positions=buffers["rope_positions"][: 3 * tokens].view(tokens, 3),
            adapters=buffers["adapters"][:tokens],
            attention=AttentionMetadata(*paged),
            latent=LatentMetadata(*paged),
            indexer=IndexerMetadata(*paged),
            state=StateMetadata(*layout, buffers["read_slots"][:requests], buffers["write_slots"][:tokens]),
            features=self.features[:tokens],
            has_features=self.has_features[:tokens],
        )

    def write(self, step: Step, shape: BatchShape) -> None:
        """Write the step, and padding up to `shape`."""
        host, tokens, requests = self._host, len(step.tokens), len(step.rows)
        self.tables.update(step)
        for row, adapter in step.begun.items():
            self._adapters[row] = adapter

        rows, starts = int_array(step.rows), int_array(step.starts)
        offsets = host["query_starts"][: requests + 1]
        if tokens == requests:
            offsets[:] = self._counting[: requests + 1]
            places, positions = offsets[:-1], starts
            host["seq_lens"][:requests] = starts + 1
        else:
            lengths = int_array(step.lengths)
            lengths.cumsum(out=offsets[1:])
            places = self._counting[:requests].repeat(lengths)
            positions = self._counting[:tokens] + (starts - offsets[:-1])[places]
            host["seq_lens"][:requests] = starts + lengths
            rows = rows[places]
        host["token_ids"][:tokens] = int_array(step.tokens)
        host["positions"][:tokens] = positions
        host["token_requests"][:tokens] = places
        host["slots"][:tokens] = self.tables.slots(rows, positions)
        host["adapters"][:tokens] = self._adapters[rows]
        if (tokens, requests) != (shape.tokens, shape.requests):
            self._pad(tokens, requests, shape)

        rope_positions = host["rope_positions"].reshape(-1, 3)
        rope_positions[: shape.tokens] = host["positions"][: shape.tokens, None]
        for place, own in step.rope_positions.items():
            rope_positions[offsets[place] : offsets[place + 1]] = own
        if step.state_slots or self._has_states:
            self._write_state_slots(step)
        if self._has_types:
            self._write_token_types(step, shape.tokens)
        self.device.send(self._flat, self._mirror)

    def _pad(self, tokens: int, requests: int, shape: BatchShape) -> None:
        host = self._host
        for name in ("token_ids", "positions", "token_requests", "adapters"):
            host[name][tokens : shape.tokens] = 0
        host["slots"][tokens : shape.tokens] = SPARE_BLOCK * self.block_size
        host["query_starts"][requests + 1 : shape.requests + 1] = tokens
        host["seq_lens"][requests : shape.requests] = 0

    def _write_token_types(self, step: Step, tokens: int) -> None:
        types, offsets = np.zeros(tokens, np.int32), step.offsets()
        for place, position in step.second_texts.items():
            types[offsets[place] + position : offsets[place + 1]] = 1
        self.device.write(self._token_types[:tokens], types)

    def _write_state_slots(self, step: Step) -> None:
        reads, writes, offsets = self._host["read_slots"], self._host["write_slots"], step.offsets()
        reads[:] = writes[:] = -1
        for place, slots in step.state_slots.items():
            if step.starts[place]:
                reads[place] = slots[0]
            writes[offsets[place + 1] - len(slots) : offsets[place + 1]] = slots
        self._has_states = bool(step.state_slots)
