"""The rules of the team game, as kernels. Equation numbers are those of Wang et al. (2014).

`plain` is a promise that there is one agent, one problem, no scenario and a reward on each step.
It is a constant wherever it is passed, so the compiler drops the branches that it rules out.
"""

from typing import NamedTuple

import numpy as np

from servicezoo_core.game import Rules, World, random_legal
from servicezoo_core.jit import kernel, prefetch
from servicezoo_core.streams import below, uniform
from wsc_envs.graphs.model.conditions import (
    Conditions,
    congested,
    crowded,
    failure_reward,
    mask_period,
    observe_call,
    strays,
    success_chance,
)
from wsc_envs.graphs.model.graph import CYCLES_PER_STEP
from wsc_envs.graphs.model.tables import EDGE, QOS, REWARD, Tables

TEAM, INDIVIDUAL, COMPOSITION = range(3)
NONE = -1
LOOK_AHEAD = 8  # envs


class Model(NamedTuple):
    tables: Tables
    conditions: Conditions
    signal: int  # TEAM, INDIVIDUAL or COMPOSITION


class State(NamedTuple):
    node: np.ndarray  # [env, agent]
    invoked: np.ndarray  # [env, agent] the service just called, or NONE
    problem: np.ndarray  # [env] which problem of a pool
    walked: np.ndarray  # [env, edge] the first service that walked the edge, or NONE
    parent: np.ndarray  # [env, node] the edge that joined the node to the initial one, or NONE
    end: np.ndarray  # [env] the first terminal node joined, or NONE
    earned: np.ndarray  # [env, edge] what walking it earned; kept for the COMPOSITION signal alone
    owed: np.ndarray  # [env, agent] rewards since the agent last moved; likewise
    stack: np.ndarray  # [env, node] scratch for `_join`
    load: np.ndarray  # [env, edge] the callers of the service that walked it; kept under congestion alone


class Info(NamedTuple):
    own_reward: np.ndarray  # [env, agent] this agent's term of Eq. 6
    own_done: np.ndarray  # [env, agent] it stands on a terminal node
    illegal: np.ndarray  # [env, agent] its action was masked
    failed: np.ndarray  # [env, agent] its call failed
    qos: np.ndarray  # [env, agent, attribute] what its call observed; 0 without one


@kernel
def _index(value: int) -> int:
    """Tells the compiler that an index does not count from the end, which spares a test at each use."""
    return max(value, 0)


@kernel
def _problem(world: World, env: int, plain: bool) -> int:
    return 0 if plain else _index(world.state.problem[env])


@kernel
def _clear(info: Info, env: int, agent: int) -> None:
    info.own_reward[env, agent] = 0.0
    info.illegal[env, agent] = False
    info.failed[env, agent] = False
    for attribute in range(info.qos.shape[2]):
        info.qos[env, agent, attribute] = 0.0


@kernel
def _place(world: World, env: int, problem: int, agent: int, node: int, mask_row: int) -> None:
    world.state.node[env, agent] = node
    world.frame.observation[env, agent, 0] = node
    world.frame.mask_row[env, agent] = mask_row
    world.info.own_done[env, agent] = world.model.tables.counts[problem, node] == 0


@kernel
def _show_teammates(world: World, env: int) -> None:
    n_parts = world.frame.observation.shape[2]
    for part in range(1, n_parts):
        for agent in range(n_parts):
            world.frame.observation[env, agent, part] = world.state.node[env, part - (part <= agent)]


@kernel
def reset(world: World, env: int) -> None:
    tables, state, streams = world.model.tables, world.state, world.frame.streams
    problem = world.frame.scored[env]
    if problem == NONE:  # unlike `draw_problem`, this draws even for one problem, as the ids' streams do
        problem = below(streams, env, len(tables.initial))
    state.problem[env] = problem = _index(problem)
    state.end[env] = NONE
    for edge in range(state.walked.shape[1]):
        state.walked[env, edge] = NONE
    for node in range(state.parent.shape[1]):
        state.parent[env, node] = NONE
    conditions = world.model.conditions
    block = problem * conditions.mask_periods + mask_period(conditions, world.frame.episode[env])
    for agent in range(state.node.shape[1]):
        node = tables.initial[problem]
        if agent and not conditions.congestion:  # Def. 4
            node = tables.starts[problem, below(streams, env, tables.n_starts[problem])]
        _place(world, env, problem, agent, node, block * tables.counts.shape[1] + node)
        _clear(world.info, env, agent)
        state.invoked[env, agent] = NONE
        state.owed[env, agent] = 0.0
    _show_teammates(world, env)


