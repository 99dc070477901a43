"""From an observation of any space to one 64-bit integer, the state."""

import hashlib
import math
import operator
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import UnsupportedEnv, whole

MAX_BINS = 2**20
_REMEDY = "Pass encoder=f, where f(observation) returns numbers or strings, or a tuple or dict of them"
_WIDEST = 2**40  # what an unbounded whole number may reach


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


class _Integers:
    """An array of bounded integers."""

    def __init__(self, low: Any, high: Any) -> None:
        self.low = np.ravel(low).astype(np.int64)
        self.high = np.ravel(high).astype(np.int64)
        self.sizes = [
            top - bottom + 1 for bottom, top in zip(self.low.tolist(), self.high.tolist(), strict=True)
        ]
        self.signature: Any = [self.low.tolist(), self.sizes]

    def digits(self, value: Any) -> np.ndarray:
        array = np.ravel(value)
        if array.shape != self.low.shape or not ((array >= self.low) & (array <= self.high)).all():
            raise ValueError
        if array.dtype.kind == "f" and (array % 1).any():
            raise ValueError
        return array.astype(np.int64) - self.low


class _Bins:
    """A Box, with each number replaced by its bin."""

    def __init__(self, space: spaces.Box, bins: Any) -> None:
        count = space.low.size
        each = list(bins) if isinstance(bins, Sequence | np.ndarray) else [bins] * count
        if len(each) != count:
            raise ValueError(
                f"bins needs one entry for each of the {count} numbers in {space}, not {len(each)}"
            )
        edges = list(map(self._edges, each, space.low.ravel().tolist(), space.high.ravel().tolist()))
        self.sizes = [len(row) + 1 for row in edges]
        self.signature: Any = edges
        padding = max(self.sizes) - 1
        self.edges = np.array([row + [math.nan] * (padding - len(row)) for row in edges])

    @staticmethod
    def _edges(bins: Any, low: float, high: float) -> list[float]:
        if isinstance(bins, Sequence | np.ndarray) and not isinstance(bins, str):
            edges = np.asarray(bins, float)
            if edges.ndim != 1 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
                raise ValueError(f"bin edges must be finite numbers in rising order, not {bins!r}")
            return edges.tolist()
        if whole("bins", bins, 1, MAX_BINS) == 1:
            return []
        if not high - low < 1e30:  # Some envs write the largest float32 for "unbounded".
            raise UnsupportedEnv(
                "an unbounded observation cannot be cut into equal bins. Give each number its edges, "
                f"as in bins=[[-1, 0, 1], ...]. Or: {_REMEDY}"
            )
        return np.linspace(low, high, bins + 1)[1:-1].tolist()

    def digits(self, value: Any) -> np.ndarray:
        array = np.asarray(value, float).reshape(len(self.edges), 1)
        if np.isnan(array).any():
            raise ValueError
        return (array >= self.edges).sum(axis=1)


class _Text:
    """A string, as its hash."""

    signature = "text"

    def __init__(self) -> None:
        self.sizes = [2**64]

    def digits(self, value: Any) -> np.ndarray:
        if not isinstance(value, str):
            raise ValueError
        return np.array([_hashed(value)])


class _Composite:
    """A Tuple or a Dict."""

    def __init__(self, children: Mapping[Any, Any], bins: Any, whole_floats: bool) -> None:
        by_key = isinstance(bins, Mapping)
        self.parts = {
            key: _part(child, bins.get(key) if by_key else bins, whole_floats)
            for key, child in children.items()
        }
        self.sizes: list[int] = [size for part in self.parts.values() for size in part.sizes]
        self.signature: Any = [[repr(key), part.signature] for key, part in self.parts.items()]

    def digits(self, value: Any) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int64), *(p.digits(value[k]) for k, p in self.parts.items())])


