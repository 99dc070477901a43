"""The Box views and the global state, each made for a whole batch in one compiled call."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import fits_memory
from servicezoo_core.jit import compiled, kernel, record
from wsc_envs.workflows.aggregation.chance import Chance
from wsc_envs.workflows.aggregation.formula import Formula
from wsc_envs.workflows.blocks.tree import distinct
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.rules import UNBOUND, Model, State, bind, chance
from wsc_envs.workflows.sla import NEGLIGIBLE, Constraint

CAP = 4.0  # of the features that have no natural top
_CHUNK = 2**22  # numbers at a time, in the tables that are square in the tasks
# `weight` is how often the task counts on a path through it, or 0 if that depends on the other tasks.
SHARE = record(column="u8", weight="f8", fair="f8")


class Candidates(NamedTuple):
    """What the candidates view adds to the `Model`."""

    fixed: np.ndarray  # [service * feature] float32, with gaps for the features of the budgets
    width: int  # the features of one candidate
    shares: np.ndarray  # [round, agent, bound] SHARE
    probes: np.ndarray  # [problem, attribute] a burden so large that the worst path runs through its task
    tasks_left: np.ndarray  # [round] as a share


def feature_ranges(problem: WorkflowProblem) -> tuple[dict[str, tuple[float, float]], ...]:
    """The lowest and highest value of each feature of a candidate, and of the agent, by name."""
    bounds = distinct(f"{'expected_' * one.expected}{one.attribute.name}" for one in problem.sla)
    left, unit = {f"{name}_left": (-1.0, 1.0) for name in bounds}, (0.0, 1.0)
    names = distinct(
        [
            *left,
            *(f"{name}_use" for name in bounds),
            "utility_loss",
            *(one.name for one in problem.attributes),
        ]
    )
    ranges = [*left.values(), *[(0.0, CAP)] * (len(bounds) + 1), *[unit] * len(problem.attributes)]
    own = [*(f"{name}_fair_share" for name in bounds), "tasks_left", "utility_lost"]
    return dict(zip(names, ranges, strict=True)), left | dict.fromkeys(own, unit)


def build_candidates(problems: Sequence[WorkflowProblem], model: Model) -> Candidates:
    n_bounds, n_attributes = len(problems[0].sla), len(problems[0].attributes)
    shape = len(model.services), 2 * n_bounds + 1 + n_attributes
    fits_memory("the candidates view", 4 * math.prod(shape), "Use fewer candidates, or a smaller pool.")
    fixed, shares = np.zeros(shape, np.float32), np.zeros((*model.turns.shape, n_bounds), SHARE)
    probes, tasks_left, start = np.zeros((len(problems), n_attributes)), np.zeros(len(model.turns)), 0
    for problem, entry, probe in zip(problems, model.problems, probes, strict=True):
        services = slice(start, start := start + len(problem.services))
        ranges = (problem.highest - problem.lowest).repeat(problem.counts, axis=0)
        fixed[services, 2 * n_bounds] = (len(problem.tasks) * model.losses[services]).clip(0, CAP)
        fixed[services, 2 * n_bounds + 1 :] = 1 - model.services[services] / np.where(
            ranges > NEGLIGIBLE, ranges, 1
        )

        rows = slice(entry["first_turn"], entry["last_turn"])
        busy = model.turns["count"][rows] > 0
        tasks = model.turns["position"][rows][busy]
        rounds = busy.nonzero()[0][tasks.argsort()]
        tasks_left[rows] = busy.sum(axis=1)[::-1].cumsum()[::-1] / len(tasks)
        for measure in (one.measure for one in problem.constraints):
            probe[measure.column] = max(probe[measure.column], 2 * measure.worst)
        for bound, constraint in enumerate(problem.constraints):
            shares[rows, :, bound][busy] = _shares(problem, constraint, rounds)[tasks]
    return Candidates(fixed.ravel(), shape[1], shares, probes, tasks_left)


def _shares(problem: WorkflowProblem, constraint: Constraint, rounds: np.ndarray) -> np.ndarray:
    """Each task's SHARE of one budget.

    Its fair share is its part of what the tasks not yet bound would spend on the worst path through it, if
    each took its median candidate. So parallel branches do not share a time, and nobody shares a bottleneck.
    """
    measure, tasks = constraint.measure, np.arange(len(problem.tasks))
    is_chance = isinstance(measure.formula, Chance)
    formula: Any = problem.measures[measure.column].formula if is_chance else measure.formula
    lowest = problem.lowest[:, measure.column]
    excesses = np.split(problem.burdens[:, measure.column] - lowest.repeat(problem.counts), problem.first[1:])
    typical = np.array([max(np.sort(one)[len(one) // 2], 0.1 * one.mean()) for one in excesses])
    shares = np.zeros(len(tasks), SHARE)
    for chunk in np.array_split(tasks, 1 + len(tasks) ** 2 // _CHUNK):
        alone = (tasks[:, None] == chunk).astype(float)  # [task, the task in question]
        through = lowest[:, None] + 1e3 * measure.worst * alone
        unbound = typical[:, None] * (rounds[:, None] >= rounds[chunk])
        weight, base = formula(alone), formula(through)
        own, spent = formula(through + unbound * alone) - base, formula(through + unbound) - base
        shares["weight"][chunk] = weight
        shares["fair"][chunk] = np.divide(own, spent, out=np.ones(len(chunk)), where=own > 0)
    shares["column"], shares["fair"] = measure.column, shares["fair"].clip(1e-9, 1)
    weight = shares["weight"]
    one_slope = np.isclose(weight, _least_weights(formula), 1e-12, 0) & ((weight >= 1) | (not formula.peaks))
    weight[is_chance | ~one_slope] = 0
    return shares


def _least_weights(formula: Formula) -> list[float]:
    """The least that each task counts on any path that it is on."""
    least = [np.inf] * (formula.n_tasks + len(formula.peaks)) + [1.0]
    for atom, members in reversed([*enumerate([*formula.peaks, (formula.root,)], formula.n_tasks)]):
        for inner, weight in itertools.chain(*members):
            least[inner] = min(least[inner], weight * least[atom])
    return least[: formula.n_tasks]


@kernel
def _share(left: float, per_room: float, per_excess: float) -> float:
    return min(max(left * (per_room if left > 0 else per_excess), -1.0), 1.0)


@kernel
def _left(budget: Any, burden: float) -> float:
    """The share of a budget that is left, or minus the violation that is now certain."""
    return _share(budget.ceiling - burden, budget.per_room, budget.per_excess)


@compiled
def flat_view(
    observation: np.ndarray,
    problems: np.ndarray,
    registers: np.ndarray,
    budgets: np.ndarray,
    n_positions: int,
) -> np.ndarray:
    """[env, agent, feature]: the position one-hot, then the budgets left."""
    n_envs, n_agents, _ = observation.shape
    features = np.zeros((n_envs, n_agents, n_positions + budgets.shape[1]), np.float32)
    for env in range(n_envs):
        for agent in range(n_agents):
            features[env, agent, observation[env, agent, 0]] = 1.0
            for bound in range(budgets.shape[1]):
                budget = budgets[problems[env], bound]
                features[env, agent, n_positions + bound] = _left(budget, registers[env, budget.root])
    return features


@compiled
def global_states(
    chosen: np.ndarray, problems: np.ndarray, registers: np.ndarray, budgets: np.ndarray
) -> np.ndarray:
    """[env, feature]: each task's candidate, the budgets left, and in a pool the problem's number."""
    (n_envs, n_tasks), (n_problems, n_bounds) = chosen.shape, budgets.shape
    states = np.empty((n_envs, n_tasks + n_bounds + (n_problems > 1)), np.float32)
    for env in range(n_envs):
        for task in range(n_tasks):
            states[env, task] = chosen[env, task]
        for bound in range(n_bounds):
            budget = budgets[problems[env], bound]
            states[env, n_tasks + bound] = _left(budget, registers[env, budget.root])
        if n_problems > 1:
            states[env, -1] = problems[env]
    return states


@kernel
def _try(
    model: Model, state: State, env: int, turn: Any, trial: np.ndarray, burdens: np.ndarray, service: Any
) -> None:
    """Bind a service in `trial`, a copy of just the registers that the task can change."""
    for place in range(np.uint64(turn.first_add), np.uint64(turn.end_add)):
        target = model.adds[place].target
        trial[0, target] = state.registers[env, target]
    for place in range(np.uint64(turn.first_raise), np.uint64(turn.end_raise)):
        update = model.raises[place]
        for register in (update.source, update.other, update.peak, update.target):
            trial[0, register] = state.registers[env, register]
    bind(model, trial, 0, turn, burdens, service)


@kernel
def _burden_after(
    model: Model, state: State, env: int, turn: Any, trial: np.ndarray, budget: Any, action: Any
) -> float:
    """A budget's burden if the task got this candidate."""
    if budget.end_factor:
        state.chosen[env, turn.position] = action
        burden = -math.log(chance(model, state, env, budget))
        state.chosen[env, turn.position] = UNBOUND
        return burden
    trial[0, budget.root] = state.registers[env, budget.root]
    _try(model, state, env, turn, trial, model.services, turn.first + action)
    return trial[0, budget.root]