@kernel
def _choose(world: World, env: int, problem: int, agent: int, action: int, plain: bool) -> int:
    """The service that the action invokes: a random legal one if it is masked, and NONE at the end."""
    tables, frame, node = world.model.tables, world.frame, _index(world.state.node[env, agent])
    if tables.counts[problem, node] == 0:
        return NONE
    illegal = action >= tables.counts[problem, node]
    if not plain and world.model.conditions.mask_periods > 1:
        illegal = frame.masks[frame.mask_row[env, agent], action] == 0
    world.info.illegal[env, agent] = illegal
    return tables.first[problem, node] + (random_legal(frame, env, agent) if illegal else action)


@kernel
def load_of(state: State, env: int, service: int) -> int:
    """How many agents have just called the service."""
    load = 0
    for agent in range(state.invoked.shape[1]):
        load += state.invoked[env, agent] == service
    return load


@kernel
def _call(world: World, env: int, problem: int, episode: int, agent: int, service: int, plain: bool) -> float:
    """Invoke a service, record what was observed, and return Eq. 3 for it."""
    (tables, conditions, _), info, frame = world.model, world.info, world.frame
    if not plain and conditions.failure_attribute != NONE:
        chance = success_chance(tables, conditions, problem, service, episode)
        if uniform(frame.streams, env) >= chance:
            illegal = info.illegal[env, agent]
            _clear(info, env, agent)
            info.illegal[env, agent], info.failed[env, agent] = illegal, True
            return failure_reward(tables, conditions, problem)
        info.failed[env, agent] = False
    load = load_of(world.state, env, service) if not plain and conditions.congestion else 1
    if not plain and strays(conditions):
        qos = info.qos[env, agent]
        reward = observe_call(tables, conditions, problem, service, episode, load, frame.streams, env, qos)
    else:
        reward = tables.services[problem, service, REWARD]
        for attribute in range(info.qos.shape[2]):
            value = tables.services[problem, service, QOS + attribute]
            if load > 1:
                value = congested(tables, conditions, problem, attribute, value, load)
            info.qos[env, agent, attribute] = value
        if load > 1:
            reward = crowded(reward, tables.lowest[problem], conditions.congestion, load)
    return tables.lowest[problem] if info.illegal[env, agent] else reward


@kernel
def _draw_edge(world: World, env: int, problem: int, service: int) -> int:
    tables = world.model.tables
    edge = int(tables.services[problem, service, EDGE])
    if edge >= 0:
        return edge
    outcome, draw = ~edge, uniform(world.frame.streams, env)
    while draw >= tables.outcome_below[problem, outcome]:
        outcome += 1
    return tables.outcome_edge[problem, outcome]


@kernel
def _join(world: World, env: int, problem: int, edge: int) -> None:
    """Spread from a newly walked edge to all that it joins to the initial node (Defs. 5 and 6).

    Each node keeps the edge that joined it first, so the choice of path never looks at rewards.
    """
    tables, state = world.model.tables, world.state
    source, target = _index(tables.edges[problem, edge, 0]), _index(tables.edges[problem, edge, 1])
    if state.parent[env, target] != NONE:
        return
    if source != tables.initial[problem] and state.parent[env, source] == NONE:
        return
    state.parent[env, target], state.stack[env, 0], height = edge, target, 1
    while height:
        height -= 1
        node = _index(state.stack[env, height])
        if tables.counts[problem, node] == 0 and state.end[env] == NONE:
            state.end[env] = node
        for onward in range(_index(tables.first_edge[problem, node]), tables.first_edge[problem, node + 1]):
            target = _index(tables.edges[problem, onward, 1])
            if state.walked[env, onward] != NONE and state.parent[env, target] == NONE:
                state.parent[env, target], state.stack[env, height] = onward, target
                height += 1


@kernel
def _move(world: World, env: int, problem: int, agent: int, service: int, plain: bool) -> None:
    state = world.state
    edge = _index(_draw_edge(world, env, problem, service))
    target = _index(world.model.tables.edges[problem, edge, 1])
    first_row = 0 if plain else world.frame.mask_row[env, agent] - state.node[env, agent]
    _place(world, env, problem, agent, target, first_row + target)
    if plain or state.node.shape[1] == 1:  # a lone walker joins as it goes, and needs no search
        state.walked[env, edge] = service
        if world.info.own_done[env, 0]:
            state.end[env] = target
    elif state.walked[env, edge] == NONE:
        state.walked[env, edge] = service
        if world.model.conditions.congestion:
            state.load[env, edge] = load_of(state, env, service)
        elif world.model.signal == COMPOSITION:
            state.earned[env, edge], state.owed[env, agent] = state.owed[env, agent], 0.0
        _join(world, env, problem, edge)
    elif not world.model.conditions.congestion:
        state.owed[env, agent] = 0.0


