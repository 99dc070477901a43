import itertools

import numpy as np
import pytest

from wsc_envs import Catalog
from wsc_envs.network import NetworkProblem


def _small_problem(seed, n_tasks=5, density=0.5):
    """Uneven numbers of candidates, edges in either direction, and a delay within each site."""
    rng = np.random.default_rng(seed)
    counts, n_sites = rng.integers(1, 5, n_tasks), rng.integers(2, 6)
    edges = [
        rng.permutation(pair) for pair in itertools.combinations(range(n_tasks), 2) if rng.random() < density
    ]
    delays = rng.random((n_sites, n_sites)) * (1 - 0.9 * np.eye(n_sites))
    return NetworkProblem(
        [f"t{task}" for task in range(n_tasks)],
        edges,
        rng.exponential(size=len(edges)) * (rng.random(len(edges)) < 0.9),
        Catalog({"cost": rng.random(counts.sum()), "throughput": rng.random(counts.sum())}),
        [rng.integers(n_sites, size=count) for count in counts],
        delays + delays.T,
        weights={"cost": -0.7, "throughput": 0.3},
    )


def _by_hand(problem, binding):
    """The value, and each agent's own, from the catalog's raw numbers."""
    rows = [sum(problem.counts[:task]) + choice for task, choice in enumerate(binding)]
    own = np.zeros(len(rows))
    for name, weight in problem.weights.items():
        column = problem.services[name]
        own += weight * (column[rows] - column.min()) / np.ptp(column)
    value = own.sum()
    for (a, b), data in zip(problem.edges, problem.data, strict=True):
        delay = problem.delays.table[problem.sites[a, binding[a]], problem.sites[b, binding[b]]]
        value -= problem.transfer_weight * data * delay
        own[[a, b]] -= problem.transfer_weight * data * delay
    return value, own


@pytest.fixture
def small_problem():
    return _small_problem


@pytest.fixture
def by_hand():
    return _by_hand
