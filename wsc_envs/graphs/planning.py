"""The optimum of one moment: dynamic programming for one agent, and a flow for a congested team."""

import collections
from typing import NamedTuple

import numpy as np

from servicezoo_core.jit import compiled, kernel
from wsc_envs.graphs.model.conditions import (
    Conditions,
    crowded,
    expected_qos,
    failure_reward,
    mask_period,
    reward_of,
    success_chance,
)
from wsc_envs.graphs.model.tables import EDGE, Tables

OPTIMAL, GREEDY, RANDOM = range(3)


class Plan(NamedTuple):
    quality: float  # from the initial node; for a congested team, its mean over the agents
    values: np.ndarray  # [node] a lone agent's expected quality for the rest of the walk
    actions: np.ndarray  # [agent, node]; one row serves all agents
    chance: float  # the least chance, at any node, that an attempt succeeds
    exact: bool = True


@compiled
def _outlook(tables: Tables, conditions: Conditions, problem: int, episode: int) -> np.ndarray:
    """[2, service] The mean reward of a lone call that succeeds, and the chance that it does."""
    outlook, qos = np.empty((2, tables.services.shape[1])), np.empty(tables.low.shape[1])
    for service in range(outlook.shape[1]):
        expected_qos(tables, conditions, problem, service, episode, qos)
        outlook[0, service] = reward_of(tables, problem, qos)
        outlook[1, service] = success_chance(tables, conditions, problem, service, episode)
    return outlook


@kernel
def _value_after(tables: Tables, problem: int, service: int, values: np.ndarray) -> float:
    """The expected value of the node to which a service leads."""
    edge = int(tables.services[problem, service, EDGE])
    if edge >= 0:
        return values[tables.edges[problem, edge, 1]]
    outcome, covered, total = ~edge, 0.0, 0.0
    while covered < 1.0:
        target = tables.edges[problem, tables.outcome_edge[problem, outcome], 1]
        total += (tables.outcome_below[problem, outcome] - covered) * values[target]
        outcome, covered = outcome + 1, tables.outcome_below[problem, outcome]
    return total


@kernel
def attempt_gain(
    tables: Tables,
    problem: int,
    service: int,
    reward: float,
    chance: float,
    failure: float,
    values: np.ndarray,
) -> float:
    """What one attempt earns on average, with the value of the next node if it succeeds."""
    return chance * (reward + _value_after(tables, problem, service, values)) + (1.0 - chance) * failure


@compiled
def _backward(
    tables: Tables, problem: int, outlook: np.ndarray, failure: float, mask: np.ndarray, rule: int
) -> tuple[np.ndarray, np.ndarray, float]:
    values, actions, least = np.zeros(len(mask)), np.zeros(len(mask), np.int64), 1.0
    for node in tables.starts[problem, : tables.n_starts[problem]][::-1]:
        best, chosen_chance, all_gains, all_chances, n_legal = -np.inf, 1.0, 0.0, 0.0, 0
        for action in range(tables.counts[problem, node]):
            if not mask[node, action]:
                continue
            service = tables.first[problem, node] + action
            reward, chance = outlook[0, service], outlook[1, service]
            gain = attempt_gain(tables, problem, service, reward, chance, failure, values)
            all_gains, all_chances, n_legal = all_gains + gain, all_chances + chance, n_legal + 1
            # Retrying until it succeeds takes 1 / chance attempts on average.
            merit = gain / chance if rule == OPTIMAL else chance * reward + (1.0 - chance) * failure
            if merit > best:
                best, values[node], actions[node], chosen_chance = merit, gain / chance, action, chance
        if rule == RANDOM:
            values[node], chosen_chance = all_gains / all_chances, all_chances / n_legal
        least = min(least, chosen_chance)
    return values, actions, least


