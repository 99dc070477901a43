"""The whole trade-off between two attributes under an SLA, exactly and by NSGA-II."""

import dataclasses
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from servicezoo_core.checks import choice, number, whole
from servicezoo_core.io.display import html_table, new_figure, plot_text
from wsc_envs.catalogs import attribute_name
from wsc_envs.workflows.aggregation.chance import Chance
from wsc_envs.workflows.composition import WorkflowComposition
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.sla import Measure
from wsc_envs.workflows.solvers.heuristics import GENERATIONS, POPULATION, Breeder
from wsc_envs.workflows.solvers.pruning import skyline, useful_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESOLUTION = 1e-6  # of an attribute's range: closer values count as one, as HiGHS cannot tell them apart
REFERENCE = 1.1  # the hypervolume's corner, where the front's best values are 0 and its worst 1


@dataclasses.dataclass(frozen=True, repr=False)
class ParetoFront:
    """The bindings that keep the SLA and that no other such binding beats in both attributes.

    Attributes:
        attributes: the two names.
        compositions: one for each point, from the best in the first attribute to the best in the second.
        exact: False if the problem's expectations of these attributes are only bounds.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> front = pareto_front(random_workflow_problem(3, 4, sla=[]), "response_time", "throughput")
        >>> front.hypervolume(front.compositions)
        1.0
    """

    problem: WorkflowProblem
    attributes: tuple[str, str]
    compositions: tuple[WorkflowComposition, ...]
    exact: bool

    def __len__(self) -> int:
        return len(self.compositions)

    @property
    def points(self) -> np.ndarray:
        """[point, 2]: the expected end-to-end values, in the attributes' units."""
        return self._values(self.compositions)

    def _values(self, bindings: Iterable[Any]) -> np.ndarray:
        found = (
            self.problem.assess(one.binding if isinstance(one, WorkflowComposition) else one)
            for one in bindings
        )
        return np.array(
            [[one.qos[name] for name in self.attributes] for one in found if one.sla_met]
        ).reshape(-1, 2)

    def hypervolume(self, bindings: Iterable[Any]) -> float:
        """The area that some bindings dominate, as a share of the front's own.

        Each attribute is scaled from the front's best value (0) to its worst (1), and areas are measured
        from (1.1, 1.1). A front of one point is scaled by the attributes' whole ranges instead.

        Args:
            bindings: compositions, or whatever `assess` takes. Those that break the SLA add nothing.

        Returns:
            From 0 to 1.
        """
        own = self.points
        best, worst = np.array([own[0, 0], own[-1, 1]]), np.array([own[-1, 0], own[0, 1]])
        if len(own) == 1:
            measures = _measures(self.problem, *self.attributes)
            attributes = [self.problem.attributes[one.column] for one in measures]
            ends = np.array(
                [[one.value(m.best), one.value(m.worst)] for one, m in zip(attributes, measures, strict=True)]
            )
            worst = best + ends[:, 1] - ends[:, 0]
        elif (best == worst).any():
            raise ValueError("the front's chances are too small for floats, so it has no hypervolume")

        def area(values: np.ndarray) -> float:
            scaled = ((values - best) / np.where(worst == best, np.inf, worst - best)).clip(0, REFERENCE)
            x, y = scaled[scaled[:, 0].argsort()].T
            return float(np.diff(x, append=REFERENCE) @ (REFERENCE - np.minimum.accumulate(y)))

        return min(area(self._values(bindings)) / area(own), 1.0)

    def plot(self, others: Mapping[str, Iterable[Any]] | None = None) -> "Figure":
        """Draw the front.

        Args:
            others: sets of bindings by label, each shown with its share of the hypervolume.

        Returns:
            A Matplotlib figure.
        """
        figure = new_figure()
        axes = figure.add_subplot()
        label = f"{'exact front' if self.exact else 'front of bounds'} ({len(self):,} points)"
        axes.plot(*self.points.T, "o-", drawstyle="steps-post", color="#44505c", ms=3, lw=1, label=label)
        for name, given in (others or {}).items():
            bindings = list(given)
            label = plot_text(f"{name}: {self.hypervolume(bindings):.1%} of the hypervolume")
            axes.plot(*self._values(bindings).T, "x", label=label)
        axes.set(**dict(zip(("xlabel", "ylabel"), map(plot_text, self._headings()), strict=True)))
        axes.legend()
        return figure

    def _headings(self) -> list[str]:
        units = self.problem.services.units
        return [f"expected {name}" + (f" ({units[name]})" if units[name] else "") for name in self.attributes]

    def __repr__(self) -> str:
        return f"ParetoFront({len(self):,} points, {' against '.join(self.attributes)})"

    def _repr_html_(self) -> str:
        return html_table(repr(self), self._headings(), self.points.tolist())


def _measures(problem: WorkflowProblem, first: str, second: str) -> list[Measure]:
    names = [one.name for one in problem.attributes]
    try:
        columns = [names.index(choice("attribute", attribute_name(name), names)) for name in (first, second)]
    except ValueError as error:
        raise ValueError(f"{error}. To add one to the problem, give it a weight, even of 0") from None
    if columns[0] == columns[1]:
        raise ValueError("a front needs two different attributes")
    return [problem.reported[column] for column in columns]


