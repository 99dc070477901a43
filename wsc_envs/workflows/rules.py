"""The rules of the workflow game, as kernels. `registers.py` explains how aggregates are kept."""

import math
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.game import Rules, World, draw_problem, random_legal
from servicezoo_core.jit import kernel, record

SHAPED, COMPOSITION, UTILITY = range(3)
ILLEGAL_PENALTY = 1.0
UNBOUND = -1

# Indices are unsigned, which spares compiled code the test for negative ones.
TURN = record(
    **dict.fromkeys(["position", "mask_row", "first", "count"], "u4"),  # count is 0 while waiting
    **dict.fromkeys(["first_add", "end_add", "first_raise", "end_raise"], "u4"),
)
# Its rows of `turns`, and the raises that are left to the end.
PROBLEM = record(first_turn="u8", last_turn="u8", first_final="u8", end_final="u8")
# A true chance is no sum or peak: this range of factors works it out. For other aggregates it is empty.
_FACTORS = {"first_factor": "u4", "end_factor": "u4"}
BUDGET = record(root="u8", **_FACTORS, ceiling="f8", per_room="f8", per_excess="f8")
AGGREGATE = record(root="u4", is_log="u4", **_FACTORS, worst="f8", slope="f8", top="f8", sign="f8")
# Multiply by a task's chance or a mixture's; end a member that leaves or repeats; end a mixture.
TASK, MIXTURE, LEAVE, REPEAT, CLOSE = range(5)
FACTOR = record(kind="u4", index="u4", first="i8", weight="f8")


class Model(NamedTuple):
    """The problems of a pool lie end to end in each table that has no problem axis."""

    problems: np.ndarray  # [problem] PROBLEM
    turns: np.ndarray  # [round, agent] TURN
    services: np.ndarray  # [service, attribute] burden less the task's lowest
    losses: np.ndarray  # [service] an estimate of the utility that it forgoes, for SHAPED
    initial: np.ndarray  # [problem, register]
    adds: np.ndarray  # [update] ADD
    raises: np.ndarray  # [update] RAISE
    budgets: np.ndarray  # [problem, bound] BUDGET
    aggregates: np.ndarray  # [problem, attribute] AGGREGATE
    factors: np.ndarray  # [factor] FACTOR
    chances: np.ndarray  # of each TASK factor: the best candidate's, at `first + UNBOUND`, then each one's
    bounds_chance: bool  # whether any budget has factors
    n_bins: int
    signal: int  # SHAPED, COMPOSITION or UTILITY


class State(NamedTuple):
    problem: np.ndarray  # [env] uint64
    turn: np.ndarray  # [env] uint64, the row of `turns` to play
    registers: np.ndarray  # [env, register]
    chosen: np.ndarray  # [env, task] the candidate bound, or UNBOUND
    mixtures: np.ndarray  # [env, mixture] scratch for `chance`
    lost: np.ndarray  # [env] the sum of `losses` so far
    paid: np.ndarray  # [env] the SHAPED rewards so far


class Info(NamedTuple):
    qos: np.ndarray  # [env, agent, attribute] expected end-to-end QoS on the last step; 0 before
    cost: np.ndarray  # [env, agent, bound] each violation, in [0, 1], on the last step; 0 before
    illegal: np.ndarray  # [env, agent] its action was masked
    waiting: np.ndarray  # [env, agent] it has no task, so its next action invokes nothing
    task: np.ndarray  # [env, agent] the task that its next action binds, or -1


@kernel
def raise_peaks(model: Model, registers: np.ndarray, row: Any, first: int, end: int) -> None:
    for place in range(np.uint64(first), np.uint64(end)):
        update = model.raises[place]
        before = registers[row, update.peak]
        after = max(before, max(registers[row, update.source], registers[row, update.other]))
        registers[row, update.peak] = after
        registers[row, update.target] += update.weight * (after - before)


@kernel
def bind(model: Model, registers: np.ndarray, row: Any, turn: Any, burdens: np.ndarray, service: Any) -> None:
    """Move one row of registers from the task's lowest burdens to those of a service."""
    for place in range(np.uint64(turn.first_add), np.uint64(turn.end_add)):
        add = model.adds[place]
        registers[row, add.target] += add.weight * burdens[service, add.column]
    raise_peaks(model, registers, row, turn.first_raise, turn.end_raise)


@kernel
def chance(model: Model, state: State, env: Any, aggregate: Any) -> float:
    """The chance that a whole run succeeds, with each unbound task at its best candidate."""
    product, leaving, again = 1.0, 0.0, 0.0
    for place in range(np.uint64(aggregate.first_factor), np.uint64(aggregate.end_factor)):
        factor = model.factors[place]
        if factor.kind == TASK:
            product *= model.chances[np.uint64(factor.first + state.chosen[env, factor.index])]
        elif factor.kind == MIXTURE:
            value = state.mixtures[env, factor.index]
            product *= value if factor.weight == 1 else value**factor.weight
        elif factor.kind == LEAVE:
            leaving, product = leaving + factor.weight * product, 1.0
        elif factor.kind == REPEAT:
            again, product = factor.weight * product, 1.0
        else:
            state.mixtures[env, factor.index], leaving, again = leaving / (1 - again), 0.0, 0.0
    return product


