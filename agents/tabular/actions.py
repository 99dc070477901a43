"""Between an env's actions and masks, and the columns of a table."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import UnsupportedEnv


def _flattened(nested: Any) -> Iterator[Any]:
    """The masks in nested tuples or lists, in order."""
    if isinstance(nested, tuple | list) and nested and not np.isscalar(nested[0]):
        for branch in nested:
            yield from _flattened(branch)
    else:
        yield nested


class Actions:
    """A space of discrete parts, whose every combination is a column, numbered in row-major order."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space = space
        self._scalar = isinstance(space, spaces.Discrete)
        self._children: dict[Any, Actions] = {}
        self._start: Any = 0
        if isinstance(space, spaces.Discrete):
            self._start, self._sizes = int(space.start), [int(space.n)]
        elif isinstance(space, spaces.MultiDiscrete):
            self._start, self._sizes = space.start.ravel(), space.nvec.ravel().tolist()
        elif isinstance(space, spaces.MultiBinary):
            self._sizes = [2] * math.prod(space.shape)
        elif isinstance(space, spaces.Tuple | spaces.Dict) and len(space):
            keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
            self._children = {key: Actions(space[key]) for key in keys}
            self._sizes = [size for child in self._children.values() for size in child._sizes]
        else:
            raise UnsupportedEnv(
                f"a tabular learner needs discrete actions, not {space}. Use the env's discrete form, "
                "or a wrapper such as gymnasium.wrappers.DiscretizeAction."
            )
        self.count: int = math.prod(self._sizes)
        parts: list[Any] = [[repr(key), child.signature] for key, child in self._children.items()]
        self.signature: list[Any] = parts or [np.ravel(self._start).tolist(), self._sizes]

    def action(self, column: int) -> Any:
        if self._scalar:
            return column + self._start
        if self._children:
            columns = np.unravel_index(column, [child.count for child in self._children.values()])
            parts = {
                key: child.action(int(at))
                for (key, child), at in zip(self._children.items(), columns, strict=True)
            }
            return parts if isinstance(self._space, spaces.Dict) else tuple(parts.values())
        digits = np.array(np.unravel_index(column, self._sizes)) + self._start
        return digits.astype(self._space.dtype).reshape(self._space.shape or ())

    def column(self, action: Any) -> int:
        try:
            if self._scalar:
                column = operator.index(action) - self._start
                if 0 <= column < self.count:
                    return column
            elif self._children:
                column = 0
                for key, child in self._children.items():
                    column = column * child.count + child.column(action[key])
                return column
            else:
                return int(np.ravel_multi_index(tuple(np.ravel(action) - self._start), self._sizes))
        except (TypeError, ValueError, LookupError):
            pass
        raise ValueError(f"the action {action!r} is outside its space, {self._space}")

    def legal(self, mask: Any) -> np.ndarray:
        """A bool for each column, from a mask of the parts or of their combinations."""
        legal = np.asarray(mask, bool) if self._scalar else self._combinations(mask)
        if legal.shape != (self.count,):
            parts = (
                ""
                if self._scalar
                else f" or {tuple(self._sizes)}, or ({sum(self._sizes)},) for part after part"
            )
            raise ValueError(
                f"an action mask for {self._space} needs shape ({self.count},){parts}, not {legal.shape}"
            )
        return legal

    def _combinations(self, mask: Any) -> np.ndarray:
        sizes, nested = self._sizes, isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))
        if self._children and (isinstance(mask, Mapping) or (nested and len(mask) == len(self._children))):
            parts = [
                np.ones(child.count, bool) if mask[key] is None else child.legal(mask[key])
                for key, child in self._children.items()
            ]
        elif nested:  # Gymnasium's mask of a MultiDiscrete
            parts = [np.asarray(part, bool) for part in _flattened(mask)]
            if [part.size for part in parts] != sizes:
                raise ValueError(f"the masks of the parts of {self._space} need the sizes {sizes}")
        elif isinstance(self._space, spaces.MultiBinary) and np.shape(mask) == self._space.shape:
            parts = [np.array([bit != 1, bit != 0]) for bit in np.ravel(mask)]  # Gymnasium's: 2 is free
        elif np.shape(mask) == (sum(sizes),):  # sb3-contrib's; it wins where the sum equals the product
            parts = np.split(np.asarray(mask, bool), np.cumsum(sizes)[:-1])
        else:
            return np.asarray(mask, bool).reshape(
                self.count if np.shape(mask) == tuple(sizes) else np.shape(mask)
            )
        return functools.reduce(np.multiply.outer, parts).ravel()
