"""The exact optimum, and the policies that the problem's own tables give."""

import dataclasses

import numpy as np

from servicezoo_core.checks import whole
from servicezoo_core.game import MAX_AGENTS
from servicezoo_core.io.display import html_table
from wsc_envs.graphs.composition import Composition, mean_qos, team_paths
from wsc_envs.graphs.model.graph import Graph
from wsc_envs.graphs.planning import GREEDY, Moment, Plan
from wsc_envs.graphs.policies import TablePolicy
from wsc_envs.graphs.problem import Problem


@dataclasses.dataclass(frozen=True)
class Solution:
    """What `solve` found on a state graph.

    Attributes:
        quality: The highest expected sum of rewards; under congestion, its mean over the agents.
        exact: False when no exact solver covers the problem. `quality` is then an upper bound.
        services: The path that `policy` takes, or its likeliest steps under random transitions.
        paths: That path for each agent of a congested team; otherwise just the one.
        policy: A policy that reaches `quality`, if `exact`.
        shift: What was taken off every reward.

    Examples:
        >>> import wsc_envs
        >>> best = wsc_envs.solve(wsc_envs.random_problem(10, 5).with_scenario(congestion=0.5), n_agents=3)
        >>> best.exact, len(best.paths)
        (True, 3)
    """

    quality: float
    exact: bool
    services: Composition
    paths: tuple[Composition, ...] = dataclasses.field(repr=False)
    policy: TablePolicy = dataclasses.field(repr=False)
    shift: float

    @property
    def qos(self) -> dict[str, float]:
        """The end-to-end QoS of `services`."""
        return self.services.qos

    @property
    def team_qos(self) -> dict[str, float]:
        """Its mean over `paths`."""
        return mean_qos(self.paths)

    def _repr_html_(self) -> str:
        title = "Optimum" if self.exact else "Upper bound on the optimum"
        return html_table(f"{title}: {self.quality:.4f}", *self.services.table())


def _likeliest_walk(graph: Graph, actions: np.ndarray) -> tuple[list[int], list[int]]:
    services, nodes = [], [graph.initial]
    while graph.counts[nodes[-1]]:
        services.append(int(graph.first[nodes[-1]] + actions[nodes[-1]]))
        nodes.append(graph.likeliest_target(services[-1]))
    return services, nodes


def solution_of(problem: Problem, plan: Plan, episode: int) -> Solution:
    calls, nodes = zip(*(_likeliest_walk(problem.graph, row) for row in plan.actions), strict=True)
    paths, policy = (
        team_paths(problem, calls, nodes, episode),
        TablePolicy(problem, plan.actions.copy(), episode),
    )
    return Solution(plan.quality, plan.exact, paths[0], paths, policy, problem.shift)


def _moment(problem: Problem, episode: int) -> Moment:
    if not isinstance(problem, Problem):
        raise ValueError(f"this takes one problem, such as env.unwrapped.game.problem; got {problem!r:.80}")
    return Moment(problem.tables, problem.conditions, problem.masks, whole("episode", episode, 0, 2**40))


def solve(problem: Problem, *, episode: int = 0, n_agents: int | None = None) -> Solution:
    """The optimum of a state graph.

    Congestion together with failures or random transitions has no exact solver here. The result is
    then the optimum without congestion, which bounds it from above, and `exact` is False.

    Args:
        problem: The problem.
        episode: The moment of its clock.
        n_agents: The size of the team. It matters, and is required, under congestion alone.

    Returns:
        The optimum, its path and its policy.

    Examples:
        >>> import wsc_envs
        >>> round(solve(wsc_envs.vacation_problem()).quality, 2)
        -1.37
    """
    moment = _moment(problem, episode)
    if n_agents is None and problem.scenario.congestion:
        raise ValueError("under congestion the optimum depends on the size of the team: pass n_agents")
    plan = moment.optimum(1 if n_agents is None else whole("n_agents", n_agents, 1, MAX_AGENTS))
    return solution_of(problem, plan, episode)


def greedy_policy(problem: Problem, *, episode: int = 0) -> TablePolicy:
    """The baseline that takes the best expected immediate reward, read from the problem's tables.

    Args:
        problem: The problem.
        episode: The moment of its clock.

    Returns:
        A policy for `evaluate`.

    Examples:
        >>> import wsc_envs
        >>> problem = wsc_envs.random_problem(10, 5)
        >>> wsc_envs.evaluate(greedy_policy(problem), wsc_envs.single_env(problem)).normalized > 0.5
        True
    """
    return TablePolicy(problem, _moment(problem, episode).plan(GREEDY).actions, episode)
