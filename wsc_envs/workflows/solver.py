"""The best binding that keeps the SLA, proven by a MILP."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from servicezoo_core.checks import number
from servicezoo_core.io.display import html_table
from wsc_envs.workflows.composition import BindingPolicy, WorkflowComposition
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.sla import Bound, Constraint
from wsc_envs.workflows.solvers.heuristics import greedy
from wsc_envs.workflows.solvers.pruning import useful_rows

DEFAULT_TIME_LIMIT = 60.0


@dataclasses.dataclass(frozen=True, repr=False)
class WorkflowSolution:
    """What `solve` found.

    Attributes:
        status: "optimal", "infeasible" or "time_limit".
        composition: the best one found, which keeps the SLA; None if there is none.
        upper_bound: no binding that keeps the SLA has a higher quality. None if infeasible.
        exact: False if the search stopped early, or the problem's own aggregates are bounds.
        unmet: if infeasible, the bounds that cannot be met even alone, or else some that conflict.
        n_candidates: how many were left after pruning.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> print(solve(random_workflow_problem(3, sla="response_time <= 1 ms")).status)
        infeasible
    """

    status: str
    composition: WorkflowComposition | None
    upper_bound: float | None
    exact: bool
    n_candidates: int
    unmet: tuple[Bound, ...] = ()
    reason: str = ""

    def _found(self) -> WorkflowComposition:
        if self.composition is None:
            raise ValueError(f"there is no composition: {self}")
        return self.composition

    @property
    def quality(self) -> float | None:
        return None if self.composition is None else self.composition.quality

    @property
    def gap(self) -> float | None:
        """(upper_bound - quality) / upper_bound."""
        if self.quality is None or self.upper_bound is None:
            return None
        return (self.upper_bound - self.quality) / (self.upper_bound or 1.0)

    @property
    def binding(self) -> tuple[int, ...]:
        return self._found().binding

    @property
    def services(self) -> dict[str, str]:
        return self._found().services

    @property
    def qos(self) -> dict[str, float]:
        return self._found().qos

    @property
    def policy(self) -> BindingPolicy:
        return self._found().policy

    def __str__(self) -> str:
        if self.status == "infeasible":
            return f"infeasible: {self.reason}"
        if self.status == "optimal":
            bound = "an upper bound" if self._found().problem.workflow.exact else "not exact"
            label = "optimal" if self.exact else f"{bound}, as {self.reason}"
            return f"{label}: quality {self.quality:.4f}"
        found = "none found" if self.gap is None else f"quality {self.quality:.4f}, gap {self.gap:.2%}"
        return f"stopped at the time limit: {found}, upper bound {self.upper_bound:.4f}"

    def __repr__(self) -> str:
        return f"WorkflowSolution({self})"

    def _repr_html_(self) -> str:
        return html_table(str(self), [], []) + (self.composition._repr_html_() if self.composition else "")


_SOLVED: dict[str, tuple[WorkflowSolution, tuple[int, ...] | None]] = {}


def solve(
    problem: WorkflowProblem, *, prune: bool = True, time_limit: float = DEFAULT_TIME_LIMIT
) -> WorkflowSolution:
    """Maximise utility under the SLA.

    Args:
        problem: what to solve.
        prune: first drop each task's dominated candidates, which never changes the optimum.
        time_limit: in seconds. Past it, the result is the best binding found and an upper bound.

    Returns:
        The solution, whose `status` says whether there is one.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> best = solve(random_workflow_problem(5, 4))
        >>> best.status, best.composition.sla_met
        ('optimal', True)
    """
    from wsc_envs.workflows.solvers.milp import search  # SciPy is slow to import

    deadline = time.monotonic() + number("time_limit", time_limit, 0)
    rows = useful_rows(problem) if prune else np.arange(len(problem.services))
    hopeless = [one for one in problem.constraints if one.measure.best > one.ceiling]
    if hopeless:
        reason = "; ".join(
            f"{bound} cannot be met: "
            f"the best is {bound.attribute.show(bound.attribute.precise_value(measure.best))}"
            for bound, measure, _ in hopeless
        )
        return _infeasible(problem, hopeless, reason, rows)
    costs = [(one, slope) for one, slope in zip(problem.measures, problem.slopes, strict=True) if slope]
    status, binding, upper_bound = search(
        problem, rows, costs, [one[1:] for one in problem.constraints], deadline
    )
    if status == "infeasible":
        conflict = _conflict(problem, rows, deadline)
        return _infeasible(
            problem,
            conflict,
            " and ".join(str(one.bound) for one in conflict) + " cannot be met together",
            rows,
        )
    best = None if binding is None else problem.assess(binding)
    if best is None and (fallback := greedy(problem)).sla_met:
        best = fallback
    if best is not None:
        upper_bound = best.quality if status == "optimal" else max(upper_bound, best.quality)
    return WorkflowSolution(
        status, best, float(upper_bound), status == "optimal" and problem.exact, len(rows), (), problem.caveat
    )


def solved_once(problem: WorkflowProblem) -> WorkflowSolution:
    """`solve`, remembered for equal problems: each env that is made with a pool builds its own copy."""
    if problem.digest not in _SOLVED:
        found = solve(problem)
        binding = found.binding if found.composition else None
        _SOLVED[problem.digest] = dataclasses.replace(found, composition=None), binding
    solution, binding = _SOLVED[problem.digest]
    return dataclasses.replace(solution, composition=problem.assess(binding)) if binding else solution


def _infeasible(
    problem: WorkflowProblem, constraints: Sequence[Constraint], reason: str, rows: np.ndarray
) -> WorkflowSolution:
    unmet, certain = tuple(one.bound for one in constraints), problem.workflow.exact
    reason += "" if certain else f", though {problem.caveat}"
    return WorkflowSolution("infeasible", None, None, certain, len(rows), unmet, reason)


def _conflict(problem: WorkflowProblem, rows: np.ndarray, deadline: float) -> list[Constraint]:
    """Bounds that cannot hold together, none of which can be left out (time allowing)."""
    from wsc_envs.workflows.solvers.milp import search

    conflict = list(problem.constraints)
    for constraint in problem.constraints:
        rest = [one for one in conflict if one is not constraint]
        if (
            len(rest) > 1
            and search(problem, rows, [], [one[1:] for one in rest], deadline)[0] == "infeasible"
        ):
            conflict = rest
    return conflict
