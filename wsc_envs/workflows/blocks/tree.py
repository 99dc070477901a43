"""The blocks that nest: tasks, sequences, parallel branches, choices and loops."""

import copy
import functools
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


def checked_name(what: str, name: Any) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"{what} needs a name of 1 to {MAX_NAME_LENGTH:,} characters, not {name!r:.60}")
    return " ".join(name.split())


class Block:
    """A task, or a pattern over other blocks. It never changes once made."""

    name: str | None = None
    side_by_side = False  # no part follows another
    levels_used = 1  # of `MAX_DEPTH`

    def __init__(self, parts: Iterable["Block | str"] = ()) -> None:
        self.parts: tuple[Block, ...] = tuple(map(as_block, parts))
        self.depth: int = max((part.depth + self.levels_used for part in self.parts), default=0)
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

    @functools.cached_property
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
    """One step, to which one service is bound. A string will do in its place.

    Args:
        name: unique in its workflow.

    Examples:
        >>> Task("pay")
        'pay'
    """

    name: str

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = checked_name("a task", name)

    def __repr__(self) -> str:
        return repr(self.name)


class Sequence(Block):
    """Its parts run one after another.

    Args:
        parts: tasks or blocks. With none, nothing runs.

    Examples:
        >>> Sequence("order", Sequence("pay", "ship"))
        Sequence('order', Sequence('pay', 'ship'))
    """

    def __init__(self, *parts: Block | str) -> None:
        super().__init__(parts)


class Parallel(Block):
    """All its parts run, side by side, and it ends with the slowest.

    Args:
        parts: tasks or blocks.

    Examples:
        >>> Parallel("flight", "hotel")
        Parallel('flight', 'hotel')
    """

    side_by_side = True

    def __init__(self, *parts: Block | str) -> None:
        super().__init__(parts)


def shares(what: str, stated: tuple[float | None, ...]) -> tuple[float, ...]:
    """The probabilities of exclusive branches. Those not stated share equally what the others leave."""
    total, n_open = sum(value or 0.0 for value in stated), stated.count(None)
    if total > 1 + _ROUNDING or (total < 1 - _ROUNDING and not n_open):
        raise ValueError(f"the probabilities of {what} add up to {total:.7g}, not 1")
    left = 1 - total if total < 1 - _ROUNDING else 0.0
    return tuple((left / n_open if value is None else value) / (total + left) for value in stated)


class Choice(Block):
    """One part runs, drawn by chance each time: the composer does not pick it, and binds them all.

    Args:
        parts: the branches, each a task or a block.
        probabilities: one for each part. Those left as None share equally what the others leave.
        labels: the branches' names; by default each one's first task, or "skip".
        name: what settings call it.

    Examples:
        >>> Choice("post", "courier", "drone", probabilities=[0.5, None, None]).probabilities
        (0.5, 0.25, 0.25)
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
        self.name = None if name is None else checked_name("a choice", name)
        what = f"the choice {self.name!r}" if self.name else "a choice"
        if not parts:
            raise ValueError(f"{what} has no branch")
        self.stated = tuple(
            None if value is None else number(f"a probability of {what}", value, 0, 1)
            for value in self._one_each(what, "probabilities", probabilities)
        )
        self.labels = distinct(
            next(part.task_names(), "skip") if label is None else checked_name("a branch", label)
            for part, label in zip(self.parts, self._one_each(what, "labels", labels), strict=True)
        )
        self.probabilities = shares(what, self.stated)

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
    """A body that runs a fixed number of times. For a loop by chance, see `Chart`.

    Args:
        body: a task or a block. A task keeps its service in every run.
        count: the number of runs; by default 2.
        between: what runs between each two runs of the body.
        name: what settings call it.

    Examples:
        >>> Loop("poll", 3, between="wait").repeats()
        [('poll', 3), ('wait', 2)]
    """

    def __init__(
        self,
        body: Block | str,
        count: int | None = None,
        *,
        between: Block | str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__([body] if between is None else [body, between])
        self.name = None if name is None else checked_name("a loop", name)
        self.last = [0]
        what = f"the count of the loop {self.name!r}" if self.name else "the count of a loop"
        self.stated = None if count is None else whole(what, count, 1, MAX_COUNT)
        self.count = self.stated or DEFAULT_COUNT

    def counted(self, count: int) -> "Loop":
        """The same with another count."""
        return Loop(self.parts[0], count, between=self.parts[1] if self.parts[1:] else None, name=self.name)

    def repeats(self) -> list[tuple[Block, float]]:
        return [(part, self.count - place) for place, part in enumerate(self.parts) if self.count > place]


class Instances(Loop):
    """Several instances of a body that run side by side, each drawing its own choices.

    Args:
        body: a task or a block. A task has the same service in every instance.
        count: the number of instances; by default 2.
        name: what settings call it.

    Examples:
        >>> Instances("quote", 5).repeats()
        [('quote', 5)]
    """

    def __init__(self, body: Block | str, count: int | None = None, *, name: str | None = None) -> None:
        super().__init__(body, count, name=name)

    def counted(self, count: int) -> "Instances":
        return Instances(self.parts[0], count, name=self.name)


class Names:
    """Hands out each name once: a repeat gets " (2)", " (3)", ..."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def fresh(self, name: str) -> str:
        candidate = name
        while candidate in self._uses:
            self._uses[name] += 1
            candidate = f"{name} ({self._uses[name]})"
        self._uses[candidate] = 1
        return candidate


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(Names().fresh, names))
