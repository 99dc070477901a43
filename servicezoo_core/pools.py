"""Pools of problems: one to train on, and one that training never meets."""

from servicezoo_core.checks import choice, whole

SPLITS = ("train", "test")
MAX_POOL_SIZE = 10_000


def pool_seeds(split: str, size: int, seed: int) -> list[int]:
    """The seeds of a pool's problems. No two splits, and no two values of `seed`, share one."""
    parity = SPLITS.index(choice("split", split, SPLITS))
    size, first = whole("pool_size", size, 1, MAX_POOL_SIZE), whole("seed", seed, 0, 2**40) * MAX_POOL_SIZE
    return [2 * (first + index) + parity for index in range(size)]
