"""From problems to the `Model` that the rules read."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from wsc_envs.workflows.aggregation.chance import Chance
from wsc_envs.workflows.aggregation.formula import Sum
from wsc_envs.workflows.aggregation.registers import Registers
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.rules import (
    AGGREGATE,
    BUDGET,
    CLOSE,
    FACTOR,
    LEAVE,
    MIXTURE,
    PROBLEM,
    REPEAT,
    TASK,
    TURN,
    Model,
)
from wsc_envs.workflows.schedule import positions
from wsc_envs.workflows.sla import NEGLIGIBLE, Measure

_SMALLEST_CHANCE = 700  # as a burden; the rules multiply plain floats


class _Tables:
    """Collects each table's parts, and knows where the next one starts."""

    def __init__(self) -> None:
        self.parts: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        self.ends: dict[str, int] = collections.Counter()

    def append(self, name: str, rows: Any, dtype: Any = None) -> int:
        """Add rows to a table, and return the place of the first."""
        self.parts[name].append(np.array(rows, dtype))
        self.ends[name] += len(rows)
        return self.ends[name] - len(rows)


def build_model(
    problems: Sequence[WorkflowProblem], n_agents: int, counts: np.ndarray, n_bins: int, signal: int
) -> Model:
    """The tables of a pool. `counts` has the number of legal actions in each row of the masks."""
    tables = _Tables()
    tables.append("factors", [], FACTOR)
    tables.append("chances", [])
    initial = [_add_problem(tables, problem, n_agents, counts) for problem in problems]
    width = max(map(len, initial))
    arrays: dict[str, Any] = {
        name: np.ascontiguousarray(np.concatenate(part), part[0].dtype) for name, part in tables.parts.items()
    }
    return Model(
        **arrays,
        initial=np.array([row + [0.0] * (width - len(row)) for row in initial]),
        bounds_chance=bool(arrays["budgets"]["end_factor"].any()),
        n_bins=n_bins,
        signal=signal,
    )


def _add_problem(tables: _Tables, problem: WorkflowProblem, n_agents: int, counts: np.ndarray) -> list[float]:
    """Append a problem's rows, and return its registers' first values."""
    registers, roots = Registers(len(problem.tasks)), {}
    watched = [constraint.measure for constraint in problem.constraints]
    for measure in dict.fromkeys([*watched, *problem.measures]):
        if isinstance(measure.formula, Chance):
            if measure.worst > _SMALLEST_CHANCE:
                raise ValueError(
                    f"the expected {problem.attributes[measure.column].name} can fall below 1e-300, where "
                    "the env cannot follow it. Drop 'expected', to bound every path"
                )
            roots[measure] = len(registers.initial)
            registers.initial.append(measure.best)
        else:
            lowest = problem.lowest[:, measure.column]
            roots[measure] = registers.include(
                measure.formula, measure.column, lowest, live=measure in watched
            )
    adds, raises, spans = registers.tables()
    first_add, first_raise = tables.append("adds", adds), tables.append("raises", raises)

    services = problem.burdens - problem.lowest.repeat(problem.counts, axis=0)
    # As if every attribute added up over the tasks' runs, so that a binding's losses total at most 1.
    runs = np.array(problem.workflow.runs)
    ranges = runs @ (problem.highest - problem.lowest)
    losses = runs.repeat(problem.counts) * (
        services @ (problem.weights / np.where(ranges > NEGLIGIBLE, ranges, 1))
    )
    first_service = tables.append("services", services)
    tables.append("losses", losses)

    table = positions(problem.workflow, n_agents)
    turns, busy = np.zeros(table.shape, TURN), table < len(problem.tasks)
    by_task = np.column_stack(
        [
            counts.searchsorted(problem.counts),
            first_service + problem.first,
            problem.counts,
            np.array(spans) + np.repeat([first_add, first_raise], 2),
        ]
    )
    turns["position"] = table
    for field, column in zip(TURN.names[1:], by_task.T, strict=True):  # type: ignore[index]
        turns[field][busy] = column[table[busy]]
    first_turn = tables.append("turns", turns)
    ends = first_turn, first_turn + len(turns) - 1, first_raise, first_raise + len(registers.final)
    tables.append("problems", [ends], PROBLEM)

    factors = {measure: _add_factors(tables, problem, measure) for measure in problem.reported}
    budgets = [
        (roots[one.measure], *factors.get(one.measure, (0, 0)), one.ceiling,
         1 / max(one.ceiling - one.measure.best, NEGLIGIBLE), 1 / one.excess)
        for one in problem.constraints
    ]  # fmt: skip
    aggregates = [
        (roots[measure], one.kind == "product", *factors[reported], measure.worst, slope, one.top,
         1 if one.less_is_better else -1)
        for one, measure, reported, slope in zip(
            problem.attributes, problem.measures, problem.reported, problem.slopes, strict=True
        )
    ]  # fmt: skip
    tables.append("budgets", np.array(budgets, BUDGET)[None])
    tables.append("aggregates", np.array(aggregates, AGGREGATE)[None])
    return registers.initial


def _add_factors(tables: _Tables, problem: WorkflowProblem, measure: Measure) -> tuple[int, int]:
    """The range of factors that work out a true chance; empty for any other aggregate."""
    if not isinstance(measure.formula, Chance):
        return 0, 0
    n_tasks, factors = len(problem.tasks), []
    firsts: dict[tuple[int, float], int] = {}

    def multiply(term: Sum) -> None:
        for atom, weight in term:
            if atom >= n_tasks:
                factors.append((MIXTURE, atom - n_tasks, 0, weight))
                continue
            if (atom, weight) not in firsts:
                burdens = problem.burdens[problem.rows(atom), measure.column]
                firsts[atom, weight] = 1 + tables.append(
                    "chances", np.exp(-weight * np.append(burdens.min(), burdens))
                )
            factors.append((TASK, atom, firsts[atom, weight], weight))

    for place, mixture in enumerate(measure.formula.mixtures):
        for probability, term in mixture:
            repeats = (n_tasks + place, 1.0) in term[-1:]
            multiply(term[:-1] if repeats else term)
            factors.append((REPEAT if repeats else LEAVE, 0, 0, probability))
        factors.append((CLOSE, place, 0, 0.0))
    multiply(measure.formula.root)
    return tables.append("factors", factors, FACTOR), tables.ends["factors"]
