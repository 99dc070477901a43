"""Between an env's actions and masks, and the columns of a table."""

import functools
import math
import operator
from typing import Any

import numpy as np
from gymnasium import spaces


class Actions:
    """A Discrete, MultiDiscrete or MultiBinary space, numbered from 0 in row-major order."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space = space
        self._scalar = isinstance(space, spaces.Discrete)
        self._start: Any
        if isinstance(space, spaces.Discrete):
            self._start, self._sizes = int(space.start), [int(space.n)]
        elif isinstance(space, spaces.MultiDiscrete):
            self._start, self._sizes = space.start.ravel(), space.nvec.ravel().tolist()
        elif isinstance(space, spaces.MultiBinary):
            self._start, self._sizes = 0, [2] * math.prod(space.shape)
        else:
            raise ValueError(
                f"a tabular learner needs discrete actions, not {space}. Use the env's discrete form, "
                "or a wrapper such as gymnasium.wrappers.DiscretizeAction."
            )
        self.count: int = math.prod(self._sizes)
        self.signature = [np.ravel(self._start).tolist(), self._sizes]

    def action(self, column: int) -> Any:
        if self._scalar:
            return column + self._start
        digits = np.array(np.unravel_index(column, self._sizes)) + self._start
        return digits.astype(self._space.dtype).reshape(self._space.shape or ())

    def column(self, action: Any) -> int:
        try:
            if not self._scalar:
                return int(np.ravel_multi_index(tuple(np.ravel(action) - self._start), self._sizes))
            column = operator.index(action) - self._start
            if 0 <= column < self.count:
                return column
        except (TypeError, ValueError):
            pass
        raise ValueError(f"the action {action!r} is outside its space, {self._space}")

    def legal(self, mask: Any) -> np.ndarray:
        """A bool for each column. A MultiDiscrete mask may be Gymnasium's tuple, with one mask a part."""
        if not self._scalar and isinstance(mask, tuple):
            mask = functools.reduce(np.multiply.outer, mask).ravel()
        legal = np.asarray(mask, bool)
        if legal.shape != (self.count,):
            raise ValueError(
                f"an action mask for {self._space} needs shape ({self.count},), not {legal.shape}"
            )
        return legal