@kernel
def _show_task(
    model: Model, state: State, view: Candidates, env: int, agent: int, trial: np.ndarray, out: np.ndarray
) -> None:
    problem, now, n_bounds = state.problem[env], state.turn[env], np.uint64(model.budgets.shape[1])
    turn, width = model.turns[now, agent], np.uint64(view.width)
    first, count = np.uint64(turn.first), np.uint64(turn.count)
    for place in range(count * width):
        out[place] = view.fixed[first * width + place]
    # On every path, a burden is flat until the worst path runs through this task, and then rises by
    # `weight`. So one trial with a huge burden answers for all candidates.
    _try(model, state, env, turn, trial, view.probes, problem)
    for bound in range(n_bounds):
        budget, share = model.budgets[problem, bound], view.shares[now, agent, bound]
        if share.weight:
            # In locals, since each store to `out` would have the records read again.
            column, weight, per_room, per_excess = (
                share.column,
                share.weight,
                budget.per_room,
                budget.per_excess,
            )
            left = budget.ceiling - state.registers[env, budget.root]
            room = budget.ceiling - (trial[0, budget.root] - weight * view.probes[problem, column])
            per_fair = 1 / (share.fair * max(room, NEGLIGIBLE))
            for action in range(count):
                rise = weight * model.services[first + action, column]
                out[action * width + bound] = _share(min(left, room - rise), per_room, per_excess)
                out[action * width + n_bounds + bound] = min(rise * per_fair, CAP)
    for bound in range(n_bounds):
        budget, share = model.budgets[problem, bound], view.shares[now, agent, bound]
        if not share.weight:
            before = state.registers[env, budget.root]
            per_fair = 1 / (share.fair * max(budget.ceiling - before, NEGLIGIBLE))
            for action in range(count):
                after = _burden_after(model, state, env, turn, trial, budget, action)
                out[action * width + bound] = _left(budget, after)
                out[action * width + n_bounds + bound] = min(max(after - before, 0.0) * per_fair, CAP)


