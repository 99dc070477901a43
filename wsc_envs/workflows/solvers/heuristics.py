"""The field's usual heuristics. Unlike learners, they read the problem's tables."""

from typing import Any

import numpy as np

from servicezoo_core.checks import fits_memory, whole
from servicezoo_core.streams import checked_seed
from wsc_envs.workflows.composition import WorkflowComposition
from wsc_envs.workflows.problem import WorkflowProblem, quality


def greedy(problem: WorkflowProblem) -> WorkflowComposition:
    """Local selection: each task takes its best weighted sum, scaled over its own candidates. No SLA."""
    ranges = problem.highest - problem.lowest
    slopes = problem.weights / np.where(ranges > 0, ranges, np.inf)
    return problem.assess(
        [(problem.burdens[problem.rows(t)] @ slope).argmin() for t, slope in enumerate(slopes)]
    )


def genetic(
    problem: WorkflowProblem, *, seed: int | None = 0, population: int = 50, generations: int = 100
) -> WorkflowComposition:
    """pymoo's genetic algorithm, with one gene for each task, which maximises quality.

    Candidate numbers have no order, so it uses uniform crossover, and mutates by drawing a gene afresh.
    """
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.mutation import Mutation
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.ux import UniformCrossover
    from pymoo.optimize import minimize

    shape = whole("population", population, 2, 10_000), len(problem.tasks)
    fits_memory("the population", 16 * shape[0] * shape[1] * len(problem.attributes), "Use a smaller one.")
    seed = checked_seed(seed)
    rng = np.random.default_rng([seed, 1])  # apart from pymoo's own stream

    class Bindings(Problem):
        def _evaluate(self, genes: np.ndarray, out: dict[str, Any], *_: Any, **__: Any) -> None:
            out["F"] = -quality(*problem.scores(genes.astype(np.int64)))

    class Redraw(Mutation):
        def _do(self, _: Problem, genes: np.ndarray, *__: Any, **___: Any) -> np.ndarray:
            mutated = rng.random(genes.shape) < 1 / len(problem.tasks)
            return np.where(mutated, rng.integers(problem.counts, size=genes.shape), genes)

    first = rng.integers(problem.counts, size=shape)
    algorithm = GA(shape[0], sampling=first, crossover=UniformCrossover(), mutation=Redraw())
    stop = "n_gen", whole("generations", generations, 1)
    result = minimize(
        Bindings(n_var=len(problem.tasks)), algorithm, stop, seed=seed % 2**32, copy_algorithm=False
    )
    return problem.assess(result.opt[0].X.astype(np.int64))
