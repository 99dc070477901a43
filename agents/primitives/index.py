"""A hash index that gives each 64-bit key a row, in order of arrival."""

from typing import NamedTuple

import numpy as np

from agents.primitives.records import Zeros
from servicezoo_core.jit import compiled, kernel


class Index(NamedTuple):
    keys: np.ndarray  # [row] uint64, already well mixed
    slots: np.ndarray  # [2 x row] int32: a row plus one, or 0 where free


def new_index(zeros: Zeros, capacity: int) -> Index:
    """`capacity` is a power of two, or 0 for an index that is never used."""
    return Index(zeros(capacity, np.uint64), zeros(2 * capacity, np.int32))


@kernel
def _slot(index: Index, key: np.uint64) -> int:
    last = len(index.slots) - 1
    slot = np.int64(key & np.uint64(last))
    while index.slots[slot] and index.keys[index.slots[slot] - 1] != key:
        slot = (slot + 1) & last
    return int(slot)


@kernel
def find(index: Index, key: np.uint64) -> int:
    """The key's row, or -1."""
    return index.slots[_slot(index, key)] - 1


@kernel
def find_or_add(index: Index, key: np.uint64, used: np.ndarray, pool: int) -> int:
    slot = _slot(index, key)
    if not index.slots[slot]:
        index.keys[used[pool]] = key
        used[pool] += 1
        index.slots[slot] = used[pool]
    return index.slots[slot] - 1


@compiled
def _refill(index: Index, count: int) -> None:
    for row in range(count):
        index.slots[_slot(index, index.keys[row])] = row + 1


def reindex(index: Index, count: int) -> None:
    """Rebuild the slots from the first `count` keys, after growing or loading."""
    index.slots[:] = 0
    if count and len(index.keys):
        _refill(index, count)
