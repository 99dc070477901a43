"""Dynamic programming for one agent at one moment: the values behind `solve` and `evaluate`."""

import functools
import weakref
from typing import NamedTuple

import numpy as np

from servicezoo_core.jit import compiled, kernel
from wsc_envs.graphs.conditions import expected_qos, mask_period, reward_of, success_chance
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.tables import EDGE, Conditions, Tables

OPTIMAL, GREEDY, RANDOM = range(3)


@compiled
def _outlook(tables: Tables, conditions: Conditions, episode: int) -> tuple[np.ndarray, np.ndarray]:
    reward, success = np.empty(tables.services.shape[1]), np.empty(tables.services.shape[1])
    qos = np.empty(tables.low.shape[1])
    for service in range(len(reward)):
        expected_qos(tables, conditions, 0, service, episode, qos)
        reward[service] = reward_of(tables, 0, qos)
        success[service] = success_chance(tables, conditions, 0, service, episode)
    return reward, success


@kernel
def value_after(tables: Tables, service: int, values: np.ndarray) -> float:
    """The expected value of the node to which a service leads."""
    edge = int(tables.services[0, service, EDGE])
    if edge >= 0:
        return values[tables.edges[0, edge, 1]]
    outcome, covered, total = ~edge, 0.0, 0.0
    while covered < 1.0:
        target = tables.edges[0, tables.outcome_edge[0, outcome], 1]
        total += (tables.outcome_below[0, outcome] - covered) * values[target]
        outcome, covered = outcome + 1, tables.outcome_below[0, outcome]
    return total


@compiled
def _backward(
    tables: Tables, reward: np.ndarray, success: np.ndarray, failure: float, mask: np.ndarray, rule: int
) -> tuple[np.ndarray, np.ndarray]:
    values, actions = np.zeros(len(mask)), np.zeros(len(mask), np.int64)
    for node in tables.starts[0, ::-1]:
        best, all_gains, all_chances = -np.inf, 0.0, 0.0
        for action in range(tables.counts[0, node]):
            if not mask[node, action]:
                continue
            service = tables.first[0, node] + action
            chance = success[service]
            immediate = chance * reward[service] + (1.0 - chance) * failure
            gain = immediate + chance * value_after(tables, service, values)
            all_gains, all_chances = all_gains + gain, all_chances + chance
            # Retrying until it succeeds takes 1 / chance attempts on average.
            merit = gain / chance if rule == OPTIMAL else immediate
            if merit > best:
                best, values[node], actions[node] = merit, gain / chance, action
        if rule == RANDOM:
            values[node] = all_gains / all_chances
    return values, actions


class Plan(NamedTuple):
    values: np.ndarray  # [node] the expected quality of the rest of the walk
    actions: np.ndarray  # [node]


class Moment:
    """A problem as it stands in one episode, for an agent with no competition."""

    def __init__(self, problem: Problem, episode: int) -> None:
        self.tables, self.failure = problem.tables, problem.conditions.failure_reward
        self.mask = problem.masks[mask_period(problem.conditions, episode)]
        self.reward, self.success = _outlook(problem.tables, problem.conditions, episode)

    def plan(self, rule: int) -> Plan:
        return Plan(*_backward(self.tables, self.reward, self.success, self.failure, self.mask, rule))

    @functools.cached_property
    def best(self) -> Plan:
        return self.plan(OPTIMAL)

    def regret(self, node: int, service: int, reward: float) -> float:
        """How much one attempt loses against optimal play, on average, if success earns `reward`."""
        values, chance = self.best.values, self.success[service]
        succeeding = reward + value_after(self.tables, service, values) - values[node]
        return -float(chance * succeeding + (1.0 - chance) * self.failure)


_STATIONARY: "weakref.WeakKeyDictionary[Problem, Moment]" = weakref.WeakKeyDictionary()


def moment_of(problem: Problem, episode: int) -> Moment:
    if not problem.scenario.is_stationary:
        return Moment(problem, episode)
    if problem not in _STATIONARY:
        _STATIONARY[problem] = Moment(problem, 0)
    return _STATIONARY[problem]
