"""Formulas as short lists of updates, so that a step touches only what its task can change.

Registers start with every task at its best candidate, and binding a task can only raise them. So a sum
takes an `ADD`, and a peak a `RAISE`: compare with two members, and pass any rise on to the sum above.
"""

import collections
from typing import NamedTuple

import numpy as np

from servicezoo_core.jit import record
from wsc_envs.workflows.aggregation.formula import Formula, Sum, total

# registers[target] += weight * (the chosen service's burden in `column`, less its task's lowest)
ADD = record(target="u4", column="u4", weight="f8")
# registers[peak] rises to the larger of two sources; registers[target] += weight * the rise
RAISE = record(source="u4", other="u4", peak="u4", target="u4", weight="f8")
_LONGEST_LIST = 64  # a task with more updates than this shares the full list, which bounds memory


class Raise(NamedTuple):
    source: int
    other: int
    peak: int
    target: int
    weight: float


class Registers:
    """Collects the updates of several formulas over the same tasks."""

    def __init__(self, n_tasks: int) -> None:
        self.initial: list[float] = []
        self.adds: list[list[tuple[int, int, float]]] = [[] for _ in range(n_tasks)]
        self.live: list[Raise] = []  # kept up to date at every step; each comes after those it reads
        self.final: list[Raise] = []  # run once, at the end
        self._plain: dict[tuple[int, Sum], int] = {}  # sums of tasks alone, which formulas can share

    def _new(self, value: float) -> int:
        self.initial.append(float(value))
        return len(self.initial) - 1

    def include(self, formula: Formula, column: int, lowest: np.ndarray, *, live: bool) -> int:
        """Add a formula, and return the register that holds its value."""
        atoms, raises = formula.atoms(lowest), self.live if live else self.final
        sums: dict[Sum, int] = {}
        users = collections.defaultdict(list)
        for term in dict.fromkeys(
            [*(member for members in formula.peaks for member in members), formula.root]
        ):
            if (column, term) in self._plain:
                sums[term] = self._plain[column, term]
                continue
            sums[term] = self._new(total(term, atoms))
            if all(atom < formula.n_tasks for atom, _ in term):
                self._plain[column, term] = sums[term]
            for atom, weight in term:
                if atom < formula.n_tasks:
                    self.adds[atom].append((sums[term], column, weight))
                else:
                    users[atom].append((sums[term], weight))
        for atom, members in enumerate(formula.peaks, formula.n_tasks):
            peak, shared = self._new(atoms[atom]), len(users[atom]) > 1
            target, weight = (self._new(atoms[atom]), 1.0) if shared else users[atom][0]
            sources = [sums[member] for member in members]
            pairs = zip(sources[::2], sources[1::2] + sources[-1:], strict=False)
            raises += [Raise(*pair, peak, target, weight) for pair in pairs]
            if shared:  # each user follows the peak through a copy of its own
                raises += [Raise(target, target, self._new(atoms[atom]), *user) for user in users[atom]]
        return sums[formula.root]

    def tables(self) -> tuple[np.ndarray, np.ndarray, list[tuple[int, int, int, int]]]:
        """All adds, all raises with the final ones first, and each task's range of both."""
        readers = collections.defaultdict(list)
        for place, update in enumerate(self.live):
            readers[update.source].append(place)
            readers[update.other].append(place)
        raises, spans, n_adds = self.final + self.live, [], 0
        everything = len(self.final), len(raises)
        for adds in self.adds:
            needed: set[int] = set()
            changed = {target for target, _, _ in adds}
            while changed and len(needed) <= _LONGEST_LIST:
                found = set(readers[changed.pop()]) - needed
                needed |= found
                changed.update(self.live[place].target for place in found)
            span = everything
            if len(needed) <= _LONGEST_LIST:
                span = len(raises), len(raises) + len(needed)
                raises += [self.live[place] for place in sorted(needed)]
            spans.append((n_adds, n_adds + len(adds), *span))
            n_adds += len(adds)
        every_add = [add for adds in self.adds for add in adds]
        return np.array(every_add, ADD), np.array(list(map(tuple, raises)), RAISE), spans
