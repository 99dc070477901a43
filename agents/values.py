"""A table of action values that keeps each row's maximum and Boltzmann weights up to date."""

import math
from typing import NamedTuple

import numpy as np

from agents.primitives.records import Zeros
from servicezoo_core.jit import kernel, record

ROW = record(
    mask_key=np.uint64,  # a hash of the mask that `legal` holds; 0 before the first visit
    visits=np.int64,
    best=float,  # the highest legal value
    rival=float,  # at least every legal value below `best`
    ties=np.int32,  # how many legal actions have `best`; 0 when the row must be scanned again
    leader=np.int32,  # one of them, or -1 if unknown
    tree_temperature=float,  # 0 when the tree must be built again
    reference=float,  # the value whose weight is 1
    bound=float,  # at least every legal value
)
_LARGEST_EXPONENT = 300.0


class Values(NamedTuple):
    """A row for each state, and a column for each action."""

    q: np.ndarray  # [row, action] float64
    legal: np.ndarray  # [row, action] int8, the mask last seen in this state
    tree: np.ndarray  # [row, 2 x action] float64: node n is the sum of 2n and 2n + 1; weights come last
    rows: np.ndarray  # [row] ROW
    updates: np.ndarray  # [row, action] float64, for a step size of 1/visits; otherwise [row, 0]


def new_values(zeros: Zeros, n_rows: int, n_actions: int, boltzmann: bool, counted: bool = False) -> Values:
    """A table of zeros. It has a tree only for `boltzmann`, and counts updates only if `counted`."""
    return Values(
        q=zeros((n_rows, n_actions), float),
        legal=zeros((n_rows, n_actions), np.int8),
        tree=zeros((n_rows, 2 * n_actions * boltzmann), float),
        rows=zeros(n_rows, ROW),
        updates=zeros((n_rows, n_actions * counted), float),
    )


@kernel
def invalidate(values: Values, row: int) -> None:
    """Call after writing to a row of `q` or `legal` directly."""
    values.rows[row].ties = 0
    values.rows[row].tree_temperature = 0.0


@kernel
def _scan(values: Values, row: int) -> None:
    best, rival, ties, leader = -math.inf, -math.inf, 0, 0
    for action in range(values.q.shape[1]):
        value = values.q[row, action]
        if value > rival and values.legal[row, action]:
            if value > best:
                best, rival, ties, leader = value, best, 1, action
            elif value == best:
                ties += 1
            else:
                rival = value
    summary = values.rows[row]
    summary.best, summary.rival, summary.ties, summary.leader = best, rival, ties, leader


@kernel
def best_value(values: Values, row: int) -> float:
    """The highest value among the legal actions."""
    if not values.rows[row].ties:
        _scan(values, row)
    return values.rows[row].best


@kernel
def _track_maximum(values: Values, row: int, action: int, old: float, new: float) -> None:
    summary = values.rows[row]
    if old == summary.best and summary.ties == 1:
        summary.best, summary.leader = new, action
        if new <= summary.rival:
            summary.ties = 0
    elif new > summary.best:
        summary.best, summary.rival, summary.ties, summary.leader = new, summary.best, 1, action
    elif new == summary.best:
        summary.ties += 1
    else:
        summary.rival = max(summary.rival, new)
        if old == summary.best:
            summary.ties, summary.leader = summary.ties - 1, -1


@kernel
def _track_weight(values: Values, row: int, action: int, new: float) -> None:
    summary, tree = values.rows[row], values.tree
    exponent = (new - summary.reference) / summary.tree_temperature
    if exponent > _LARGEST_EXPONENT:
        summary.tree_temperature = 0.0
        return
    summary.bound = max(summary.bound, new)
    node, total = values.q.shape[1] + action, math.exp(exponent)
    tree[row, node] = total
    while node > 1:  # Sums are made afresh, so rounding errors never build up.
        total += tree[row, node ^ 1]
        node >>= 1
        tree[row, node] = total


@kernel
def assign(values: Values, row: int, action: int, value: float) -> None:
    """Set one value."""
    old = values.q[row, action]
    values.q[row, action] = value
    if value != old and values.legal[row, action]:
        if values.rows[row].ties:
            _track_maximum(values, row, action, old, value)
        if values.rows[row].tree_temperature:
            _track_weight(values, row, action, value)


@kernel
def step_size(values: Values, row: int, action: int, alpha: float) -> float:
    """The step size of one more update, given the clock's `alpha`."""
    if not values.updates.shape[1]:
        return alpha
    values.updates[row, action] += 1
    return values.updates[row, action] ** -alpha


@kernel
def move_towards(values: Values, row: int, action: int, target: float, alpha: float) -> None:
    """The temporal-difference update of Q-learning and Sarsa (Eq. 5)."""
    step = step_size(values, row, action, alpha)
    assign(values, row, action, (1 - step) * values.q[row, action] + step * target)
