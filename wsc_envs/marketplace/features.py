"""The candidates view and the global state, compiled for a whole batch."""

import numpy as np

from servicezoo_core.jit import compiled
from wsc_envs.marketplace.rules import NONE, Model, State, advertised_value

# A candidate's features: these, and then its advertised QoS.
CANDIDATE_FEATURES = ("value", "price", "capacity", "load", "share", "abstain")
VALUE, PRICE, CAPACITY, LOAD, SHARE, ABSTAIN = range(len(CANDIDATE_FEATURES))
QOS = len(CANDIDATE_FEATURES)
# The client's features: these, and then its own weights.
AGENT_FEATURES = ("progress", "task", "last_shortfall")
PROGRESS, TASK, SHORTFALL = range(len(AGENT_FEATURES))
WEIGHTS = len(AGENT_FEATURES)


@compiled
def write_candidates(model: Model, state: State, cycles: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` [env, client, feature]."""
    _, n_tasks, n_candidates, n_attributes = model.qos.shape
    width, n_clients = QOS + n_attributes, out.shape[1]
    own = (n_candidates + 1) * width
    public = np.zeros(own, np.float32)  # what all the clients at one task see alike
    public[n_candidates * width + ABSTAIN] = 1.0
    for env in range(len(out)):
        problem = state.problem[env]
        for group in range(min(n_tasks, n_clients)):
            task = (group + cycles[env]) % n_tasks
            before = task - 1 if task else n_tasks - 1
            for candidate in range(n_candidates):
                row = public[candidate * width :]
                row[PRICE] = state.price[env, task, candidate]
                row[CAPACITY] = model.capacity[problem, task, candidate]
                row[LOAD] = state.load[env, task, candidate]
                for attribute in range(n_attributes):
                    row[QOS + attribute] = model.qos[problem, task, candidate, attribute]
            for client in range(group, n_clients, n_tasks):
                seen = out[env, client]
                for feature in range(own):
                    seen[feature] = public[feature]
                values = seen[VALUE::width]
                for candidate in range(n_candidates):
                    values[candidate] = advertised_value(model, problem, client, task, candidate)
                if state.called[env, client, task] != NONE:
                    seen[state.called[env, client, task] * width + SHARE] = state.share[env, client, task]
                last, about_client = state.called[env, client, before], seen[own:]
                about_client[PROGRESS] = cycles[env] / model.rounds
                about_client[TASK] = task / max(n_tasks - 1, 1)
                about_client[SHORTFALL] = 0.0 if last == NONE else 1 - model.delivery[problem, before, last]
                for attribute in range(n_attributes):
                    about_client[WEIGHTS + attribute] = model.weights[problem, client, attribute]


@compiled
def write_states(model: Model, state: State, cycles: np.ndarray, fixed: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` [env, feature]. `fixed` [problem, feature] is its last part, which no round changes."""
    n_envs, n_tasks = len(out), len(model.counts)
    price, load = state.price.reshape(n_envs, -1), state.load.reshape(n_envs, -1)
    called, share = state.called.reshape(n_envs, -1), state.share.reshape(n_envs, -1)
    n_services, n_visits, scale = price.shape[1], called.shape[1], np.float32(model.capacity.shape[2])
    for env in range(n_envs):
        row, problem = out[env], fixed[state.problem[env]]
        row[0], row[1] = cycles[env] / model.rounds, cycles[env] % n_tasks / max(n_tasks - 1, 1)
        prices, loads, calls = row[2:], row[2 + n_services :], row[2 + 2 * n_services :]
        shares, rest = calls[n_visits:], calls[2 * n_visits :]
        for service in range(n_services):
            prices[service], loads[service] = price[env, service], load[env, service]
        for visit in range(n_visits):
            calls[visit], shares[visit] = np.float32(called[env, visit] + 1) / scale, share[env, visit]
        for feature in range(len(problem)):
            rest[feature] = problem[feature]
