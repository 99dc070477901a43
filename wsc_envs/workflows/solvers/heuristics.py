"""The field's usual heuristics. Unlike learners, they read the problem's tables."""

import numpy as np

from servicezoo_core.checks import fits_memory, whole
from servicezoo_core.streams import checked_seed
from wsc_envs.workflows.composition import WorkflowComposition
from wsc_envs.workflows.problem import WorkflowProblem, quality
from wsc_envs.workflows.sla import NEGLIGIBLE
from wsc_envs.workflows.solvers.pruning import useful_rows

POPULATION, GENERATIONS = 100, 200
PENALTIES = 0.1, 30.0  # for a violation, in the first generation and the last
REPAIRS = 4  # genes that may be repaired in each child


def greedy(problem: WorkflowProblem) -> WorkflowComposition:
    """Local selection: each task takes its best weighted sum, scaled over its own candidates.

    Args:
        problem: what to compose. Its SLA is ignored.

    Returns:
        The binding and its scores.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> greedy(random_workflow_problem(tightness="tight")).sla_met
        False
    """
    ranges = problem.highest - problem.lowest
    slopes = problem.weights / np.where(ranges > NEGLIGIBLE, ranges, np.inf)
    return problem.assess(
        [(problem.burdens[problem.rows(t)] @ slope).argmin() for t, slope in enumerate(slopes)]
    )


class Breeder:
    """The genetic operators, on bindings [n, task]. Genes are drawn from each task's skyline."""

    def __init__(self, problem: WorkflowProblem, seed: int | None, objectives: list[int]) -> None:
        self.problem, self.objectives = problem, np.array(objectives or [0])
        self.rng = np.random.default_rng(checked_seed(seed))
        self.rows = useful_rows(problem, objectives)
        self.first = self.rows.searchsorted(problem.first)
        self.counts = np.diff(self.first, append=len(self.rows))
        self.bounded = np.array([one.measure.column for one in problem.constraints], int)
        ranges = (problem.highest - problem.lowest).mean(axis=0)
        used = np.isin(np.arange(len(ranges)), [*objectives, *self.bounded])
        self.scales = used / np.where(ranges > NEGLIGIBLE, ranges, np.inf)
        # A bottleneck is the fault of the worst task, and a sum of the task that adds most to it.
        bottleneck = np.array([one.kind == "min" for one in problem.attributes])
        self.floors = np.where(bottleneck, 0, problem.lowest)
        self.runs = np.where(bottleneck, 1, np.array(problem.workflow.runs)[:, None].clip(1))

    def _draw(self, tasks: np.ndarray) -> np.ndarray:
        return (
            self.rows[self.first[tasks] + self.rng.integers(self.counts[tasks])] - self.problem.first[tasks]
        )

    def sample(self, n: int) -> np.ndarray:
        n = whole("population", n, 2, 10_000)
        fits_memory("the population", 48 * n * self.problem.lowest.size, "Use a smaller one.")
        return self._draw(np.tile(np.arange(len(self.counts)), (n, 1)))

    def mutated(self, genes: np.ndarray) -> np.ndarray:
        """Half have a gene drawn afresh, and half have one improved for a random objective."""
        genes, redrawn = genes.copy(), self.rng.random(len(genes)) < 0.5
        tasks = self.rng.integers(genes.shape[1], size=redrawn.sum())
        genes[redrawn, tasks] = self._draw(tasks)
        genes[~redrawn] = self._improved(genes[~redrawn], self.rng.choice(self.objectives, (~redrawn).sum()))
        return genes

    def repaired(self, genes: np.ndarray) -> np.ndarray:
        """While a binding breaks a bound, improve a gene for its attribute, up to `REPAIRS` times."""
        genes, broken = genes.copy(), np.arange(len(genes))
        for _ in range(REPAIRS):
            violated = self.problem.violations(genes[broken]) > 0
            broken, violated = broken[violated.any(axis=1)], violated[violated.any(axis=1)]
            if not len(broken):
                break
            bounds = (violated * self.rng.random(violated.shape)).argmax(axis=1)
            genes[broken] = self._improved(genes[broken], self.bounded[bounds])
        return genes

    def _improved(self, genes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """In each, a task that weighs on the attribute gets a candidate that is better in it."""
        problem, each = self.problem, np.arange(len(genes))
        burdens = problem.burdens[problem.first + genes, columns[:, None]]
        blame = (burdens - self.floors.T[columns]) * self.runs.T[columns]
        noise = self.rng.random(genes.shape) ** self.rng.choice([0.01, 1, 4], (len(genes), 1))
        tasks = (blame * (burdens > problem.lowest.T[columns]) * noise).argmax(axis=1)
        options = self._draw(tasks[:, None].repeat(min(2 * self.counts.max(), 32), axis=1))
        offered = problem.burdens[problem.first[tasks, None] + options]  # [n, option, attribute]
        weights = self.scales * self.rng.exponential(size=(len(genes), 1, len(self.scales)))
        better = offered[each, :, columns] < burdens[each, tasks, None]
        chosen = options[each, np.where(better, (offered * weights).sum(axis=2), np.inf).argmin(axis=1)]
        genes[each, tasks] = np.where(better.any(axis=1), chosen, genes[each, tasks])
        return genes


def genetic(
    problem: WorkflowProblem,
    *,
    seed: int | None = 0,
    population: int = POPULATION,
    generations: int = GENERATIONS,
) -> WorkflowComposition:
    """A genetic algorithm with one gene for each task, which maximises quality.

    Parents win tournaments of two. Their children get uniform crossover, a mutation and a repair of any
    broken bound. The best distinct bindings among parents and children survive, by utility less a penalty
    for violations that grows with the generations, so the early search can cross bindings that break the SLA.

    Args:
        problem: what to compose.
        seed: decides the search.
        population: the number of bindings kept, and of children in each generation.
        generations: the budget. The search scores `population * generations` bindings, after repair.

    Returns:
        The best binding found, and its scores.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> genetic(random_workflow_problem(tightness="tight"), generations=20).sla_met
        True
    """
    breeder = Breeder(problem, seed, np.flatnonzero(problem.slopes).tolist())
    children, rng = breeder.sample(population), breeder.rng
    genes, utility, violation = children[:0], np.zeros(0), np.zeros(0)
    best, record = children[0], -np.inf
    for penalty in np.geomspace(*PENALTIES, whole("generations", generations, 1)):
        children = breeder.repaired(children)
        scores = problem.scores(children)
        if (earned := quality(*scores)).max() > record:
            best, record = children[earned.argmax()], earned.max()
        genes, utility = np.vstack([genes, children]), np.append(utility, scores[0])
        violation = np.append(violation, scores[1].clip(0).sum(axis=1))
        survivors = np.unique(penalty * violation - utility, return_index=True)[1][:population]  # best first
        genes, utility, violation = genes[survivors], utility[survivors], violation[survivors]
        mothers, fathers = genes[rng.integers(len(genes), size=(2, 2, population)).min(axis=0)]
        children = breeder.mutated(np.where(rng.random(mothers.shape) < 0.5, mothers, fathers))
    return problem.assess(best)
