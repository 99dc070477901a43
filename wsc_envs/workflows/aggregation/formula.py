"""Formulas of weighted sums and maxima over the tasks' burdens.

Every aggregate is one of these. The scores, the envs' rules and the MILP all read the same formula,
which is why they agree. It rises with each burden, which is why pruning is safe.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

# Pairs of (atom, weight). Atom t is the burden of task t; atom n_tasks + p is the value of peak p.
Sum = tuple[tuple[int, float], ...]


def add(terms: Iterable[tuple[Sum, float]]) -> Sum:
    """A weighted sum of sums, in a form in which equal sums compare equal."""
    total: dict[int, float] = {}
    for term, factor in terms:
        for atom, weight in term:
            total[atom] = total.get(atom, 0.0) + factor * weight
    return tuple(sorted(total.items()))


def total(term: Sum, atoms: Any) -> Any:
    return sum((weight * atoms[atom] for atom, weight in term), 0.0 * atoms[0])


class Formula(NamedTuple):
    n_tasks: int
    peaks: tuple[tuple[Sum, ...], ...]  # each is the largest of some sums over earlier atoms
    root: Sum
    exact: bool  # if not, it is a lower bound on the burden

    def atoms(self, burdens: np.ndarray) -> list[Any]:
        """The value of each atom, from burdens [task, ...]."""
        atoms = list(burdens)
        for members in self.peaks:
            atoms.append(np.max([total(member, atoms) for member in members], axis=0))
        return atoms

    def __call__(self, burdens: np.ndarray) -> Any:
        return total(self.root, self.atoms(burdens))


class Builder:
    """Makes peaks, each once."""

    def __init__(self, n_tasks: int) -> None:
        self.n_tasks = n_tasks
        self._peaks: list[tuple[Sum, ...]] = []
        self._atoms: dict[tuple[Sum, ...], int] = {}

    def peak(self, terms: Iterable[Sum], *, flatten: bool = False) -> Sum:
        """The largest of the terms. With `flatten`, a term that is just a peak gives its members."""
        members = self._flattened(terms) if flatten else set(terms)
        members.discard(())  # burdens are never negative, so an empty sum is never the largest
        if len(members) < 2:
            return members.pop() if members else ()
        return self._atom(tuple(sorted(members)))

    def shared(self, term: Sum) -> Sum:
        """The same value as one atom, so that a long sum is not copied into all that use it."""
        return term if len(term) < 3 else self._atom((term,))

    def _flattened(self, terms: Iterable[Sum]) -> set[Sum]:
        members, opened, waiting = set(), set(), list(terms)
        while waiting:
            term = waiting.pop()
            if len(term) != 1 or term[0][0] < self.n_tasks or term[0][1] != 1:
                members.add(term)
            elif term not in opened:
                opened.add(term)
                waiting += self._peaks[term[0][0] - self.n_tasks]
        return members

    def _atom(self, members: tuple[Sum, ...]) -> Sum:
        if members not in self._atoms:
            self._atoms[members] = self.n_tasks + len(self._peaks)
            self._peaks.append(members)
        return ((self._atoms[members], 1.0),)

    def finish(self, root: Sum, exact: bool) -> Formula:
        """The formula of `root`, without the peaks that it does not use."""
        used = {atom for atom, _ in root}
        for members, atom in reversed(self._atoms.items()):
            if atom in used:
                used.update(inner for member in members for inner, _ in member)
        kept = sorted(atom for atom in used if atom >= self.n_tasks)
        moved = {atom: self.n_tasks + place for place, atom in enumerate(kept)}

        def renumbered(term: Sum) -> Sum:
            return tuple((moved.get(atom, atom), weight) for atom, weight in term)

        peaks = tuple(tuple(map(renumbered, self._peaks[atom - self.n_tasks])) for atom in kept)
        return Formula(self.n_tasks, peaks, renumbered(root), exact)