@compiled
def candidates_view(model: Model, state: State, view: Candidates, n_actions: int) -> np.ndarray:
    """[env, agent, feature], in the order of `feature_ranges`. Actions that bind nothing show zeros."""
    n_envs, n_agents, n_bounds = len(state.turn), model.turns.shape[1], model.budgets.shape[1]
    own = n_actions * view.width
    features = np.empty((n_envs, n_agents, own + 2 * n_bounds + 2), np.float32)
    _fill(model, state, view, np.empty((1, state.registers.shape[1])), features, own)
    return features


@kernel
def _fill(
    model: Model, state: State, view: Candidates, trial: np.ndarray, features: np.ndarray, own: int
) -> None:
    n_bounds = model.budgets.shape[1]
    for env in range(len(features)):
        for agent in range(features.shape[1]):
            out, now = features[env, agent], state.turn[env]
            for place in range(np.uint64(model.turns[now, agent].count * view.width), np.uint64(own)):
                out[place] = 0.0
            if model.turns[now, agent].count:
                _show_task(model, state, view, env, agent, trial, out)
            for bound in range(n_bounds):
                budget = model.budgets[state.problem[env], bound]
                out[own + bound] = _left(budget, state.registers[env, budget.root])
                out[own + n_bounds + bound] = view.shares[now, agent, bound].fair
            out[own + 2 * n_bounds] = view.tasks_left[now]
            out[own + 2 * n_bounds + 1] = min(state.lost[env], 1.0)