class Moment:
    """One problem of `tables` as it stands in one episode. `masks` is [period, node, action]."""

    def __init__(
        self, tables: Tables, conditions: Conditions, masks: np.ndarray, episode: int, problem: int = 0
    ) -> None:
        self.tables, self.conditions, self.problem = tables, conditions, problem
        self.mask = masks[mask_period(conditions, episode)]
        self.outlook = _outlook(tables, conditions, problem, episode)

    def plan(self, rule: int) -> Plan:
        """For an agent with no competition, and no limit on its retries."""
        tables, problem = self.tables, self.problem
        failure = failure_reward(tables, self.conditions, problem)
        values, actions, chance = _backward(tables, problem, self.outlook, failure, self.mask, rule)
        return Plan(float(values[tables.initial[problem]]), values, actions[None], chance)

    def optimum(self, n_agents: int) -> Plan:
        """Where no exact solver covers a congested team, the lone agent's optimum bounds it from above."""
        alone = self.plan(OPTIMAL)
        if not self.conditions.congestion or n_agents == 1:
            return alone
        if self.conditions.failure_attribute >= 0 or self.tables.services[self.problem, :, EDGE].min() < 0:
            return alone._replace(exact=False)
        actions = np.tile(alone.actions, (n_agents, 1))
        return alone._replace(quality=self._route_team(actions), actions=actions)

    def _places(self, node: int, n_agents: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """By next node: the actions of the first n callers in one step, and what each adds to their total.

        A service's k-th caller adds less than the one before, so the best n places can be taken in order.
        """
        tables, problem, loads = self.tables, self.problem, np.arange(1, n_agents + 1)
        first, legal = tables.first[problem, node], np.flatnonzero(self.mask[node])
        legal = legal[np.argsort(-self.outlook[0, first + legal], kind="stable")]
        targets = tables.edges[problem, tables.services[problem, first + legal, EDGE].astype(int), 1]
        places = {}
        for target in np.unique(targets).tolist():
            actions = legal[targets == target][:n_agents]
            rewards, lowest = self.outlook[0, first + actions, None], tables.lowest[problem]
            each = crowded(rewards, lowest, self.conditions.congestion, loads)  # type: ignore[arg-type]
            gains = np.diff(loads * each, prepend=0.0).ravel()
            best = np.argsort(-gains, kind="stable")[:n_agents]
            places[target] = actions[best // n_agents], gains[best]
        return places

    def _route_team(self, actions: np.ndarray) -> float:
        """Write the best routes into `actions` [agent, node], and return their mean quality.

        Agents meet only if they reach a node in the same step, so the flow has a vertex for each
        (step, node). Each arc carries one agent, and has the gain of one place.
        """
        from scipy import optimize, sparse

        tables, problem, n_agents = self.tables, self.problem, len(actions)
        places = {
            node: self._places(node, n_agents) for node in np.flatnonzero(tables.counts[problem]).tolist()
        }
        visits = [(0, int(tables.initial[problem]))]
        vertices, arcs = {visits[0]: 0}, []  # an arc's head is -1 at the end
        for tail, (step, node) in enumerate(visits):
            for target, place in places[node].items():
                if target in places and (step + 1, target) not in vertices:
                    vertices[step + 1, target] = len(visits)
                    visits.append((step + 1, target))
                arcs.append((tail, vertices.get((step + 1, target), -1), *place))
        tails, heads, chosen, gains = zip(*arcs, strict=True)
        gain, ends = np.concatenate(gains), np.repeat([*tails, *heads], n_agents) % (len(visits) + 1)
        signs, columns = np.repeat([1.0, -1.0], len(gain)), np.tile(np.arange(len(gain)), 2)
        # A network's vertices are whole, and the simplex method ends on a vertex.
        result = optimize.linprog(
            -gain / (np.abs(gain).max() or 1.0),
            A_eq=sparse.csr_array((signs, (ends, columns)))[: len(visits)],
            b_eq=np.eye(1, len(visits))[0] * n_agents,
            bounds=(0, 1),
            method="highs-ds",
            options={"dual_feasibility_tolerance": 1e-10, "presolve": False},
        )
        if not result.success:
            raise RuntimeError(f"the flow solver failed: {result.message}")
        flows = np.round(result.x).reshape(len(arcs), n_agents).sum(axis=1).astype(int)
        leaving: dict[int, list[tuple[int, int]]] = collections.defaultdict(list)
        for tail, head, row, flow in zip(tails, heads, chosen, flows, strict=True):
            leaving[tail] += [(action, head) for action in row[:flow]]
        for agent_actions in actions:
            vertex = 0
            while vertex >= 0:
                node = visits[vertex][1]
                agent_actions[node], vertex = leaving[vertex].pop()
        return float(gain @ (np.arange(n_agents) < flows[:, None]).ravel()) / n_agents
