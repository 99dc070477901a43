"""A problem as a mixed-integer linear program, for SciPy's HiGHS."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import optimize, sparse

from wsc_envs.workflows.aggregation.formula import Sum
from wsc_envs.workflows.problem import Constraint, Measure, WorkflowProblem
from wsc_envs.workflows.solvers.highs import quiet_milp

# HiGHS's tolerances are absolute, about 1e-6, so the objective and each aggregate's range are scaled up.
OBJECTIVE_SCALE = 1e4
_RANGE = 1e2
LADDER_FROM = 20  # tasks under one peak; with fewer, the search is quick without
LADDER_ENTRIES = 500_000  # in all; past this, ladders cost more than they save


class Program:
    """One binary for each of `rows`, the candidates, and one real variable for each peak of a formula.

    A peak is only held above its members. That is exact, as the objective and the bounds push it down.
    """

    def __init__(
        self, problem: WorkflowProblem, rows: np.ndarray, constraints: Iterable[Constraint], optimise: bool
    ) -> None:
        self.problem, self.rows = problem, rows
        self.owner = np.searchsorted(problem.first, rows, side="right") - 1
        self.width = len(rows)  # the variables so far; each matrix is widened to the last before solving
        self._limits: list[tuple[Any, Any, Any]] = [(self._by_task(np.ones(len(rows))), 1, 1)]
        self._roots: dict[Measure, Any] = {}
        self._spare_entries = LADDER_ENTRIES
        weighted = [
            pair for pair in zip(problem.measures, problem.slopes, strict=True) if optimise and pair[1]
        ]
        self._costs = [
            OBJECTIVE_SCALE * slope / _scale(measure) * self._root(measure, ladders=True)
            for measure, slope in weighted
        ]
        self.ideal = sum(slope * measure.span for measure, slope in weighted)  # the utility at cost 0
        for _, measure, ceiling in constraints:
            if ceiling < measure.worst:
                self._at_most(self._root(measure, ladders=False), (ceiling - measure.best) * _scale(measure))

    def _new_variables(self, count: int) -> sparse.csr_array:
        """A row that picks out each."""
        self.width += count
        return sparse.eye_array(count, self.width, k=self.width - count, format="csr")

    def _widened(self, matrix: Any) -> sparse.csr_array:
        matrix = sparse.csr_array(matrix)
        return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], self.width))

    def _at_most(self, matrix: Any, limit: Any) -> None:
        self._limits.append((matrix, -np.inf, limit))

    def _by_task(self, values: np.ndarray) -> sparse.csr_array:
        shape = len(self.problem.tasks), self.width
        return sparse.csr_array((values, (self.owner, np.arange(len(values)))), shape=shape)

    def _root(self, measure: Measure, *, ladders: bool) -> sparse.csr_array:
        """Hold each peak above its members, and return the root. Atoms count from their best values."""
        if measure in self._roots:
            return self._roots[measure]
        formula, scale = measure.formula, _scale(measure)
        burdens = self.problem.burdens[self.rows, measure.column] * scale
        best = np.array(formula.atoms(self.problem.lowest[:, measure.column])) * scale
        peaks = self._new_variables(len(formula.peaks))
        atoms = sparse.vstack([self._by_task(burdens - best[self.owner]), peaks], format="csr")
        gaps = []
        for atom, members in enumerate(formula.peaks, formula.n_tasks):
            tasks = [m[0][0] for m in members if len(m) == 1 and m[0][0] < formula.n_tasks and m[0][1] == 1]
            if ladders and len(tasks) >= LADDER_FROM:
                self._add_ladder(atoms[[atom]], np.where(np.isin(self.owner, tasks), burdens - best[atom], 0))
            gaps += [(*member, (atom, -1.0)) for member in members]
        if gaps:
            matrix = _matrix(gaps, len(best))
            self._at_most(matrix @ atoms, -(matrix @ best))
        self._roots[measure] = _matrix([formula.root], len(best)) @ atoms
        return self._roots[measure]

    def _add_ladder(self, peak: sparse.csr_array, heights: np.ndarray) -> None:
        """Tighten a peak over many tasks, as formulations of the p-centre problem do.

        Otherwise the relaxation hides a slow candidate by mixing it with a quick one. Each distinct
        height gets a rung, which is at least any task's share of candidates that high or higher.
        """
        raised = np.flatnonzero(heights > 0)
        entries = int((np.bincount(self.owner[raised]) ** 2).sum())
        if not 0 < entries <= self._spare_entries:
            return
        self._spare_entries -= entries
        levels, level = np.unique(heights[raised], return_inverse=True)
        rungs = self._new_variables(len(levels))
        of_task = self._by_task(heights > 0)
        row, rival = of_task[self.owner[raised]].nonzero()
        higher = heights[rival] >= heights[raised[row]]
        shares = sparse.csr_array(
            (np.ones(higher.sum()), (row[higher], rival[higher])), (len(raised), self.width)
        )
        self._at_most(shares - rungs[level], 0)
        self._at_most(rungs[1:] - rungs[:-1], 0)
        self._at_most(rungs, 1)
        self._at_most(self._widened(np.diff(levels, prepend=0)[None] @ rungs) - self._widened(peak), 0)

    def exclude(self, binding: np.ndarray) -> None:
        """Rule out one binding."""
        self._at_most(np.isin(self.rows, self.problem.first + binding)[None].astype(float), len(binding) - 1)

    def run(self, seconds: float) -> tuple[str, np.ndarray | None, float]:
        """The status, the best binding found if any, and an upper bound on the utility."""
        binary = np.arange(self.width) < len(self.rows)
        result = quiet_milp(
            sum((self._widened(cost).toarray()[0] for cost in self._costs), np.zeros(self.width)),
            integrality=binary,
            bounds=optimize.Bounds(0, np.where(binary, 1, np.inf)),
            constraints=[
                optimize.LinearConstraint(self._widened(matrix), *ends) for matrix, *ends in self._limits
            ],
            options={"time_limit": max(seconds, 0.0), "mip_rel_gap": 0.0},
        )
        if result.status > 2:
            raise RuntimeError(f"HiGHS failed: {result.message}")
        binding = None if result.x is None else self.rows[result.x[binary] > 0.5] - self.problem.first
        loss = max(result.mip_dual_bound or 0.0, 0.0) / OBJECTIVE_SCALE
        return ("optimal", "time_limit", "infeasible")[result.status], binding, self.ideal - loss


def _scale(measure: Measure) -> float:
    return _RANGE / (measure.span or 1.0)


def _matrix(terms: list[Sum], n_atoms: int) -> sparse.csr_array:
    atoms = [atom for term in terms for atom, _ in term]
    weights = [weight for term in terms for _, weight in term]
    return sparse.csr_array((weights, atoms, np.cumsum([0, *map(len, terms)])), shape=(len(terms), n_atoms))