@kernel
def _observe(world: World, env: np.uint64, n_agents: int) -> bool:
    """Show each agent its position and the binned budgets, and tell whether any is overspent."""
    model, state, frame, broken = world.model, world.state, world.frame, False
    problem, now = state.problem[env], state.turn[env]
    for agent in range(n_agents):
        turn = model.turns[now, agent]
        frame.observation[env, agent, 0] = turn.position
        frame.mask_row[env, agent] = turn.mask_row
        world.info.waiting[env, agent] = turn.count == 0
        world.info.task[env, agent] = np.int64(turn.position) if turn.count else -1
    for bound in range(model.budgets.shape[1]):
        budget = model.budgets[problem, bound]
        left = budget.ceiling - state.registers[env, budget.root]
        level = min(int(max(left, 0.0) * budget.per_room * model.n_bins) + 1, model.n_bins) * (left >= 0)
        broken |= left < 0
        for agent in range(n_agents):
            frame.observation[env, agent, 1 + bound] = level
    return broken


@kernel
def reset(world: World, index: int) -> None:
    model, state, info, env = world.model, world.state, world.info, np.uint64(index)
    problem = np.uint64(draw_problem(world.frame, index, len(model.problems)))
    state.problem[env], state.turn[env] = problem, model.problems[problem].first_turn
    for register in range(model.initial.shape[1]):
        state.registers[env, register] = model.initial[problem, register]
    for task in range(state.chosen.shape[1]):
        state.chosen[env, task] = UNBOUND
    state.paid[env], state.lost[env], n_agents = 0.0, 0.0, model.turns.shape[1]
    for agent in range(n_agents):
        info.illegal[env, agent] = False
        for attribute in range(model.aggregates.shape[1]):
            info.qos[env, agent, attribute] = 0.0
        for bound in range(model.budgets.shape[1]):
            info.cost[env, agent, bound] = 0.0
    _observe(world, env, n_agents)


@kernel
def _finish(world: World, env: np.uint64, n_agents: int) -> float:
    """Report the whole composition, and return what it earns."""
    model, info, registers, problem = world.model, world.info, world.state.registers, world.state.problem[env]
    raise_peaks(model, registers, env, model.problems[problem].first_final, model.problems[problem].end_final)
    utility = violation = 0.0
    for attribute in range(model.aggregates.shape[1]):
        aggregate = model.aggregates[problem, attribute]
        burden = registers[env, aggregate.root]
        utility += aggregate.slope * (aggregate.worst - burden)  # Alrifai and Risse (2009)
        if aggregate.end_factor:
            value = aggregate.top * chance(model, world.state, env, aggregate)
        elif aggregate.is_log:
            value = aggregate.top * math.exp(-burden)
        else:
            value = aggregate.top + aggregate.sign * burden
        for agent in range(n_agents):
            info.qos[env, agent, attribute] = value
    for bound in range(model.budgets.shape[1]):
        budget = model.budgets[problem, bound]
        cost = min(max(registers[env, budget.root] - budget.ceiling, 0.0) * budget.per_excess, 1.0)
        violation += cost
        for agent in range(n_agents):
            info.cost[env, agent, bound] = cost
    if violation > 0 and model.signal != UTILITY:
        return -violation / model.budgets.shape[1]
    return min(max(utility, 0.0), 1.0)


@kernel
def _play(world: World, actions: np.ndarray, index: int, n_agents: int) -> None:
    model, state, frame, env = world.model, world.state, world.frame, np.uint64(index)
    problem, now, loss, penalty = state.problem[env], state.turn[env], 0.0, 0.0
    for agent in range(n_agents):
        turn, action = model.turns[now, agent], actions[env, agent]
        illegal = 0 < turn.count <= action
        world.info.illegal[env, agent] = illegal
        if illegal:
            action, penalty = random_legal(frame, index, agent), ILLEGAL_PENALTY
        if turn.count:
            state.chosen[env, turn.position] = action
            service = np.uint64(turn.first + action)
            loss += model.losses[service]
            bind(model, state.registers, env, turn, model.services, service)
    for bound in range(model.budgets.shape[1] if model.bounds_chance else 0):
        budget = model.budgets[problem, bound]
        if budget.end_factor:
            state.registers[env, budget.root] = -math.log(chance(model, state, env, budget))

    state.turn[env] = now + np.uint64(1)
    state.lost[env] += loss
    broken, paid = _observe(world, env, n_agents), state.paid[env]
    if state.turn[env] == model.problems[problem].last_turn:
        frame.terminated[env] = True
        due = _finish(world, env, n_agents)
    elif frame.cycles[env] + 1 >= frame.max_cycles[0]:
        due = -1.0  # cut short, which must not beat any finished composition
    else:
        due = (-1.0 if broken else paid - loss) if model.signal == SHAPED else 0.0
    state.paid[env] = due
    for agent in range(n_agents):
        frame.reward[env, agent] = due - paid - penalty


@kernel
def step(world: World, actions: np.ndarray, env: int) -> None:
    if actions.shape[1] == 1:  # as a constant, which compiles the loops over agents away
        _play(world, actions, env, 1)
    else:
        _play(world, actions, env, actions.shape[1])


RULES = Rules(reset, step)
