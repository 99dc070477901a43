"""A flow chart as a Markov chain whose steps run blocks, and its reduction by state elimination.

Eliminating states turns any chain into sequences, choices and geometric loops, so every aggregate
needs only a rule for those three. No tail is copied, and the cost is linear for each level of loops.
"""

import collections
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from wsc_envs.workflows.blocks.tree import Block

Ending = frozenset[Hashable]  # how a chain ended; empty for an ordinary end
State = int | Ending
_START = -1
_TINY = 1e-300  # a path that can happen keeps a chance above 0


class Episode(Block):
    """One way in which concurrent branches can go. Parts that are not before `last` are cut short."""

    def __init__(self, parts: Iterable[Block], parents: Iterable[tuple[int, ...]], last: list[int]) -> None:
        super().__init__(parts)
        self.parents, self.last = tuple(parents), last


class Step(NamedTuple):
    source: int
    target: State
    chance: float
    work: Block | None


class Algebra(NamedTuple):
    """How an aggregate combines. Each value is conditional on its path being taken."""

    nothing: Any
    then: Callable[[Any, Any], Any]
    either: Callable[[list[tuple[Any, float]]], Any]  # of (value, probability)
    repeated: Callable[[Any, float, int], Any]  # of one lap, the chance of another, and the most laps


_CHANCES_ONLY = Algebra(None, *[lambda *_: None] * 3)


class _Eliminated(NamedTuple):
    """A state, with the chances of its links to the states that were left."""

    state: int
    sources: dict[State, float]
    targets: dict[State, float]
    leaving: float


class Chain(Block):
    """Steps from the source of the first to an ending.

    Args:
        rank: the order in which to eliminate the states: a loop's first state after all its others.
        laps: for a loop's first state, the most returns to it that a bound on every path covers.
    """

    def __init__(self, steps: list[Step], rank: list[int], laps: Mapping[int, int]) -> None:
        super().__init__(step.work for step in steps if step.work is not None)
        self.steps, self.rank, self.laps = steps, rank, laps
        self.endings = list(dict.fromkeys(s.target for s in steps if isinstance(s.target, frozenset)))
        self._eliminated, _ = self._eliminate(lambda _: None, _CHANCES_ONLY)
        self.leaving = {one.state: one.leaving for one in self._eliminated}  # the chance of no return

    def reduced(self, value: Callable[[Block], Any], algebra: Algebra) -> Any:
        """The whole chain's aggregate, from each block's."""
        return _joined(self._eliminate(value, algebra)[1], algebra)[0]

    def _eliminate(
        self, value: Callable[[Block], Any], algebra: Algebra
    ) -> tuple[list[_Eliminated], list[tuple[Any, float]]]:
        links: dict[State, dict[State, list[tuple[Any, float]]]] = collections.defaultdict(dict)
        linked_from: dict[State, dict[State, None]] = collections.defaultdict(dict)

        def link(source: State, target: State, worth: Any, chance: float) -> None:
            links[source].setdefault(target, []).append((worth, max(chance, _TINY)))
            linked_from[target][source] = None

        link(_START, self.steps[0].source, algebra.nothing, 1.0)
        for source, target, chance, work in self.steps:
            link(source, target, algebra.nothing if work is None else value(work), chance)
        eliminated = []
        for state in sorted({step.source for step in self.steps}, key=self.rank.__getitem__):
            after = {target: _joined(options, algebra) for target, options in links.pop(state).items()}
            lap = after.pop(state, None)
            leaving = sum(chance for _, chance in after.values())
            before = {
                source: _joined(links[source].pop(state), algebra)
                for source in linked_from.pop(state, ())
                if source in links
            }
            if lap and after:
                laps = algebra.repeated(*lap, self.laps.get(state, 0))
                before = {source: (algebra.then(worth, laps), p) for source, (worth, p) in before.items()}
            for start, (first, p) in before.items():
                for end, (second, q) in after.items():
                    link(start, end, algebra.then(first, second), p * (q / leaving))
            sources, targets = ({key: p for key, (_, p) in side.items()} for side in (before, after))
            eliminated.append(_Eliminated(state, sources, targets, leaving))
        return eliminated, [option for options in links[_START].values() for option in options]

    @functools.cached_property
    def weighted_steps(self) -> list[tuple[Block, float]]:
        """The work of each step, with how often it is taken in expectation."""
        visits: dict[State, float] = {_START: 1.0}
        for state, sources, _, leaving in reversed(self._eliminated):
            visits[state] = sum(visits[source] * chance for source, chance in sources.items()) / leaving
        return [(s.work, visits[s.source] * s.chance) for s in self.steps if s.work is not None]

    def repeats(self) -> list[tuple[Block, float]]:
        runs: dict[Block, float] = collections.defaultdict(float)
        for work, times in self.weighted_steps:
            for part in work.parts if isinstance(work, Episode) else [work]:
                runs[part] += times
        return list(runs.items())

    def given(self, endings: Collection[Ending]) -> tuple[float, "Chain"]:
        """The chance of ending in one of these ways, and the chain on that condition (Doob's h-transform)."""
        odds: dict[State, float] = dict.fromkeys(endings, 1.0)
        for state, _, targets, leaving in reversed(self._eliminated):
            if ways := [chance * odds[target] for target, chance in targets.items() if target in odds]:
                odds[state] = max(sum(ways) / leaving, _TINY)
        steps = [
            step._replace(chance=step.chance * odds[step.target] / odds[step.source])
            for step in self.steps
            if step.target in odds
        ]
        steps.sort(key=lambda step: step.source != self.steps[0].source)
        return odds[self.steps[0].source], Chain(steps, self.rank, self.laps)


def _joined(options: list[tuple[Any, float]], algebra: Algebra) -> tuple[Any, float]:
    if len(options) == 1:
        return options[0]
    total = sum(chance for _, chance in options)
    return algebra.either([(worth, chance / total) for worth, chance in options]), total
