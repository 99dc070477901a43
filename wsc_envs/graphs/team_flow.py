"""The best routes for a whole team under congestion, as a flow with convex costs.

Agents meet at a service only if they reach its node in the same step, so the network has one
vertex for each (step, node). The k-th unit through a service gains what it adds to the total of
the service's callers. That gain falls with k, so an optimal flow takes the units in order.
"""

import itertools

import numpy as np

from wsc_envs.graphs.conditions import crowded
from wsc_envs.graphs.planning import Moment
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.tables import EDGE


def _contenders(problem: Problem, moment: Moment, node: int, n_agents: int) -> list[int]:
    """n agents never need more than the n best services of an edge."""
    services = problem.graph.first[node] + np.flatnonzero(moment.mask[node])
    services = services[np.argsort(-moment.reward[services], kind="stable")]
    edges = problem.tables.services[0, services, EDGE]
    return [service for edge in np.unique(edges) for service in services[edges == edge][:n_agents].tolist()]


def best_team_routes(problem: Problem, moment: Moment, n_agents: int) -> tuple[float, np.ndarray]:
    """The highest mean quality, and the actions [agent, node] that reach it. Transitions must be certain."""
    from scipy import optimize, sparse

    graph, lowest = problem.graph, problem.reward_range[0]
    contenders = {
        node: _contenders(problem, moment, node, n_agents) for node in graph.order if graph.counts[node]
    }
    vertices = {(0, graph.initial): 0}
    arcs: list[tuple[int, int, int]] = []  # (vertex, service, next vertex or -1 for the end)
    waiting = [(0, graph.initial)]
    for time, node in waiting:
        for service in contenders[node]:
            following = time + 1, graph.likeliest_target(service)
            if following[1] in contenders and following not in vertices:
                vertices[following] = len(vertices)
                waiting.append(following)
            arcs.append((vertices[time, node], service, vertices.get(following, -1)))
    tails, services, heads = np.array(arcs).T

    loads = np.arange(1, n_agents + 1)
    each = crowded(moment.reward[services, None], lowest, problem.scenario.congestion, loads)  # type: ignore[arg-type]
    gains = np.diff(loads * each, prepend=0.0).ravel()
    units = np.arange(len(gains))
    ends = np.concatenate((tails.repeat(n_agents), heads.repeat(n_agents) % (len(vertices) + 1)))
    signs = np.repeat([1.0, -1.0], len(gains))
    balance = sparse.csr_array((signs, (ends, np.tile(units, 2))))[: len(vertices)]
    supply = np.eye(1, len(vertices))[0] * n_agents
    # A network's vertices are whole, and the simplex method ends on a vertex.
    options = {"dual_feasibility_tolerance": 1e-10}
    size = np.abs(gains).max() or 1.0
    result = optimize.linprog(
        -gains / size, A_eq=balance, b_eq=supply, bounds=(0, 1), method="highs-ds", options=options
    )
    if not result.success:
        raise RuntimeError(f"the flow solver failed: {result.message}")
    taken = np.round(result.x)

    flow = taken.reshape(-1, n_agents).sum(axis=1).astype(int)
    used = np.repeat(np.arange(len(arcs)), flow).tolist()
    leaving = {vertex: list(group) for vertex, group in itertools.groupby(used, tails.__getitem__)}
    actions = np.tile(moment.best.actions, (n_agents, 1))
    for agent_actions in actions:
        vertex = 0
        while vertex >= 0:
            arc, node = leaving[vertex].pop(), waiting[vertex][1]
            agent_actions[node], vertex = services[arc] - graph.first[node], heads[arc]
    return float(gains @ taken) / n_agents, actions