def pareto_front(
    problem: WorkflowProblem, first: str, second: str, *, time_limit: float = 600.0
) -> ParetoFront:
    """Find every point of the front between two attributes, by the epsilon-constraint method.

    Args:
        problem: its SLA holds at every point, and its weights play no part.
        first: the attribute of the x axis.
        second: that of the y axis.
        time_limit: in seconds. Past it, this raises `TimeoutError`: part of a front would flatter its rivals.

    Returns:
        The front.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> problem = random_workflow_problem(3, 4, sla="throughput >= 1")
        >>> pareto_front(problem, "response_time", "availability").points.shape[1]
        2
    """
    from wsc_envs.workflows.solvers.milp import search  # SciPy is slow to import

    deadline = time.monotonic() + number("time_limit", time_limit, 0)
    measures = _measures(problem, first, second)
    # A true chance is quicker to bound than to optimise.
    x, y = sorted(measures, key=lambda measure: isinstance(measure.formula, Chance))
    rows, sla = useful_rows(problem, [x.column, y.column]), [one[1:] for one in problem.constraints]
    tie_breaker = problem.measures[y.column]  # it only spares steps: ties that it misses are dropped below
    costs = [(x, 1 / (x.span or 1)), (tie_breaker, RESOLUTION / (tie_breaker.span or 1))]
    bindings: list[np.ndarray] = []
    ceiling = y.worst
    while all(top >= measure.best for measure, top in [*sla, (y, ceiling)]):
        status, binding, _ = search(problem, rows, costs, [*sla, (y, ceiling)], deadline, bindings[-1:])
        if status == "time_limit":
            raise TimeoutError(f"the front is unfinished after {len(bindings):,} points; raise time_limit")
        if binding is None:
            break
        bindings.append(binding)
        ceiling = _burdens(problem, [y], binding[None]).item() - RESOLUTION * (y.span or 1 + y.worst)
    if not bindings:
        raise ValueError("no binding keeps the SLA, so there is no front; solve(problem) names the bounds")
    names = problem.attributes[measures[0].column].name, problem.attributes[measures[1].column].name
    return ParetoFront(
        problem,
        names,
        tuple(_undominated(problem, measures, np.array(bindings))),
        x.exact and y.exact and problem.workflow.exact,
    )


def _burdens(problem: WorkflowProblem, measures: list[Measure], bindings: np.ndarray) -> np.ndarray:
    """[binding, measure]."""
    burdens = problem.burdens_of(bindings)
    return np.column_stack([one.formula(burdens[one.column]) for one in measures])


def _undominated(
    problem: WorkflowProblem, measures: list[Measure], bindings: np.ndarray
) -> list[WorkflowComposition]:
    """From the best in the first measure. Values that differ only by rounding are ties."""
    burdens = (_burdens(problem, measures, bindings) / [one.worst or 1 for one in measures]).round(12)
    kept = skyline(burdens)
    return [problem.assess(bindings[row]) for row in kept[burdens[kept, 0].argsort()]]


def nsga2(
    problem: WorkflowProblem,
    first: str,
    second: str,
    *,
    seed: int | None = 0,
    population: int = POPULATION,
    generations: int = GENERATIONS,
) -> list[WorkflowComposition]:
    """Approximate the front with pymoo's NSGA-II, and the crossover, mutation and repair of `genetic`.

    Args:
        problem: its SLA's bounds are the constraints.
        first: one attribute.
        second: the other.
        seed: decides the search.
        population: the number of bindings kept, and of children in each generation.
        generations: the budget.

    Returns:
        The last population's undominated bindings that keep the SLA, for `ParetoFront.hypervolume`.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> found = nsga2(random_workflow_problem(), "response_time", "availability", generations=3)
        >>> all(one.sla_met for one in found)
        True
    """
    try:
        from pymoo.algorithms.moo.nsga2 import NSGA2
        from pymoo.core.mutation import Mutation
        from pymoo.core.problem import Problem
        from pymoo.operators.crossover.ux import UniformCrossover
        from pymoo.optimize import minimize
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            'nsga2 needs pymoo: pip install "servicezoo[pymoo]"', name=error.name
        ) from None

    measures = _measures(problem, first, second)
    breeder = Breeder(problem, seed, [one.column for one in measures])

    class Bindings(Problem):
        def _evaluate(self, genes: np.ndarray, out: dict[str, Any], *_: Any, **__: Any) -> None:
            out["F"] = _burdens(problem, measures, genes.astype(np.int64))
            out["G"] = problem.violations(genes.astype(np.int64)).clip(0).sum(axis=1)

    class MutateAndRepair(Mutation):
        def _do(self, _: Problem, genes: np.ndarray, *__: Any, **___: Any) -> np.ndarray:
            return breeder.repaired(breeder.mutated(genes.astype(np.int64)))

    parents = breeder.repaired(breeder.sample(population))
    result = minimize(
        Bindings(n_var=len(problem.tasks), n_obj=2, n_ieq_constr=1),
        NSGA2(population, sampling=parents, crossover=UniformCrossover(), mutation=MutateAndRepair()),
        ("n_gen", whole("generations", generations, 1)),
        seed=int(breeder.rng.integers(2**32)),
        copy_algorithm=False,
    )
    genes = result.pop.get("X").astype(np.int64)
    genes = genes[(problem.violations(genes) <= 0).all(axis=1)]
    return _undominated(problem, measures, genes) if len(genes) else []
