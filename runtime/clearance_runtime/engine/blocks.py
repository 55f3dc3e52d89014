"""The blocks of the paged cache: who holds them, and which still hold a prefix that a later prompt can reuse."""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Collection

from clearance_kernels.metadata import SPARE_BLOCK
from clearance_runtime.sequence import Sequence


def extend_hashes(sequence: Sequence, num_tokens: int, block_size: int) -> None:
    """Hash the full blocks among the first tokens. Each hash covers all that came before, images included."""
    hashes = sequence.block_hashes
    for index in range(len(hashes), num_tokens // block_size):
        start, end = index * block_size, (index + 1) * block_size
        hashed = hashes[-1] if hashes else _root(sequence)
        hashed += array("i", sequence.tokens[start:end]).tobytes()
        if sequence.images and (images := sequence.images.overlapping(start, end)):
            hashed += ascii(images).encode()
        hashes.append(hashlib.sha256(hashed).digest())


def _root(sequence: Sequence) -> bytes:
    return hashlib.sha256(ascii((sequence.cache_salt, sequence.adapter)).encode()).digest()


class BlockPool:
    def __init__(self, num_blocks: int) -> None:
        self.num_blocks = num_blocks
        self._holders = [0] * (num_blocks + 1)
        # Reused last in, first out, and before any cached block: that keeps both the prefixes and the warm pages.
        self._empty = list(range(num_blocks, SPARE_BLOCK, -1))
        self._evictable: OrderedDict[int, None] = OrderedDict()  # oldest first
        self._by_hash: dict[bytes, int] = {}
        self._hash_of: dict[int, bytes] = {}

    @property
    def num_free(self) -> int:
        return len(self._empty) + len(self._evictable)

    def lookup(self, hashes: list[bytes]) -> list[int]:
        """The blocks of the longest cached prefix."""
        found = []
        for digest in hashes:
            if digest not in self._by_hash:
                break
            found.append(self._by_hash[digest])
        return found

    def take(self, count: int, cached: Collection[int] = ()) -> list[int] | None:
        """Hold the `cached` blocks and `count` new ones; or none, if there are too few."""
        if count + (sum(block in self._evictable for block in cached) if cached else 0) > self.num_free:
            return None
        blocks = []
        for block in cached:
            self._evictable.pop(block, None)
            self._holders[block] += 1
            blocks.append(block)
        for _ in range(count):
            block = self._empty.pop() if self._empty else self._evict()
            self._holders[block] = 1
            blocks.append(block)
        return blocks

    def release(self, blocks: list[int]) -> None:
        for block in reversed(blocks):  # so that a prefix loses its end first
            self._holders[block] -= 1
            if self._holders[block]:
                continue
            if block in self._hash_of:
                self._evictable[block] = None
            else:
                self._empty.append(block)

    def publish(self, block: int, digest: bytes) -> None:
        """Offer a full, computed block to later prompts."""
        if self._by_hash.setdefault(digest, block) == block:
            self._hash_of[block] = digest

    def forget_prefixes(self) -> None:
        self._empty.extend(self._evictable)
        self._evictable.clear()
        self._by_hash.clear()
        self._hash_of.clear()

    def _evict(self) -> int:
        block, _ = self._evictable.popitem(last=False)
        del self._by_hash[self._hash_of.pop(block)]
        return block
