"""A priority for each row, with the highest found through a tournament tree."""

from typing import NamedTuple

import numpy as np

from agents.primitives.records import Zeros
from servicezoo_core.jit import kernel


class Queue(NamedTuple):
    priority: np.ndarray  # [row] float64; 0 for a row that is not waiting
    scratch: np.ndarray  # the tree: node n is the larger of 2n and 2n + 1, and the priorities come last


def new_queue(zeros: Zeros, n_rows: int) -> Queue:
    return Queue(zeros(n_rows, float), zeros(2 << n_rows.bit_length(), float))


def rebuild(queue: Queue) -> None:
    tree, level = queue.scratch, len(queue.scratch) // 2
    tree[level : level + len(queue.priority)] = queue.priority
    while level > 1:
        tree[level // 2 : level] = tree[level : 2 * level].reshape(-1, 2).max(axis=1)
        level //= 2


@kernel
def set_priority(queue: Queue, row: int, priority: float) -> None:
    tree, node = queue.scratch, len(queue.scratch) // 2 + row
    queue.priority[row] = tree[node] = priority
    while node > 1:
        priority = max(priority, tree[node ^ 1])
        node >>= 1
        tree[node] = priority


@kernel
def most_urgent(queue: Queue) -> int:
    """The first row of the highest priority, or -1 if none is waiting."""
    tree, node, first_leaf = queue.scratch, 1, len(queue.scratch) // 2
    if not tree[1] > 0:
        return -1
    while node < first_leaf:
        node = 2 * node + (tree[2 * node + 1] > tree[2 * node])
    return node - first_leaf
