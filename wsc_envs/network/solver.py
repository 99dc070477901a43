"""The best binding: by variable elimination on a sparse graph, and otherwise by a MILP."""

import dataclasses
import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import number
from wsc_envs.network.baselines import FixedBindings
from wsc_envs.network.composition import NetworkComposition
from wsc_envs.network.problem import NetworkProblem

DEFAULT_SECONDS = 10.0
MAX_TABLE = 2 * 10**7  # entries of one step of the elimination
MAX_WORK = 10**9  # and of all its steps
MAX_VARIABLES = 2 * 10**6  # of the MILP
_MESSAGES = 100_000  # of message passing, in all
_OBJECTIVE_RANGE = 1e6  # HiGHS's tolerances are absolute, so the objective is scaled to this


@dataclasses.dataclass(frozen=True)
class NetworkSolution:
    """What `solve` found.

    Attributes:
        composition: The best binding found.
        quality: Its value if `exact`, and otherwise an upper bound on the optimum.
        exact: Whether the binding is proven optimal.
        method: "elimination", "milp", or "message passing" where neither found a binding.

    Examples:
        >>> from wsc_envs.network import random_network_problem
        >>> solution = solve(random_network_problem())
        >>> solution.method, solution.quality == solution.composition.value
        ('elimination', True)
    """

    composition: NetworkComposition
    quality: float
    exact: bool
    method: str

    @property
    def policy(self) -> FixedBindings:
        """Every agent chooses its part of the binding, in every round and in any view."""
        return FixedBindings([self.composition.binding])

    def __str__(self) -> str:
        if self.exact:
            return f"optimal, with value {self.quality:.6g}"
        return f"not proven optimal: found {self.composition.value:.6g}, of at most {self.quality:.6g}"


class _Reduced(NamedTuple):
    """Only a task's best candidate at each site can matter; these are its options."""

    problem: NetworkProblem
    options: list[np.ndarray]  # [task][option], the candidate
    edges: list[tuple[int, int, float]]  # (task, later task, rate), for those that cost anything

    def values(self, task: int) -> np.ndarray:
        return self.problem.values[task, self.options[task]]

    def costs(self, a: int, b: int, rate: float) -> np.ndarray:
        """[option of a, option of b]"""
        at_a, at_b = (self.problem.sites[task, self.options[task]] for task in (a, b))
        return rate * self.problem.delays.table[at_a[:, None], at_b]

    def composition(self, picks: list[int]) -> NetworkComposition:
        return NetworkComposition(self.problem, [*map(np.take, self.options, picks)])


def solve(problem: NetworkProblem, *, time_limit: float = DEFAULT_SECONDS) -> NetworkSolution:
    """Find the binding of the highest value.

    Args:
        problem: The problem.
        time_limit: Seconds for the MILP, which only a densely connected workflow needs.

    Returns:
        The optimum, or the best binding found and an upper bound, with `exact` False.

    Examples:
        >>> from wsc_envs.network import random_network_problem
        >>> solve(random_network_problem(100)).exact
        True
    """
    if not isinstance(problem, NetworkProblem):
        raise ValueError(f"need a NetworkProblem, not {type(problem).__name__}")
    time_limit, reduced = number("time_limit", time_limit, 0), _reduce(problem)
    order = _elimination_order(reduced)
    if order is None:
        return _by_milp(reduced, time_limit)
    best = reduced.composition(_eliminate(reduced, order))
    return NetworkSolution(best, best.value, True, "elimination")


def _reduce(problem: NetworkProblem) -> _Reduced:
    options = []
    for values, sites, count in zip(problem.values, problem.sites, problem.counts, strict=True):
        ranked = np.argsort(-values[:count], kind="stable")
        options.append(ranked[np.unique(sites[ranked], return_index=True)[1]])
    ends = np.sort(problem.edges, axis=1).tolist()
    edges = [(a, b, rate) for (a, b), rate in zip(ends, problem.rates.tolist(), strict=True) if rate]
    return _Reduced(problem, options, edges)


def _elimination_order(reduced: _Reduced) -> list[int] | None:
    """The task with the smallest table next, each time; None if the tables grow too large."""
    neighbours: list[set[int]] = [set() for _ in reduced.options]
    for a, b, _ in reduced.edges:
        neighbours[a].add(b)
        neighbours[b].add(a)

    def size(task: int) -> float:
        if len(neighbours[task]) >= 32:  # an array has few axes
            return math.inf
        return math.prod(len(reduced.options[other]) for other in (task, *neighbours[task]))

    queue = sorted((size(task), task) for task in range(len(neighbours)))
    order: dict[int, float] = {}
    while queue:
        entries, task = heapq.heappop(queue)
        if task in order or entries != size(task):
            continue
        if entries > MAX_TABLE:
            return None
        order[task] = entries
        for other in neighbours[task]:
            neighbours[other] |= neighbours[task]
            neighbours[other] -= {other, task}
            heapq.heappush(queue, (size(other), other))
    return list(order) if sum(order.values()) <= MAX_WORK else None


