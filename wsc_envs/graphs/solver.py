"""The exact optimum, and the policies that the problem's own tables give."""

import dataclasses
from typing import Any

import numpy as np

from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.checks import whole
from servicezoo_core.game import MAX_AGENTS
from servicezoo_core.io.display import html_table
from wsc_envs.graphs.composition import Composition
from wsc_envs.graphs.planning import GREEDY, Moment, moment_of
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.team_flow import best_team_routes


@dataclasses.dataclass(frozen=True, eq=False)
class TablePolicy:
    """Plays `actions[agent, node]`, in any view of its problem. One row serves all agents."""

    actions: np.ndarray

    def _node(self, observation: Any) -> int:
        seen, n_nodes = np.ravel(split_mask(observation, None)[0]), self.actions.shape[1]
        if seen.dtype.kind != "f":
            return int(seen[0])
        is_one_hot = len(seen) % n_nodes == 0 and np.count_nonzero(seen) == seen.sum() == len(seen) // n_nodes
        return int(seen[:n_nodes].argmax()) if is_one_hot else round(seen[-1] * (n_nodes - 1))

    def __call__(self, observations: dict[str, Any], infos: Any = None) -> dict[str, int]:
        rows = len(self.actions)
        return {
            agent: int(self.actions[int(agent.rpartition("_")[2]) % rows, self._node(observation)])
            for agent, observation in observations.items()
        }


@dataclasses.dataclass(frozen=True)
class Solution:
    """What `solve` found.

    Attributes:
        quality: The highest expected sum of rewards; under congestion, its mean over the agents.
        exact: False when no exact solver covers the problem. `quality` is then an upper bound.
        services: The path that `policy` takes, or its likeliest steps under random transitions.
        paths: That path for each agent of a congested team; otherwise just the one.
        policy: A policy that reaches `quality`, if `exact`.
        shift: What was taken off every reward.
    """

    quality: float
    exact: bool
    services: Composition
    paths: tuple[Composition, ...] = dataclasses.field(repr=False)
    policy: TablePolicy = dataclasses.field(repr=False)
    shift: float

    @property
    def qos(self) -> dict[str, float]:
        return self.services.qos

    def _repr_html_(self) -> str:
        title = "Optimum" if self.exact else "Upper bound on the optimum"
        return html_table(f"{title}: {self.quality:.4f}", *self.services.table())


def _likeliest_path(problem: Problem, actions: np.ndarray, episode: int) -> Composition:
    graph = problem.graph
    nodes, services = [graph.initial], []
    while graph.counts[nodes[-1]]:
        services.append(int(graph.first[nodes[-1]] + actions[nodes[-1]]))
        nodes.append(graph.likeliest_target(services[-1]))
    return Composition(problem, tuple(services), tuple(nodes), episode)


def solve_moment(problem: Problem, moment: Moment, episode: int, n_agents: int) -> Solution:
    quality, actions = float(moment.best.values[problem.graph.initial]), moment.best.actions[None]
    crowds = bool(problem.scenario.congestion) and n_agents > 1
    exact = not crowds or (problem.graph.is_deterministic and not problem.scenario.failures)
    if crowds and exact:
        quality, actions = best_team_routes(problem, moment, n_agents)
    paths = tuple(_likeliest_path(problem, row, episode) for row in actions)
    return Solution(quality, exact, paths[0], paths, TablePolicy(actions.copy()), problem.shift)


def solve(problem: Problem, *, episode: int = 0, n_agents: int = 4) -> Solution:
    """The optimum in one episode of the problem's clock. `n_agents` matters under congestion alone.

    Congestion together with failures or random transitions has no exact solver here. The result is
    then the optimum without congestion, which bounds it from above, and `exact` is False.
    """
    episode, n_agents = whole("episode", episode, 0, 2**40), whole("n_agents", n_agents, 1, MAX_AGENTS)
    return solve_moment(problem, moment_of(problem, episode), episode, n_agents)


def greedy_policy(problem: Problem, *, episode: int = 0) -> TablePolicy:
    """The baseline that takes the best expected immediate reward, read from the problem's tables."""
    return TablePolicy(moment_of(problem, whole("episode", episode, 0, 2**40)).plan(GREEDY).actions[None])
