"""The blocks that nest: tasks, sequences, parallel branches, choices, loops and DAGs."""

import copy
import functools
import graphlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from servicezoo_core.checks import number, whole

MAX_TASKS = 20_000
MAX_BLOCKS = 100_000
MAX_DEPTH = 100
MAX_COUNT = 1_000_000
MAX_NAME_LENGTH = 1000
DEFAULT_COUNT = 2
_ROUNDING = 1e-6


def _checked_name(what: str, name: Any) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"{what} needs a name of 1 to {MAX_NAME_LENGTH:,} characters, not {name!r:.60}")
    return " ".join(name.split())


class Block:
    """A task, or a pattern over other blocks. It never changes once made."""

    side_by_side = False  # no part follows another

    def __init__(self, parts: Iterable["Block | str"] = ()) -> None:
        self.parts: tuple[Block, ...] = tuple(map(as_block, parts))
        self.depth: int = max((part.depth + 1 for part in self.parts), default=0)
        self.size: int = 1 + sum(part.size for part in self.parts)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"the workflow is nested past the limit of {MAX_DEPTH} levels")
        if self.size > MAX_BLOCKS:
            raise ValueError(f"the workflow has more than the limit of {MAX_BLOCKS:,} blocks")

    def walk(self) -> Iterator["Block"]:
        """This block and all inside it, each before whatever runs after it."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @functools.cached_property
    def parents(self) -> tuple[tuple[int, ...], ...]:
        """For each part, the positions of those that directly precede it."""
        return tuple(
            () if self.side_by_side or not place else (place - 1,) for place in range(len(self.parts))
        )

    @property
    def last(self) -> list[int]:
        """The positions of the parts with which the block can end."""
        return sorted(set(range(len(self.parts))).difference(*self.parents))

    def repeats(self) -> list[tuple["Block", float]]:
        """The parts that can run, with how often each does in expectation."""
        return [(part, 1) for part in self.parts]

    def task_names(self) -> Iterator[str]:
        return (block.name for block in self.walk() if isinstance(block, Task))

    def _with(self, **fields: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(fields)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"


def as_block(part: Any) -> Block:
    if not isinstance(part, Block | str):
        raise ValueError(f"a workflow is made of task names and blocks such as Sequence, not {part!r:.60}")
    return part if isinstance(part, Block) else Task(part)


class Task(Block):
    """One step, to which one service is bound."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = _checked_name("a task", name)

    def __repr__(self) -> str:
        return repr(self.name)


class Sequence(Block):
    """Its parts run one after another. With no parts, nothing runs."""

    def __init__(self, *parts: Block | str) -> None:
        super().__init__(parts)


class Parallel(Block):
    """All its parts run, side by side, and it ends with the slowest."""

    side_by_side = True

    def __init__(self, *parts: Block | str) -> None:
        super().__init__(parts)


