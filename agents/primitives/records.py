"""Helpers for records and for the nested named tuples of arrays that kernels take."""

from collections.abc import Callable
from typing import Any

import numpy as np

Zeros = Callable[[Any, Any], np.ndarray]  # (shape, dtype); `np.zeros`, or a stand-in that only counts bytes


def filled(dtype: np.dtype[Any], values: dict[str, Any]) -> np.ndarray:
    """One record, with those of `values` that `dtype` has a field for."""
    result = np.zeros(1, dtype)
    for name in values.keys() & set(dtype.names or ()):
        result[name] = values[name]
    return result


def writable(tree: Any) -> Any:
    """Nested named tuples, with a copy of each array that is mapped from a file or is read-only."""
    if isinstance(tree, np.ndarray):
        return np.array(tree) if isinstance(tree, np.memmap) or not tree.flags.writeable else tree
    return tree._make(map(writable, tree))


def named_arrays(tree: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays in nested named tuples, by dotted path."""
    if isinstance(tree, np.ndarray):
        return {prefix[:-1]: tree}
    branches = (named_arrays(branch, f"{prefix}{name}.") for name, branch in tree._asdict().items())
    return {path: array for branch in branches for path, array in branch.items()}
