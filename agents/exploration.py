"""Choosing an action from a row of values: at random, epsilon-greedy, or Boltzmann."""

import math
from typing import Any

import numpy as np

from agents.values import Values, best_value
from servicezoo_core.jit import kernel
from servicezoo_core.streams import below, uniform

_TREE_SLACK = 1.25  # how much hotter than the draw its tree may be
_PATIENCE = 32  # rejections before the tree is built again
_SMALLEST_TOTAL = 1e-200


@kernel
def any_legal(values: Values, row: int, streams: np.ndarray) -> int:
    """A uniform draw among the row's legal actions."""
    while True:
        action = below(streams, 0, values.legal.shape[1])
        if values.legal[row, action]:
            return action


@kernel
def greedy(values: Values, row: int, streams: np.ndarray) -> int:
    """A legal action of the highest value, with ties broken at random."""
    best, summary = best_value(values, row), values.rows[row]
    if summary.ties == 1 and summary.leader >= 0:
        return summary.leader
    skip = below(streams, 0, summary.ties) if summary.ties > 1 else 0
    for action in range(values.q.shape[1]):
        if values.q[row, action] == best and values.legal[row, action]:
            summary.leader = action
            if not skip:
                break
            skip -= 1
    return summary.leader


@kernel
def _build_tree(values: Values, row: int, temperature: float) -> None:
    n_actions, tree, summary = values.q.shape[1], values.tree, values.rows[row]
    best = best_value(values, row)
    summary.tree_temperature, summary.reference, summary.bound = temperature, best, best
    for action in range(n_actions):
        legal = values.legal[row, action]
        tree[row, n_actions + action] = math.exp((values.q[row, action] - best) / temperature) if legal else 0
    for node in range(n_actions - 1, 0, -1):
        tree[row, node] = tree[row, 2 * node] + tree[row, 2 * node + 1]


@kernel
def boltzmann(values: Values, row: int, temperature: float, streams: np.ndarray) -> int:
    """An exact draw from Eq. 11 that costs log(actions), not an exponential for each.

    The tree proposes from a slightly hotter distribution, and rejection cools it to `temperature`.
    """
    n_actions, tree, summary = values.q.shape[1], values.tree, values.rows[row]
    rejections = 0
    while True:
        usable = temperature <= summary.tree_temperature <= _TREE_SLACK * temperature
        if not usable or rejections == _PATIENCE or tree[row, 1] < _SMALLEST_TOTAL:
            _build_tree(values, row, temperature)
            rejections = 0
            if math.isnan(tree[row, 1]):  # The values have overflowed, and no draw would be accepted.
                return any_legal(values, row, streams)
        node, point = 1, uniform(streams, 0) * tree[row, 1]
        while node < n_actions:
            left = tree[row, 2 * node]
            right = point >= left
            node, point = 2 * node + right, point - left * right
        action = node - n_actions
        cooling = 1 / temperature - 1 / summary.tree_temperature
        chance = math.exp((values.q[row, action] - summary.bound) * cooling)
        if values.legal[row, action] and tree[row, node] > 0 and uniform(streams, 0) < chance:
            return action
        rejections += 1


@kernel
def _temperature(plan: Any, visits: int) -> float:
    return max(plan.temperature * plan.cooling ** float(visits), plan.min_temperature)


@kernel
def _epsilon(plan: Any, visits: int, epsilon: float) -> float:
    return (visits + 1.0) ** -epsilon if plan.epsilon_by_visits else epsilon


@kernel
def explore(values: Values, row: int, visits: int, plan: Any, epsilon: float, streams: np.ndarray) -> int:
    """The learner's exploration rule, in a state that it has visited `visits` times."""
    if plan.boltzmann:
        return boltzmann(values, row, _temperature(plan, visits), streams)
    if uniform(streams, 0) < _epsilon(plan, visits, epsilon):
        return any_legal(values, row, streams)
    return greedy(values, row, streams)


@kernel
def expected_value(values: Values, row: int, visits: int, plan: Any, epsilon: float) -> float:
    """The mean value of the action that `explore` draws: Expected Sarsa's target."""
    best, total, weights = best_value(values, row), 0.0, 0.0
    temperature = _temperature(plan, visits) if plan.boltzmann else 0.0
    for action in range(values.q.shape[1]):
        if values.legal[row, action]:
            weight = math.exp((values.q[row, action] - best) / temperature) if plan.boltzmann else 1.0
            total, weights = total + weight * values.q[row, action], weights + weight
    share = 1.0 if plan.boltzmann else _epsilon(plan, visits, epsilon)
    return share * total / weights + (1 - share) * best
