import numpy as np
import pytest

import wsc_envs
from wsc_envs import Problem, Service

WEIGHTS = {"response_time": -0.5, "availability": 0.5}


def _ragged_problem(seed, n_nodes=5, random_transitions=False, most_services=3, **scenario):
    """A small DAG with paths of unequal length and unequal numbers of services."""
    rng = np.random.default_rng(seed)
    services = []
    for node in range(n_nodes - 1):
        for index in range(rng.integers(1, most_services + 1)):
            target = node + 1 if index == 0 else rng.integers(node + 1, n_nodes)
            to = {f"n{target}": 1.0}
            if random_transitions and (other := rng.integers(node + 1, n_nodes)) != target:
                chance = rng.uniform(0.1, 0.9)
                to = {f"n{target}": chance, f"n{other}": 1 - chance}
            qos = {"response_time": rng.uniform(10, 500), "availability": rng.uniform(40, 100)}
            services.append(Service(f"n{node}/{index}", f"n{node}", to, qos))
    return Problem.from_services(
        services, "n0", [f"n{n_nodes - 1}"], weights=WEIGHTS, scenario=wsc_envs.Scenario(**scenario)
    )


@pytest.fixture
def ragged_problem():
    return _ragged_problem


@pytest.fixture
def by_hand():
    """Times span 100 to 300 and availability 80 to 100, so the rewards are easy to work out.

    fast 0.5, slow -0.5, middling 0, sure 0.25
    """
    services = [
        Service("fast", "a", "b", {"response_time": 100, "availability": 100}),
        Service("slow", "a", "b", {"response_time": 300, "availability": 80}),
        Service("middling", "b", "c", {"response_time": 200, "availability": 90}),
        Service("sure", "b", "c", {"response_time": 200, "availability": 100}),
        Service("spare", "b", "c", {"response_time": 300, "availability": 80}),
    ]
    units = {"response_time": "ms", "availability": "%"}
    return Problem.from_services(services, "a", ["c"], weights=WEIGHTS, units=units)


def _simulate(policy, problem, n_agents=1, episodes=2000, episode=0):
    """The mean and standard error of the plain sum of each agent's own rewards."""
    envs = wsc_envs.vector_env(
        problem, episodes, team=True, n_agents=n_agents, reward="individual", identify=False
    )
    nodes, _ = envs.reset(seed=0, options={"episode": episode})
    running, totals = np.ones(episodes, bool), np.zeros(episodes)
    while running.any():
        actions = policy.actions[np.arange(n_agents) % len(policy.actions), nodes]
        nodes, rewards, terminated, truncated, _ = envs.step(actions)
        totals += running * rewards.mean(axis=1)
        running &= ~(terminated | truncated)[:, 0]
    return totals.mean(), totals.std() / np.sqrt(episodes)


@pytest.fixture
def simulate():
    return _simulate
