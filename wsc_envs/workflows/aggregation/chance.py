"""The chance that a whole run succeeds, over all execution paths, as a burden: minus its logarithm.

A `Formula` in expectation gives the mean logarithm, which is the geometric mean and never above this.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from wsc_envs.workflows.aggregation.formula import Sum, add, total
from wsc_envs.workflows.blocks import Block, Chart, Choice, Task
from wsc_envs.workflows.blocks.chain import Algebra, Chain
from wsc_envs.workflows.workflow import Workflow

# Pairs of (probability, sum), whose burden z has exp(-z) = the sum of probability x exp(-sum).
# The mixture of a loop holds its own atom, with weight 1, in the member that goes round again.
Mixture = tuple[tuple[float, Sum], ...]
_LONGEST_COPY = 8  # a longer sum becomes one atom, so that the paths after it do not each copy it


class Chance(NamedTuple):
    """Atom t is the burden of task t, and atom n_tasks + m that of mixture m. It rises with each burden."""

    n_tasks: int
    mixtures: tuple[Mixture, ...]  # each is over earlier atoms, and perhaps its own
    root: Sum

    def atoms(self, burdens: np.ndarray) -> list[Any]:
        """The value of each atom, from burdens [task, ...]."""
        atoms = list(burdens)
        for atom, mixture in enumerate(self.mixtures, self.n_tasks):
            atoms.append(0.0)
            leaving, again = [], 0.0
            for chance, term in mixture:
                if (atom, 1.0) in term[-1:]:
                    again = chance * np.exp(-total(term, atoms))
                else:
                    leaving.append(np.log(chance) - total(term, atoms))
            atoms[atom] = np.maximum(np.log1p(-again) - np.logaddexp.reduce(leaving), 0.0)
        return atoms

    def __call__(self, burdens: np.ndarray) -> Any:
        return total(self.root, self.atoms(burdens))


def success(workflow: Workflow) -> Chance:
    """The expectation of a `product` attribute. With no choice, it has no mixture."""
    rules = _Rules(workflow)
    root = rules.burden(workflow.root)
    return Chance(len(workflow.tasks), tuple(rules.mixtures), root)


class _Rules:
    def __init__(self, workflow: Workflow) -> None:
        self.index = workflow.index
        self.mixtures: list[Mixture] = []
        self.burden = functools.cache(self._burden)  # a block recurs in each of a chart's episodes

    def _next_atom(self) -> Sum:
        return ((len(self.index) + len(self.mixtures), 1.0),)

    def _mixture(self, *members: tuple[float, Sum]) -> Sum:
        atom = self._next_atom()
        self.mixtures.append(members)
        return atom

    def either(self, options: Iterable[tuple[Sum, float]]) -> Sum:
        members = [(chance, term) for term, chance in options]
        return self._mixture(*members) if len({term for _, term in members}) > 1 else members[0][1]

    def then(self, first: Sum, second: Sum) -> Sum:
        if second and len(first) > _LONGEST_COPY:
            first = self._mixture((1.0, first))
        return add([(first, 1), (second, 1)])

    def repeated(self, lap: Sum, again: float, _: int) -> Sum:
        return self._mixture((1 - again, ()), (again, lap + self._next_atom())) if lap else ()

    def _burden(self, block: Block) -> Sum:
        if isinstance(block, Chart | Chain):
            chain = block.chain if isinstance(block, Chart) else block
            return chain.reduced(self.burden, Algebra((), self.then, self.either, self.repeated))
        if isinstance(block, Task):
            return ((self.index[block.name], 1.0),)
        if isinstance(block, Choice):
            return self.either((self.burden(part), chance) for part, chance in block.repeats())
        return add((self.burden(part), times) for part, times in block.repeats())
