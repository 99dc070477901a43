"""A problem as a mixed-integer linear program, for SciPy's HiGHS."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, sparse

from wsc_envs.workflows.aggregation.chance import Chance
from wsc_envs.workflows.aggregation.formula import Formula, Sum, add, total
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.sla import Measure
from wsc_envs.workflows.solvers.highs import quiet_milp

# HiGHS's tolerances are absolute, about 1e-6, so the objective and each aggregate's range are scaled up.
OBJECTIVE_SCALE = 1e4
_RANGE = 1e2
LADDER_FROM = 20  # tasks under one peak; with fewer, the search is quick without
LADDER_ENTRIES = 500_000  # in all; past this, ladders cost more than they save
_KNOTS = np.arange(-3, 0, 0.25)  # where exp is first made exact, counted from its argument's largest value
_TOLERANCE = 1e-8  # of an objective whose range is 1

Terms = Sequence[tuple[Measure, float]]


def search(
    problem: WorkflowProblem,
    rows: np.ndarray,
    costs: Terms,
    ceilings: Terms,
    deadline: float,
    ruled_out: Sequence[np.ndarray] = (),
) -> tuple[str, np.ndarray | None, float]:
    """Maximise the sum of slope x (worst - burden) over `costs`, with each of `ceilings` kept.

    Returns the status, the best binding among `rows` if any was found, and an upper bound on that sum.
    The program is a relaxation, by HiGHS's tolerances and by its chords of exp. So each of its answers is
    checked, and one that does not hold up is ruled out and makes the chords exact nearby.
    """
    tried = list(ruled_out)
    best, record = None, -np.inf
    has_chords = any(isinstance(measure.formula, Chance) for measure, _ in costs)
    while True:
        program = Program(problem, rows, costs, ceilings, tried)
        status, binding, upper_bound = program.run(deadline - time.monotonic())
        if binding is not None:
            burdens = problem.burdens[problem.first + binding].T
            value = sum(slope * (one.worst - one.formula(burdens[one.column])) for one, slope in costs)
            if value > record and all(one.formula(burdens[one.column]) <= top for one, top in ceilings):
                best, record = binding, value
            tried.append(binding)
        if status == "time_limit" or (status == "infeasible" and best is None):
            return status, best, max(upper_bound, record)
        if status == "infeasible" or (
            best is not None and (not has_chords or record >= upper_bound - _TOLERANCE)
        ):
            return "optimal", best, record


class Program:
    """One binary for each of `rows`, the candidates, and one real variable for each peak or mixture.

    Such a variable is only held above its value. That is exact, as the objective and the bounds push it down.
    """

    def __init__(
        self,
        problem: WorkflowProblem,
        rows: np.ndarray,
        costs: Terms,
        ceilings: Terms,
        tried: list[np.ndarray],
    ) -> None:
        self.problem, self.rows, self.tried = problem, rows, tried
        self.owner = np.searchsorted(problem.first, rows, side="right") - 1
        self.width = len(rows)  # the variables so far; each matrix is widened to the last before solving
        self._binaries = [np.arange(len(rows))]
        self._limits: list[tuple[Any, Any, Any]] = [(self._by_task(np.ones(len(rows))), 1, 1)]
        self._roots: dict[Measure, Any] = {}
        self._spare_entries = LADDER_ENTRIES
        self._costs = [
            OBJECTIVE_SCALE * slope / _scale(measure) * self._root(measure, ladders=True)
            for measure, slope in costs
        ]
        self.ideal = sum(slope * measure.span for measure, slope in costs)  # the objective at cost 0
        for measure, ceiling in ceilings:
            if ceiling < measure.worst:
                self._at_most(self._root(measure, ladders=False), (ceiling - measure.best) * _scale(measure))
        for binding in tried:
            self._at_most(np.isin(rows, problem.first + binding)[None].astype(float), len(binding) - 1)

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
        """Hold each atom above its value, and return the root. Atoms count from their best values."""
        if measure not in self._roots:
            formula, scale = measure.formula, _scale(measure)
            burdens = self.problem.burdens[self.rows, measure.column] * scale
            best = np.array(formula.atoms(self.problem.lowest[:, measure.column])) * scale
            inner = self._new_variables(len(best) - formula.n_tasks)
            atoms = sparse.vstack([self._by_task(burdens - best[self.owner]), inner], format="csr")
            if isinstance(formula, Chance):
                self._hold_mixtures(formula, measure.column, atoms / scale)
            else:
                self._hold_peaks(formula, atoms, burdens, best, ladders)
            self._roots[measure] = _matrix([formula.root], len(best)) @ atoms
        return self._roots[measure]

    def _hold_peaks(
        self, formula: Formula, atoms: Any, burdens: np.ndarray, best: np.ndarray, ladders: bool
    ) -> None:
        gaps, lone = [], []
        for atom, members in enumerate(formula.peaks, formula.n_tasks):
            tasks = {m[0][0] for m in members if len(m) == 1 and m[0][0] < formula.n_tasks and m[0][1] == 1}
            if ladders and len(tasks) >= LADDER_FROM:
                under = np.isin(self.owner, list(tasks))
                self._add_ladder(atoms[[atom]], np.where(under, burdens - best[atom], 0))
            lone += [(task, atom) for task in sorted(tasks)]
            gaps += [
                (*m, (atom, -1.0)) for m in members if len(m) > 1 or m[0][1] != 1 or m[0][0] not in tasks
            ]
        if gaps:
            matrix = _matrix(gaps, len(best))
            self._at_most(matrix @ atoms, -(matrix @ best))
        if lone:  # a candidate below the peak's best value must not make up for one above it
            tasks, peaks = np.array(lone).T
            heights = self._by_task(np.ones(len(burdens)))[tasks]
            heights.data = (burdens[heights.indices] - best[peaks].repeat(np.diff(heights.indptr))).clip(0)
            self._at_most(heights - self._widened(atoms[peaks]), 0)

    def _hold_mixtures(self, chance: Chance, column: int, atoms: Any) -> None:
        """A mixture z needs its members' shares, probability x exp(z - sum), to add up to 1 or more."""
        problem = self.problem
        best, worst = (chance.atoms(ends[:, column]) for ends in (problem.lowest, problem.highest))
        known = [best, *(chance.atoms(problem.burdens[problem.first + one, column]) for one in self.tried)]
        for atom, mixture in enumerate(chance.mixtures, chance.n_tasks):
            shares, base = [], 0.0
            for probability, member in mixture:
                term, offset = add([(((atom, 1.0),), 1), (member, -1)]), np.log(probability)
                low = offset + sum(weight * (best if weight > 0 else worst)[one] for one, weight in term)
                high = min(
                    offset + sum(weight * (worst if weight > 0 else best)[one] for one, weight in term), 0
                )
                exact = [offset + total(term, values) for values in known]
                knots = np.unique(np.clip([low, high, *exact, *(high + _KNOTS)], low, max(low, high)))
                shares.append(self._chords(_matrix([term], len(best)) @ atoms, exact[0], knots))
                base += np.exp(knots[0])
            self._at_most(-_RANGE * sum(map(self._widened, shares)), _RANGE * (base - 1 + 1e-12))

    def _chords(self, rise: Any, start: float, knots: np.ndarray) -> Any:
        """At most the chords of exp between `knots`, at start + rise, less exp of the first knot."""
        filled = self._new_variables(len(knots) - 1)  # how much of each interval lies below the argument
        if len(knots) > 2:
            reached = self._new_variables(len(knots) - 2)
            self._binaries.append(reached.indices)
            filled = self._widened(filled)
            self._at_most(filled[1:] - reached, 0)
            self._at_most(reached - filled[:-1], 0)
        if len(knots) > 1:
            self._at_most(filled, 1)
            self._at_most(
                _RANGE * (self._widened(np.diff(knots)[None] @ filled) - self._widened(rise)),
                _RANGE * (start - knots[0]),
            )
        return np.diff(np.exp(knots))[None] @ filled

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

    def run(self, seconds: float) -> tuple[str, np.ndarray | None, float]:
        """The status, the best binding found if any, and an upper bound on the objective."""
        binary = np.isin(np.arange(self.width), np.concatenate(self._binaries))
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
        binding = (
            None if result.x is None else self.rows[result.x[: len(self.rows)] > 0.5] - self.problem.first
        )
        loss = max(result.mip_dual_bound or 0.0, 0.0) / OBJECTIVE_SCALE
        return ("optimal", "time_limit", "infeasible")[result.status], binding, self.ideal - loss


def _scale(measure: Measure) -> float:
    return _RANGE / (measure.span or 1.0)


def _matrix(terms: list[Sum], n_atoms: int) -> sparse.csr_array:
    atoms = [atom for term in terms for atom, _ in term]
    weights = [weight for term in terms for _, weight in term]
    return sparse.csr_array((weights, atoms, np.cumsum([0, *map(len, terms)])), shape=(len(terms), n_atoms))
