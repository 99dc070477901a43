"""Pools of problems: one to train on, and one that training never meets."""

from typing import TypeGuard

from servicezoo_core.checks import choice, whole

SPLITS = ("train", "test")
MAX_POOL_SIZE = 10_000


def is_pool(split: str | None, size: int | None) -> TypeGuard[str]:
    """Whether an env's settings `pool` and `pool_size` ask for a pool."""
    if split is None and size is not None:
        raise ValueError('pool_size needs pool="train" or pool="test"')
    return split is not None


def pool_seeds(split: str, size: int, seed: int) -> list[int]:
    """The seeds of a pool's problems. No two splits, and no two values of `seed`, share one."""
    parity = SPLITS.index(choice("split", split, SPLITS))
    size, first = whole("pool_size", size, 1, MAX_POOL_SIZE), whole("seed", seed, 0, 2**40) * MAX_POOL_SIZE
    return [2 * (first + index) + parity for index in range(size)]
