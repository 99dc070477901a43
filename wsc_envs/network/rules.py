"""The network game's compiled rules, and its views."""

from typing import NamedTuple

import numpy as np

from servicezoo_core.game import Rules, World, draw_problem, random_legal
from servicezoo_core.jit import compiled, kernel

UNBOUND = -1
NEWEST_SHARE = 0.5  # of the last round in `mean_edge_cost`
CHANGING_FEATURES = ("edge_cost", "mean_edge_cost", "chosen")  # the last of each candidate's features
AGENT_FEATURES = ("elapsed", "own_value", "turn", "load")
_N_CHANGING, _N_AGENT = len(CHANGING_FEATURES), len(AGENT_FEATURES)


class Model(NamedTuple):
    counts: np.ndarray  # [problem, task]
    mask_rows: np.ndarray  # [problem, task]
    values: np.ndarray  # [problem, task, candidate], Eq. 3
    sites: np.ndarray  # [problem, task, candidate], unsigned like `edges`, so that indexing checks no sign
    edges: np.ndarray  # [problem, edge, 2]
    rates: np.ndarray  # [problem, edge]
    n_edges: np.ndarray  # [problem]
    delays: np.ndarray  # [problem, site, site]
    rounds: int
    individual: bool


class State(NamedTuple):
    problem: np.ndarray  # [env]
    value: np.ndarray  # [env], of the last binding; 0 before the first
    choice: np.ndarray  # [env, task], or UNBOUND
    moved: np.ndarray  # [env, task] bool: the last choice differs from the one before
    site: np.ndarray  # [env, task]
    own: np.ndarray  # [env, task], the service's value less the whole cost of the task's edges
    costs: np.ndarray  # [env, task, candidate], at the neighbours' last choices; in the candidates view only
    mean_costs: np.ndarray  # likewise, averaged over the rounds


class Info(NamedTuple):
    problem: np.ndarray  # [env, agent], the place in `game.problems`
    illegal: np.ndarray  # [env, agent] bool


@kernel
def reset(world: World, env: int) -> None:
    model, state, info, frame = world
    problem = draw_problem(frame, env, len(model.counts))
    state.problem[env], state.value[env] = problem, 0.0
    for task in range(model.counts.shape[1]):
        frame.observation[env, task, 0] = task
        frame.mask_row[env, task] = model.mask_rows[problem, task]
        state.choice[env, task], state.moved[env, task], state.own[env, task] = UNBOUND, False, 0.0
        info.problem[env, task], info.illegal[env, task] = problem, False
        for candidate in range(state.costs.shape[2]):
            state.costs[env, task, candidate] = state.mean_costs[env, task, candidate] = 0.0


@kernel
def _price_candidates(model: Model, state: State, env: int, newest_share: float) -> None:
    """What each candidate's edges would cost, were the neighbours to stay where they are."""
    problem, costs, means = state.problem[env], state.costs[env], state.mean_costs[env]
    sites, delays, (n_tasks, n_candidates) = model.sites[problem], model.delays[problem], costs.shape
    for task in range(n_tasks):
        for candidate in range(n_candidates):
            costs[task, candidate] = 0.0
    for edge in range(model.n_edges[problem]):
        a, b, rate = model.edges[problem, edge, 0], model.edges[problem, edge, 1], model.rates[problem, edge]
        from_a, from_b = delays[state.site[env, a]], delays[state.site[env, b]]
        for candidate in range(n_candidates):
            costs[a, candidate] += rate * from_b[sites[a, candidate]]
            costs[b, candidate] += rate * from_a[sites[b, candidate]]
    for task in range(n_tasks):
        for candidate in range(n_candidates):
            means[task, candidate] += newest_share * (costs[task, candidate] - means[task, candidate])


@kernel
def step(world: World, actions: np.ndarray, env: int) -> None:
    model, state, info, frame = world
    problem, value, n_tasks = state.problem[env], 0.0, model.counts.shape[1]
    own, site, reward, delays = state.own[env], state.site[env], frame.reward[env], model.delays[problem]
    for task in range(n_tasks):
        choice = actions[env, task]
        illegal = info.illegal[env, task] = choice >= model.counts[problem, task]
        if illegal:
            choice = random_legal(frame, env, task)
        state.moved[env, task] = choice != state.choice[env, task]
        state.choice[env, task], site[task] = choice, model.sites[problem, task, choice]
        reward[task], own[task] = -own[task], model.values[problem, task, choice]
        value += own[task]
    for edge in range(model.n_edges[problem]):
        a, b = model.edges[problem, edge, 0], model.edges[problem, edge, 1]
        cost = model.rates[problem, edge] * delays[site[a], site[b]]
        own[a] -= cost
        own[b] -= cost
        value -= cost
    # Each reward is a change, so that an episode's add up to what the last binding is worth.
    gain, state.value[env] = value - state.value[env], value
    for task in range(n_tasks):
        reward[task] = reward[task] + own[task] if model.individual else gain
    if state.costs.shape[2]:
        _price_candidates(model, state, env, NEWEST_SHARE if frame.cycles[env] else 1.0)
    frame.terminated[env] = frame.cycles[env] + 1 >= model.rounds


RULES = Rules(reset, step)


@compiled
def write_candidates_view(
    features: np.ndarray, fixed: np.ndarray, counts: np.ndarray, state: State, cycles: np.ndarray, rounds: int
) -> None:
    """`features` [env, task, feature] from `fixed` [problem, task, feature], which lacks what changes."""
    n_envs, n_tasks, width = features.shape
    each = (width - _N_AGENT) // state.costs.shape[2]
    for env in range(n_envs):
        problem = state.problem[env]
        for task in range(n_tasks):
            for place in range(width):
                features[env, task, place] = fixed[problem, task, place]
            for candidate in range(counts[problem, task]):
                place = (candidate + 1) * each - _N_CHANGING
                features[env, task, np.uint64(place)] = state.costs[env, task, candidate]
                features[env, task, np.uint64(place + 1)] = state.mean_costs[env, task, candidate]
            if state.choice[env, task] != UNBOUND:
                features[env, task, (state.choice[env, task] + 1) * each - 1] = 1.0
            features[env, task, width - _N_AGENT] = cycles[env] / rounds
            features[env, task, width - _N_AGENT + 1] = state.own[env, task]
            if cycles[env] % 2:
                features[env, task, width - _N_AGENT + 2] = 1 - fixed[problem, task, width - _N_AGENT + 2]


@compiled
def global_states(state: State, elapsed: np.ndarray) -> np.ndarray:
    """[env, feature]: each task's choice, each one's own value, the team's per task, and the time gone."""
    n_envs, n_tasks = state.choice.shape
    states = np.empty((n_envs, 2 * n_tasks + 2), np.float32)
    for env in range(n_envs):
        choices, own = states[env, :n_tasks], states[env, n_tasks:]
        for task in range(n_tasks):
            choices[task], own[task] = state.choice[env, task], state.own[env, task]
        own[n_tasks], own[n_tasks + 1] = state.value[env] / n_tasks, elapsed[env]
    return states
