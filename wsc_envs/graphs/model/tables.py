"""A problem laid out as the plain arrays that compiled code reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from servicezoo_core.checks import fits_memory
from servicezoo_core.jit import compiled
from wsc_envs.catalogs.scale import Scale
from wsc_envs.graphs.model.graph import Graph

# The columns of a service's row. They sit together so that a call costs one trip to memory.
REWARD, EDGE, QOS = range(3)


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


def build_tables(graph: Graph, columns: Sequence[np.ndarray], scale: Scale, shift: float) -> Tables:
    """`columns` holds the advertised values of each weighted attribute."""
    shape = len(graph.route), QOS + len(columns)
    fits_memory("the problem's table", 8 * shape[0] * shape[1], "Use fewer services or attributes.")
    services = np.empty(shape)
    services[:, REWARD] = scale.rewards(columns) - shift
    for index, column in enumerate(columns):
        services[:, QOS + index] = column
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
        shift=np.array(shift),
        lowest=np.array(scale.weight.clip(max=0).sum() - shift),
    )
    return Tables(*(array[None] for array in tables))


@compiled
def advertised(tables: Tables, problems: np.ndarray, nodes: np.ndarray, n_actions: int) -> np.ndarray:
    """The "candidates" view [row, column, feature] of `nodes` [row, column], in each row's problem."""
    n_attributes = tables.low.shape[1]
    features = np.zeros((*nodes.shape, n_actions * n_attributes + 1), np.float32)
    for row, problem in enumerate(problems):
        low, span = tables.low[problem], tables.high[problem] - tables.low[problem]
        factor = 1.0 / np.where(span > 0, span, 1.0)
        for column, node in enumerate(nodes[row]):
            services, shown = tables.services[problem, tables.first[problem, node] :], features[row, column]
            for action in range(tables.counts[problem, node]):
                for attribute in range(n_attributes):
                    scaled = (services[action, QOS + attribute] - low[attribute]) * factor[attribute]
                    shown[action * n_attributes + attribute] = min(max(scaled, 0.0), 1.0)
            shown[-1] = node / (tables.counts.shape[1] - 1)
    return features