def _part(space: spaces.Space[Any], bins: Any, whole_floats: bool) -> _Integers | _Bins | _Text | _Composite:
    if isinstance(space, spaces.Discrete):
        return _Integers(space.start, space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return _Integers(space.start, space.start + space.nvec - 1)
    if isinstance(space, spaces.MultiBinary):
        return _Integers(np.zeros(space.shape), np.ones(space.shape))
    if isinstance(space, spaces.Tuple):
        return _Composite(dict(enumerate(space.spaces)), bins, whole_floats)
    if isinstance(space, spaces.Dict):
        return _Composite(space.spaces, bins, whole_floats)
    if space.dtype is not None and space.dtype.kind == "U":  # Text, or MiniGrid's missions
        return _Text()
    if not isinstance(space, spaces.Box):
        raise UnsupportedEnv(f"a table cannot be indexed by observations from {space}. {_REMEDY}")
    if bins is not None:
        return _Bins(space, bins)
    if space.dtype is not None and space.dtype.kind in "biu":
        return _Integers(space.low, space.high)
    if whole_floats:
        return _Integers(np.ceil(space.low.clip(-_WIDEST)), np.floor(space.high.clip(None, _WIDEST)))
    raise UnsupportedEnv(
        f"observations from {space} are continuous, and a table needs discrete ones. "
        f"Pass bins=N, or a list with each number's bin edges. Or: {_REMEDY}"
    )


def without_mask(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """The space of what `split_mask` leaves of an observation."""
    if not isinstance(space, spaces.Dict) or "action_mask" not in space.spaces:
        return space
    rest = {key: child for key, child in space.spaces.items() if key != "action_mask"}
    return rest["observation"] if list(rest) == ["observation"] else spaces.Dict(rest)


class SpaceEncoder:
    """Numbers the points of a space in row-major order, or hashes them if there are 2^63 or more.

    With `whole_floats`, a Box of floats without bins is taken to hold whole numbers, and each is checked.
    """

    def __init__(self, space: spaces.Space[Any], bins: Any, whole_floats: bool = False) -> None:
        self._space, self._part = space, _part(space, bins, whole_floats)
        self._remedy = ". If its numbers are not whole, pass bins or an encoder." if whole_floats else ""
        self.signature = self._part.signature
        sizes = self._part.sizes
        self.n_states: float = math.prod(sizes) if sum(map(math.log2, sizes)) < 62.9 else math.inf
        if self.n_states < math.inf:
            self.strides = np.array([math.prod(sizes[at + 1 :]) for at in range(len(sizes))], np.int64)
        else:
            self.strides = np.random.SeedSequence(0).generate_state(len(sizes), np.uint64).view(np.int64) | 1
        self._start = int(space.start) if isinstance(space, spaces.Discrete) else None

    def encode(self, observation: Any) -> int:
        try:
            if self._start is None:
                return int(self._part.digits(observation) @ self.strides)
            state = operator.index(observation) - self._start
            if 0 <= state < self.n_states:
                return state
        except (TypeError, ValueError, LookupError):
            pass
        raise ValueError(f"the observation {observation!r} is outside its space, {self._space}{self._remedy}")


def _canonical(value: Any) -> Any:
    """A value whose `repr` is the same in every process, whatever its numeric types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [_canonical(item) for item in value]
    if isinstance(value, int | float):
        return int(value) if value % 1 == 0 else value
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, Mapping | Set):  # in no particular order
        return tuple(
            sorted(map(_canonical, value.items() if isinstance(value, Mapping) else value), key=repr)
        )
    raise ValueError(
        f"the encoder must return numbers or strings, or tuples, dicts or sets of them, not {value!r}"
    )


class UserEncoder:
    """Hashes whatever the user's function makes of an observation."""

    n_states = math.inf
    signature = "encoder"
    strides = None

    def __init__(self, function: Callable[[Any], Any]) -> None:
        if not callable(function):
            raise ValueError(f"encoder must be a function of one observation, not {function!r}")
        self._function = function

    def encode(self, observation: Any) -> int:
        return _hashed(repr(_canonical(self._function(observation))))


class BlindEncoder:
    """Sees one state everywhere."""

    n_states = 1
    signature = "blind"
    strides = np.zeros(0, np.int64)

    def encode(self, observation: Any) -> int:
        return 0


Encoder = SpaceEncoder | UserEncoder | BlindEncoder