class Choice(Block):
    """One part runs, drawn by chance each time: the composer does not pick it, and binds them all.

    Args:
        probabilities: one for each part. Those left as None share equally what the others leave.
        labels: the branches' names; by default each one's first task, or "skip".
    """

    side_by_side = True

    def __init__(
        self,
        *parts: Block | str,
        probabilities: Iterable[float | None] | None = None,
        labels: Iterable[str | None] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(parts)
        self.name = None if name is None else _checked_name("a choice", name)
        what = f"the choice {self.name!r}" if self.name else "a choice"
        if not parts:
            raise ValueError(f"{what} has no branch")
        self.stated = tuple(
            None if value is None else number(f"a probability of {what}", value, 0, 1)
            for value in self._one_each(what, "probabilities", probabilities)
        )
        self.labels = distinct(
            next(part.task_names(), "skip") if label is None else _checked_name("a branch", label)
            for part, label in zip(self.parts, self._one_each(what, "labels", labels), strict=True)
        )
        total, n_open = sum(value or 0.0 for value in self.stated), self.stated.count(None)
        if total > 1 + _ROUNDING or (total < 1 - _ROUNDING and not n_open):
            raise ValueError(f"the probabilities of {what} add up to {total:.7g}, not 1")
        left = 1 - total if total < 1 - _ROUNDING else 0.0
        self.probabilities = tuple(
            (left / n_open if value is None else value) / (total + left) for value in self.stated
        )

    def _one_each(self, what: str, field: str, values: Any) -> list[Any]:
        if values is None:
            return [None] * len(self.parts)
        listed = [] if isinstance(values, str | Mapping) or not isinstance(values, Iterable) else list(values)
        if len(listed) != len(self.parts):
            raise ValueError(f"{what} needs a list of {len(self.parts)} {field}, not {values!r:.60}")
        return listed

    def repeats(self) -> list[tuple[Block, float]]:
        return [(part, chance) for part, chance in zip(self.parts, self.probabilities, strict=True) if chance]


class Loop(Block):
    """`body` runs `count` times (by default 2), and `between`, if given, between each two runs."""

    def __init__(
        self,
        body: Block | str,
        count: int | None = None,
        *,
        between: Block | str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__([body] if between is None else [body, between])
        self.name = None if name is None else _checked_name("a loop", name)
        what = f"the count of the loop {self.name!r}" if self.name else "the count of a loop"
        self.stated = None if count is None else whole(what, count, 1, MAX_COUNT)
        self.count = self.stated or DEFAULT_COUNT

    @property
    def last(self) -> list[int]:
        return [0]

    def repeats(self) -> list[tuple[Block, float]]:
        return [(part, self.count - place) for place, part in enumerate(self.parts) if self.count > place]


class Dag(Block):
    """All its parts run, each once those before it have ended.

    Args:
        edges: pairs (before, after), each end a task's name or a position in `parts`. An edge between
            two tasks may add the bytes that it carries.
    """

    def __init__(self, parts: Iterable[Block | str], edges: Iterable[Iterable[Any]] = ()) -> None:
        super().__init__(parts)
        named = {part.name: place for place, part in enumerate(self.parts) if isinstance(part, Task)}
        before: dict[int, set[int]] = {place: set() for place in range(len(self.parts))}
        data = {}
        for edge in edges:
            if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
                raise ValueError(
                    f"an edge is a pair (before, after), or (before, after, bytes), not {edge!r:.60}"
                )
            source, target = (self._place(end, named) for end in edge[:2])
            before[target].add(source)
            if len(edge) == 3 and edge[2] is not None:
                if not all(isinstance(self.parts[end], Task) for end in (source, target)):
                    raise ValueError(f"only an edge between two tasks carries bytes, not {edge!r:.60}")
                size = number("an edge's bytes", edge[2], 0)
                if data.setdefault((source, target), size) != size:
                    raise ValueError(f"the edge {edge[:2]!r:.60} is given twice, with different bytes")
        level: dict[int, int] = {}
        try:
            for place in graphlib.TopologicalSorter(before).static_order():
                level[place] = max((level[source] + 1 for source in before[place]), default=0)
        except graphlib.CycleError as error:
            cycle = " -> ".join(f"{self.parts[place]!r:.60}" for place in error.args[1][:10])
            raise ValueError(f"the tasks form a cycle: {cycle}") from None
        order = sorted(before, key=level.__getitem__)
        moved = {old: new for new, old in enumerate(order)}
        self.parts = tuple(self.parts[old] for old in order)
        self.levels = tuple(level[old] for old in order)
        self.parents = tuple(tuple(sorted(moved[source] for source in before[old])) for old in order)
        self.data = {(moved[source], moved[target]): size for (source, target), size in data.items()}

    def _place(self, end: Any, named: Mapping[str, int]) -> int:
        if not isinstance(end, str):
            return whole("the position at an edge's end", end, 0, len(self.parts) - 1)
        if (name := " ".join(end.split())) not in named:
            raise ValueError(f"an edge refers to {end!r}, which is not among the DAG's tasks")
        return named[name]

    def layers(self) -> list[list[int]]:
        """The positions of the parts, grouped by the longest chain before them."""
        layers: list[list[int]] = [[] for _ in set(self.levels)]
        for place, level in enumerate(self.levels):
            layers[level].append(place)
        return layers


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with " (2)", " (3)", ... after those that repeat."""
    uses: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in uses:
            uses[name] += 1
            candidate = f"{name} ({uses[name]})"
        uses[candidate] = 1
    return tuple(uses)
