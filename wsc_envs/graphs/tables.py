"""A problem laid out as the plain arrays that compiled code reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from servicezoo_core.checks import fits_memory
from wsc_envs.graphs.graph import Graph

if TYPE_CHECKING:
    from wsc_envs.graphs.problem import Problem

# The columns of a service's row. They sit together so that a call costs one trip to memory.
REWARD, EDGE, QOS = range(3)
MASK_PERIODS = 32
_FLUCTUATION_STREAM, _MASK_STREAM = range(2)


class Tables(NamedTuple):
    """The first axis is the problem: one, or those of a pool padded to equal size."""

    services: np.ndarray  # [problem, service, column]; a negative EDGE is ~(its first outcome)
    outcome_edge: np.ndarray  # [problem, outcome] of random transitions
    outcome_below: np.ndarray  # [problem, outcome] cumulative probability, 1 at a service's last
    first: np.ndarray  # [problem, node] its first service
    counts: np.ndarray  # [problem, node] its number of services
    edges: np.ndarray  # [problem, edge, 2] source and target
    first_edge: np.ndarray  # [problem, node + 1]
    starts: np.ndarray  # [problem, index] the nodes that are not terminal, each before its successors
    n_starts: np.ndarray  # [problem]
    initial: np.ndarray  # [problem]
    longest: np.ndarray  # [problem] steps
    low: np.ndarray  # [problem, attribute]
    high: np.ndarray  # [problem, attribute]
    slope: np.ndarray  # [problem, attribute] weight / (high - low)
    shift: np.ndarray  # [problem]
    lowest: np.ndarray  # [problem] reward


class Conditions(NamedTuple):
    """A `Scenario` for compiled code. An attribute index of -1 or an empty array means off."""

    alters_qos: bool
    seed: int
    period: int
    mask_periods: int
    noise: float
    drift: float
    drift_period: int
    shifts: float
    congestion: float
    failure_attribute: int
    fully_available: float
    failure_reward: float
    fluctuates_at: np.ndarray  # [service] episode
    replay_attribute: int
    replay_values: np.ndarray  # [measurement], grouped by slice and column
    replay_start: np.ndarray  # [group + 1]
    replay_mean: np.ndarray  # [slice, column]


def _transitions(graph: Graph, column: np.ndarray) -> tuple[list[int], list[float]]:
    """Fill the EDGE column, and return the outcomes to which its negative entries point."""
    edge_of = {(source, target): edge for edge, (source, target) in enumerate(graph.edges.tolist())}
    outcome_edge: list[int] = []
    outcome_below: list[float] = []
    for node in range(len(graph.nodes)):
        routes = graph.route[graph.services(node)]
        used, first_use, inverse = np.unique(routes, return_index=True, return_inverse=True)
        codes = np.empty(len(used))
        for index in np.argsort(first_use):  # so that the tables do not depend on how routes are numbered
            distribution = graph.routes[used[index]]
            edges = [edge_of[node, target] for target in distribution]
            codes[index] = edges[0] if len(edges) == 1 else ~len(outcome_edge)
            if len(edges) > 1:
                outcome_edge += edges
                outcome_below += [*np.cumsum(list(distribution.values()))[:-1], 1.0]
        column[graph.services(node)] = codes[inverse]
    return outcome_edge, outcome_below


def build_tables(problem: "Problem") -> Tables:
    graph, scale = problem.graph, problem.scale
    shape = len(graph.route), QOS + len(problem.attributes)
    fits_memory("the problem's table", 8 * shape[0] * shape[1], "Use fewer services or attributes.")
    services = np.empty(shape)
    services[:, REWARD] = problem.rewards
    for index, attribute in enumerate(problem.attributes):
        services[:, QOS + index] = problem.services[attribute]
    outcome_edge, outcome_below = _transitions(graph, services[:, EDGE])
    starts = [node for node in graph.order if graph.counts[node]]
    tables = Tables(
        services=services,
        outcome_edge=np.array(outcome_edge, np.int64),
        outcome_below=np.array(outcome_below, np.float64),
        first=graph.first[:-1].copy(),
        counts=graph.counts.copy(),
        edges=graph.edges.copy(),
        first_edge=np.searchsorted(graph.edges[:, 0], np.arange(len(graph.nodes) + 1)),
        starts=np.array(starts),
        n_starts=np.array(len(starts)),
        initial=np.array(graph.initial),
        longest=np.array(graph.longest),
        low=scale.low.copy(),
        high=scale.high.copy(),
        slope=scale.slope.copy(),
        shift=np.array(problem.shift),
        lowest=np.array(problem.reward_range[0]),
    )
    return Tables(*(array[None] for array in tables))


def padded_together(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays joined along their first axis, with zeros to make the other axes agree."""
    if len(arrays) == 1:
        return arrays[0]
    shape = np.max([array.shape for array in arrays], axis=0)
    fits_memory("the pool", len(arrays) * shape.prod() * arrays[0].itemsize, "Use fewer or smaller problems.")
    joined = np.zeros((len(arrays), *shape[1:]), arrays[0].dtype)
    for index, array in enumerate(arrays):
        joined[index : index + 1][tuple(slice(size) for size in array.shape)] = array
    return joined