def _eliminate(reduced: _Reduced, order: list[int]) -> list[int]:
    """Bucket elimination (Dechter, 1999): a task's best option, for each way of binding what it touches."""
    place = {task: rank for rank, task in enumerate(order)}.__getitem__
    buckets = [[([task], reduced.values(task))] for task in range(len(order))]  # (tasks in `order`, table)
    for a, b, rate in reduced.edges:
        first, second = sorted((a, b), key=place)
        buckets[first].append(([first, second], -reduced.costs(first, second, rate)))
    responses = []
    for task in order:
        scope = sorted({other for tasks, _ in buckets[task] for other in tasks}, key=place)
        total = np.zeros(())
        for tasks, table in sorted(buckets[task], key=lambda term: term[1].size):
            total = total + table.reshape([len(reduced.options[t]) if t in tasks else 1 for t in scope])
        buckets[task].clear()
        responses.append((task, scope[1:], total.argmax(axis=0).astype(np.uint16)))
        if scope[1:]:
            buckets[scope[1]].append((scope[1:], total.max(axis=0)))
    picks = [0] * len(order)
    for task, others, response in reversed(responses):
        picks[task] = int(response[tuple(picks[other] for other in others)])
    return picks


def _by_milp(reduced: _Reduced, seconds: float) -> NetworkSolution:
    """A binary for each option, and for each edge a table of shares whose marginals are its two tasks'."""
    from scipy import optimize, sparse

    from wsc_envs.workflows.solvers.highs import quiet_milp

    counts = np.array(list(map(len, reduced.options)))
    values = [reduced.values(task) for task in range(len(counts))]
    if sum(counts[a] * counts[b] for a, b, _ in reduced.edges) > MAX_VARIABLES:
        return _approximate(reduced)

    first, n_options = np.cumsum(counts) - counts, int(counts.sum())
    blocks = [(np.arange(len(counts)).repeat(counts), np.arange(n_options), 1.0)]  # (rows, columns, entry)
    n_rows, n_columns = len(counts), n_options
    for a, b, _ in reduced.edges:
        pairs = np.arange(counts[a] * counts[b])
        for task, option in zip((a, b), np.divmod(pairs, counts[b]), strict=True):
            own = np.arange(counts[task])
            blocks += [(n_rows + option, n_columns + pairs, 1.0), (n_rows + own, first[task] + own, -1.0)]
            n_rows += len(own)
        n_columns += len(pairs)
    rows, columns, entries = map(np.concatenate, zip(*(np.broadcast_arrays(*b) for b in blocks), strict=True))
    totals = np.arange(n_rows) < len(counts)
    losses = np.concatenate([-np.concatenate(values), *(reduced.costs(*e).ravel() for e in reduced.edges)])
    scale = _OBJECTIVE_RANGE / (np.abs(losses).max() or 1)
    result = quiet_milp(
        losses * scale,
        integrality=np.arange(n_columns) < n_options,
        bounds=optimize.Bounds(0, 1),
        constraints=optimize.LinearConstraint(sparse.csr_array((entries, (rows, columns))), totals, totals),
        options={"time_limit": seconds, "mip_rel_gap": 0.0},
    )
    if result.status > 1:
        raise RuntimeError(f"HiGHS failed: {result.message}")
    if result.x is None:
        return _approximate(reduced)
    best = reduced.composition([int(shares.argmax()) for shares in np.split(result.x[:n_options], first[1:])])
    if result.status == 0:
        return NetworkSolution(best, best.value, True, "milp")
    other = _approximate(reduced)
    best = max(best, other.composition, key=lambda found: found.value)
    bound = min(other.quality, -result.mip_dual_bound / scale)
    return NetworkSolution(best, float(max(bound, best.value)), False, "milp")


def _approximate(reduced: _Reduced) -> NetworkSolution:
    """A bound near the MILP's relaxation, by MPLP (Globerson and Jaakkola, 2007), and a good binding."""
    beliefs = [reduced.values(task) for task in range(len(reduced.options))]
    sent: list[Any] = [(0.0, 0.0)] * len(reduced.edges)
    for _ in range(int(np.clip(_MESSAGES // (len(sent) + 1), 1, 100))):
        for edge, (a, b, rate) in enumerate(reduced.edges):
            rest = beliefs[a] - sent[edge][0], beliefs[b] - sent[edge][1]
            joint = rest[0][:, None] + rest[1] - reduced.costs(a, b, rate)
            beliefs[a], beliefs[b] = joint.max(axis=1) / 2, joint.max(axis=0) / 2
            sent[edge] = beliefs[a] - rest[0], beliefs[b] - rest[1]
    # What an edge has not passed on to its tasks is at most 0, so no binding is worth more than this.
    bound = float(sum(map(np.max, beliefs)))
    best = reduced.composition(_local_search(reduced, [int(own.argmax()) for own in beliefs]))
    return NetworkSolution(best, max(bound, best.value), False, "message passing")


def _local_search(reduced: _Reduced, picks: list[int], most_sweeps: int = 20) -> list[int]:
    """One task at a time takes its best response."""
    problem, table = reduced.problem, reduced.problem.delays.table
    sites = [problem.sites[task, options] for task, options in enumerate(reduced.options)]
    at = np.array([*map(np.take, sites, picks)])
    ends, rates = np.concatenate([problem.edges, problem.edges[:, ::-1]]), np.tile(problem.rates, 2)
    by_task = np.argsort(ends[:, 0], kind="stable")
    incident = np.split(by_task, ends[by_task, 0].searchsorted(np.arange(1, len(picks))))
    for _ in range(most_sweeps):
        before = picks.copy()
        for task, (own, edges) in enumerate(zip(sites, incident, strict=True)):
            picks[task] = int(
                (reduced.values(task) - table[own[:, None], at[ends[edges, 1]]] @ rates[edges]).argmax()
            )
            at[task] = own[picks[task]]
        if picks == before:
            break
    return picks
