"""The exact optimum, and the exact welfare of random play.

Clients whose numbers are equal modulo the number of tasks move together, as a group. A round's welfare
depends on that round's calls alone, so each meeting of a group and a task is solved apart.
"""

import dataclasses

import numpy as np

from servicezoo_core.checks import whole
from servicezoo_core.policies import BatchPolicy, Observed
from wsc_envs.marketplace.problem import MarketplaceProblem

ROUNDS = 48
MAX_ROUNDS = 10**6


class _Assigned(BatchPolicy):
    def __init__(self, actions: np.ndarray) -> None:
        self._actions = actions

    def act(self, observed: Observed) -> np.ndarray:
        return self._actions[np.arange(len(self._actions)), observed.info["task"]]


@dataclasses.dataclass(frozen=True, eq=False)
class MarketplaceSolution:
    """The plan of one who knows every client's weights, and what every service really delivers.

    Attributes:
        actions: [client, task]: the candidate that the client calls, or the action that abstains.
        values: [client, task]: what that call is worth to it.
        rounds: The length of the episode.
        exact: Always True.

    Examples:
        >>> from wsc_envs.marketplace import random_marketplace_problem
        >>> solve(random_marketplace_problem()).actions.shape
        (24, 3)
    """

    actions: np.ndarray = dataclasses.field(repr=False)
    values: np.ndarray = dataclasses.field(repr=False)
    rounds: int
    exact: bool = True

    @property
    def welfare(self) -> np.ndarray:
        """The highest welfare of each round."""
        return _by_round(self.values, self.rounds)

    @property
    def quality(self) -> float:
        """The highest welfare of an episode."""
        return float(self.welfare.sum())

    @property
    def policy(self) -> BatchPolicy:
        """A policy that reaches `quality`, in any view."""
        return _Assigned(self.actions)

    def __repr__(self) -> str:
        return f"MarketplaceSolution(quality={self.quality:.6g}, rounds={self.rounds})"


def _by_round(values: np.ndarray, rounds: int) -> np.ndarray:
    """Each round's total, from what each client gets at each task."""
    clients, n_tasks = np.arange(len(values)), values.shape[1]
    return np.resize(values[clients, (clients + np.arange(n_tasks)[:, None]) % n_tasks].sum(axis=1), rounds)


def solve(problem: MarketplaceProblem, rounds: int = ROUNDS) -> MarketplaceSolution:
    """Find the highest welfare: at each task, a maximum-weight assignment of its clients to places.

    A service has as many places as its capacity. Rationing is a fractional assignment, so it is no better.

    Args:
        problem: The problem.
        rounds: The length of the episode.

    Returns:
        The optimum, and a policy that reaches it.

    Examples:
        >>> from wsc_envs import Catalog
        >>> from wsc_envs.marketplace import MarketplaceProblem, solve
        >>> services = Catalog({"latency": [20, 60, 100]}, tasks=["pay"] * 3)
        >>> solve(MarketplaceProblem(services, {"latency": [-1.0, -0.5]}, capacity=1), rounds=4)
        MarketplaceSolution(quality=5, rounds=4)
    """
    from scipy.optimize import linear_sum_assignment

    rounds, n_tasks = whole("rounds", rounds, 1, MAX_ROUNDS), len(problem.tasks)
    actions = np.full((problem.n_clients, n_tasks), problem.counts.max())
    earned = np.zeros(actions.shape)
    for task in range(n_tasks):
        values, capacity = problem.values(task), problem.capacity[problem.candidates(task)]
        places = np.arange(len(capacity)).repeat(np.minimum(capacity, problem.largest_group))
        for group in range(min(n_tasks, problem.n_clients)):
            rows, columns = linear_sum_assignment(values[group::n_tasks, places], maximize=True)
            clients, candidates = group + n_tasks * rows, places[columns]
            actions[clients, task], earned[clients, task] = candidates, values[clients, candidates]
    return MarketplaceSolution(actions, earned, rounds)


def random_welfare(problem: MarketplaceProblem, rounds: int) -> float:
    """The expected welfare of an episode in which every client takes each legal action with equal chance."""
    from scipy.special import bdtr

    n_tasks = len(problem.tasks)
    group = np.arange(problem.n_clients) % n_tasks
    sizes, earned = np.bincount(group)[group], np.zeros((problem.n_clients, n_tasks))
    for task in range(n_tasks):
        values, capacity = problem.values(task), problem.capacity[problem.candidates(task)]
        chance = 1 / (len(capacity) + 1)
        for size in np.unique(sizes):
            rivals = np.arange(size)  # the others who call the same service are binomial
            odds = np.diff(bdtr(rivals, size - 1, chance), prepend=0)
            shares = np.minimum(capacity[:, None] / (rivals + 1), 1) @ odds
            earned[sizes == size, task] = chance * values[sizes == size] @ shares
    return float(_by_round(earned, rounds).sum())