def _fluctuation_times(problem: "Problem") -> np.ndarray:
    scenario, graph = problem.scenario, problem.graph
    if not scenario.fluctuation:
        return np.empty(0, np.int64)
    rng = np.random.default_rng([scenario.seed, _FLUCTUATION_STREAM])
    start, stop = scenario.fluctuation_window
    times = np.full(len(graph.route), np.iinfo(np.int64).max)
    # Rounding the running total keeps the overall fraction right where nodes are small.
    for node, quota in enumerate(np.diff(np.round(graph.first * scenario.fluctuation)).astype(int)):
        chosen = graph.first[node] + rng.permutation(graph.counts[node])[:quota]
        times[chosen] = start + (np.arange(quota) + rng.random()) / max(quota, 1) * (stop - start)
    return times


def build_conditions(problem: "Problem") -> Conditions:
    scenario, replay = problem.scenario, problem.scenario.replay
    values, start, mean = np.empty(0), np.empty(0, np.int64), np.empty((0, 0))
    if replay is not None:
        values, start = problem.replayed_times(), np.array(replay.start, np.int64)
        mean = (np.add.reduceat(values, start[:-1]) / np.diff(start)).reshape(replay.n_slices, -1)
    altering = scenario.fluctuation, scenario.noise, scenario.drift, scenario.shifts, scenario.congestion
    return Conditions(
        alters_qos=any(altering) or replay is not None,
        seed=scenario.seed,
        period=scenario.period,
        mask_periods=MASK_PERIODS if scenario.changes_masks else 1,
        noise=scenario.noise,
        drift=scenario.drift,
        drift_period=scenario.drift_period,
        shifts=scenario.shifts,
        congestion=scenario.congestion,
        failure_attribute=problem.attributes.index("availability") if scenario.failures else -1,
        fully_available=problem.certainty("availability") if scenario.failures else 1.0,
        failure_reward=problem.reward_range[0] - scenario.penalty,
        fluctuates_at=_fluctuation_times(problem),
        replay_attribute=-1 if replay is None else problem.attributes.index("response_time"),
        replay_values=values,
        replay_start=start,
        replay_mean=mean,
    )


def build_masks(problem: "Problem") -> np.ndarray:
    """[period, node, action]. A node whose services are all away keeps one, and a terminal has action 0."""
    scenario, counts = problem.scenario, problem.graph.counts
    n_periods = MASK_PERIODS if scenario.changes_masks else 1
    fits_memory("the masks", n_periods * len(counts) * counts.max(), "Use fewer nodes or services.")
    exists = np.arange(counts.max()) < counts[:, None]
    masks = np.tile(exists.astype(np.int8), (n_periods, 1, 1))
    if scenario.changes_masks:
        rng = np.random.default_rng([scenario.seed, _MASK_STREAM])
        provider = rng.integers(scenario.providers, size=exists.shape)
        for mask in masks:
            mask[rng.random(exists.shape) < scenario.churn] = 0
            mask[(rng.random(scenario.providers) < scenario.outages)[provider]] = 0
    masks[:, :, 0] |= ~masks.any(axis=2)
    return masks
