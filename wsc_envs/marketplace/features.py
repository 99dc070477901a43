"""The candidates view and the global state, compiled for a whole batch."""

import numpy as np

from servicezoo_core.jit import compiled, kernel
from wsc_envs.marketplace.rules import NONE, Model, State, advertised_value

# A candidate's features: these, and then its advertised QoS.
CANDIDATE_FEATURES = ("value", "price", "capacity", "load", "share", "abstain")
VALUE, PRICE, CAPACITY, LOAD, SHARE, ABSTAIN = range(len(CANDIDATE_FEATURES))
QOS = len(CANDIDATE_FEATURES)
# The client's features: these, and then its own weights.
AGENT_FEATURES = ("progress", "task", "last_shortfall")
PROGRESS, TASK, SHORTFALL = range(len(AGENT_FEATURES))
WEIGHTS = len(AGENT_FEATURES)


@kernel
def _write_public(model: Model, state: State, env: int, public: np.ndarray) -> None:
    """Fill `public` [task, action, feature] with what all the clients at a task see alike."""
    problem, n_candidates = state.problem[env], public.shape[1] - 1
    price, load, capacity, qos = (
        state.price[env],
        state.load[env],
        model.capacity[problem],
        model.qos[problem],
    )
    for task in range(len(public)):
        for candidate in range(n_candidates):
            row, service = public[task, candidate], np.uint64(task * n_candidates + candidate)
            row[PRICE], row[CAPACITY], row[LOAD] = price[service], capacity[service], load[service]
            for attribute in range(qos.shape[1]):
                row[QOS + attribute] = qos[service, attribute]


@kernel
def _write_clients(
    model: Model, state: State, env: int, played: int, n_attributes: int, public: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` [client, feature], from `public` [task, feature]."""
    problem, n_tasks, width = state.problem[env], len(public), QOS + n_attributes
    task, n_candidates = played % n_tasks, public.shape[1] // width - 1
    before = task - 1 if task else n_tasks - 1
    for client in range(len(out)):
        seen, shared, weights = out[client], public[task], model.weights[problem, client]
        own, qos = seen[len(shared) :], model.qos[problem, task * n_candidates :]
        for feature in range(len(shared)):
            seen[feature] = shared[feature]
        for candidate in range(n_candidates):
            value = advertised_value(weights, qos[candidate], n_attributes)
            seen[np.uint64(candidate * width + VALUE)] = value
        here, last = state.called[env, task, client], state.called[env, before, client]
        if here != NONE:
            seen[here * width + SHARE] = state.share[env, task, client]
        own[PROGRESS], own[TASK] = played / model.rounds, task / max(n_tasks - 1, 1)
        own[SHORTFALL] = 0.0 if last == NONE else 1 - model.delivery[problem, before * n_candidates + last]
        for attribute in range(n_attributes):
            own[WEIGHTS + attribute] = weights[attribute]
        before, task = task, task + 1 if task + 1 < n_tasks else 0


@compiled
def write_candidates(
    model: Model, state: State, cycles: np.ndarray, attributes: tuple[int, ...], out: np.ndarray
) -> None:
    """Fill `out` [env, client, feature]. `attributes` is a tuple, so that the compiler knows how many."""
    n_tasks = len(model.counts)
    public = np.zeros((n_tasks, state.price.shape[1] // n_tasks + 1, QOS + len(attributes)), np.float32)
    public[:, -1, ABSTAIN] = 1.0
    flat = public.reshape(n_tasks, -1)
    for env in range(len(out)):
        _write_public(model, state, env, public)
        _write_clients(model, state, env, cycles[env], len(attributes), flat, out[env])


@compiled
def write_states(model: Model, state: State, cycles: np.ndarray, fixed: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` [env, feature]. `fixed` [problem, feature] is its last part, which no round changes."""
    n_envs, n_tasks = len(out), len(model.counts)
    called, share = state.called.reshape(n_envs, -1), state.share.reshape(n_envs, -1)
    n_services, n_visits = state.price.shape[1], called.shape[1]
    n_candidates = np.float32(n_services // n_tasks)
    for env in range(n_envs):
        row, problem = out[env], fixed[state.problem[env]]
        row[0], row[1] = cycles[env] / model.rounds, cycles[env] % n_tasks / max(n_tasks - 1, 1)
        prices, loads, calls = row[2:], row[2 + n_services :], row[2 + 2 * n_services :]
        shares, rest = calls[n_visits:], calls[2 * n_visits :]
        for service in range(n_services):
            prices[service], loads[service] = state.price[env, service], state.load[env, service]
        for visit in range(n_visits):
            calls[visit], shares[visit] = np.float32(called[env, visit] + 1) / n_candidates, share[env, visit]
        for feature in range(len(problem)):
            rest[feature] = problem[feature]