@kernel
def _composition_reward(world: World, env: int) -> float:
    tables, state, frame = world.model.tables, world.state, world.frame
    problem, n_agents, total = state.problem[env], state.node.shape[1], 0.0
    if not frame.terminated[env]:
        last_step = frame.cycles[env] + 1 >= frame.max_cycles[0]
        return (
            worst_quality(tables, world.model.conditions, problem, frame.max_cycles[0]) if last_step else 0.0
        )
    if n_agents == 1 or world.model.conditions.congestion:
        for agent in range(n_agents):
            total += state.owed[env, agent]
        return total / n_agents
    node = state.end[env]
    while node != tables.initial[problem]:
        total += state.earned[env, state.parent[env, node]]
        node = tables.edges[problem, state.parent[env, node], 0]
    return total


@kernel
def worst_quality(tables: Tables, conditions: Conditions, problem: int, max_cycles: int) -> float:
    """A quality that no finished walk falls below."""
    if conditions.failure_attribute != NONE:
        attempts = max(max_cycles, CYCLES_PER_STEP * tables.longest[problem])
        return failure_reward(tables, conditions, problem) * attempts
    return min(tables.lowest[problem], 0.0) * tables.longest[problem]


@kernel
def _fetch_for(world: World, actions: np.ndarray, env: int, n_agents: int, plain: bool) -> None:
    """A large batch spends its time waiting for memory, so ask early for what an env is about to touch."""
    tables, state, problem = world.model.tables, world.state, _problem(world, env, plain)
    _, n_services, width = tables.services.shape
    for agent in range(n_agents):
        node = _index(state.node[env, agent])
        row = (problem * n_services + tables.first[problem, node] + actions[env, agent]) * width
        prefetch(tables.services, row)
        prefetch(tables.services, row + width - 1)
        prefetch(state.walked, env * state.walked.shape[1] + tables.first_edge[problem, node])
        if not plain:
            prefetch(state.parent, env * state.parent.shape[1] + node)


@kernel
def _step(world: World, actions: np.ndarray, env: int, plain: bool) -> None:
    model, state, info, frame = world
    n_agents, signal = (1, TEAM) if plain else (state.node.shape[1], model.signal)
    # Read once and passed on, since after any write the compiler would have to read them again.
    problem, episode = _problem(world, env, plain), _index(frame.episode[env])
    if env + LOOK_AHEAD < len(actions):
        _fetch_for(world, actions, env + LOOK_AHEAD, n_agents, plain)
    for agent in range(n_agents):
        state.invoked[env, agent] = _choose(world, env, problem, agent, actions[env, agent], plain)
    shared, all_done = 0.0, True
    for agent in range(n_agents):
        service = state.invoked[env, agent]
        if service < 0:  # NONE
            _clear(info, env, agent)
            continue
        reward = _call(world, env, problem, episode, agent, service, plain)
        info.own_reward[env, agent] = reward
        shared += reward  # Eq. 6
        if signal == COMPOSITION:
            state.owed[env, agent] += reward
        if plain or not info.failed[env, agent]:
            _move(world, env, problem, agent, service, plain)
        all_done &= info.own_done[env, agent]
    if not plain:
        _show_teammates(world, env)

    if n_agents == 1 or model.conditions.congestion:
        frame.terminated[env] = all_done
    elif frame.scored[env] != NONE:  # a scored walk must be finished
        frame.terminated[env] = info.own_done[env, 0]
    else:
        frame.terminated[env] = state.end[env] != NONE
    if signal == COMPOSITION:
        shared = _composition_reward(world, env)
    for agent in range(n_agents):
        frame.reward[env, agent] = info.own_reward[env, agent] if signal == INDIVIDUAL else shared


@kernel
def step(world: World, actions: np.ndarray, env: int) -> None:
    _step(world, actions, env, False)


@kernel
def plain_step(world: World, actions: np.ndarray, env: int) -> None:
    _step(world, actions, env, True)


RULES = Rules(reset, step)
PLAIN_RULES = Rules(reset, plain_step)
