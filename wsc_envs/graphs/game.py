"""The team Markov game, configured."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import choice, whole
from servicezoo_core.game import MAX_AGENTS, Game, World
from servicezoo_core.jit import compiled
from wsc_envs.graphs import viewer
from wsc_envs.graphs.model.conditions import failure_reward
from wsc_envs.graphs.model.tables import advertised
from wsc_envs.graphs.pool import checked_pool, joined
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.rules import NONE, PLAIN_RULES, RULES, Info, Model, State, worst_quality

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REWARDS = ("team", "individual", "composition")
_KEPT_FEATURES = 2**24  # up to this many, the candidates view of every node is worked out once


@compiled
def _states(node: np.ndarray, walked: np.ndarray) -> np.ndarray:
    n_agents = node.shape[1]
    states = np.empty((len(node), n_agents + walked.shape[1]), np.float32)
    for env in range(len(node)):
        for agent in range(n_agents):
            states[env, agent] = node[env, agent]
        for edge in range(np.uint64(walked.shape[1])):  # unsigned, so that the loop is vectorized
            states[env, np.uint64(n_agents) + edge] = walked[env, edge] != NONE
    return states


class CompositionGame(Game):
    """Agents walk a graph of services until their paths join its ends (TMG-WSC, Def. 7).

    ## Spaces
    Action a invokes the a-th service of the agent's node. The observation is that node's index,
    with an action mask. A masked action invokes a random legal service for the lowest reward.

    ## Start
    `agent_0` starts on the initial node, and the others on random nodes that are not terminal.
    Under congestion all start on the initial node.

    ## Rewards
    An agent's own term is Eq. 3 for the service that it invoked, and 0 while it waits on a terminal node.

    ## End
    The episode terminates when the edges walked by anyone join the initial node to a terminal one;
    under congestion, when everyone has arrived. `max_cycles` truncates it.

    ## Info
    `own_reward`, `own_done`, `illegal`, `failed`, and `qos` in the order of `problem.attributes`.

    ## Arguments
    - `problem`: a `Problem`, or a list of them, from which each episode draws one.
    - `n_agents`: with 1, this is the MDP of Def. 2.
    - `reward`: "team" is the sum of all terms (Eq. 6), "individual" the agent's own, and
      "composition" the joined path's quality, paid at the end.
    - `observe`: "own" node, or the whole "team"'s nodes with the agent's own first.
    - `view`: "index"; "flat" for one-hot nodes; "candidates" for the scaled, advertised QoS of each
      candidate followed by the node's index as a fraction. The two Box views have the mask in info.
    - `max_cycles`: by default 50 times the longest path, or more where calls mostly fail.
    """

    name = "wsc"
    problem: Problem
    interchangeable = True
    masks: np.ndarray
    agent_features = ("node",)

    def __init__(
        self,
        problem: Problem | Sequence[Problem],
        n_agents: int = 4,
        *,
        reward: str | None = None,
        observe: str = "own",
        view: str = "index",
        max_cycles: int | None = None,
    ) -> None:
        self.problems = checked_pool(problem)
        self.agents = [f"agent_{index}" for index in range(whole("n_agents", n_agents, 1, MAX_AGENTS))]
        self.prefers_own_reward, reward = reward is None, "team" if reward is None else reward
        self.reward_signal = choice("reward", reward, REWARDS)
        self.view = choice("view", view, ("index", "flat", "candidates"))
        sees_team = choice("observe", observe, ("own", "team")) == "team"
        if sees_team and view == "candidates":
            raise ValueError(
                'the "candidates" view shows the agent\'s own node alone: leave out observe="team"'
            )

        first = self.problems[0]
        tables, masks, patience, best = joined(self.problems)
        self.scenario, self.weights = first.scenario, dict(first.weights)
        self.model = Model(tables, first.conditions, REWARDS.index(reward))
        plain = n_agents == len(self.problems) == 1 and self.scenario.is_off and reward != "composition"
        self.rules = PLAIN_RULES if plain else RULES
        self.masks = masks.reshape(-1, masks.shape[-1])
        self.max_cycles = patience if max_cycles is None else whole("max_cycles", max_cycles, 1)

        self.candidate_features = first.attributes
        n_nodes, n_edges = tables.counts.shape[1], tables.edges.shape[1]
        self.observation_sizes = (n_nodes,) * (n_agents if sees_team else 1)
        self.action_space = spaces.Discrete(masks.shape[-1])
        high = np.concatenate((np.full(n_agents, n_nodes - 1), np.ones(n_edges)))
        self.state_space = spaces.Box(0, high.astype(np.float32), dtype=np.float32)
        self.reward_bounds = self._reward_bounds(max(best, 0.0))

    @property
    def needs_agent_ids(self) -> bool:
        return len(self.agents) > 1 and bool(self.model.conditions.congestion)

    def _reward_bounds(self, best: float) -> tuple[float, float]:
        (tables, conditions, _), pool = self.model, range(len(self.problems))
        if self.reward_signal == "composition":
            worst = min(worst_quality(tables, conditions, index, self.max_cycles) for index in pool)
            return float(worst), best * int(tables.longest.max())
        worst = min(tables.lowest.min(), 0.0)
        if self.scenario.failures:
            worst = min(failure_reward(tables, conditions, index) for index in pool)
        terms = len(self.agents) if self.reward_signal == "team" else 1
        return float(worst) * terms, best * terms

    def allocate(self, n_envs: int) -> tuple[State, Info]:
        tables, team = self.model.tables, (n_envs, len(self.agents))
        n_edges, n_joinable = tables.edges.shape[1], tables.counts.shape[1] if len(self.agents) > 1 else 0
        state = State(
            node=np.zeros(team, np.int64),
            invoked=np.zeros(team, np.int64),
            problem=np.zeros(n_envs, np.int64),
            walked=np.zeros((n_envs, n_edges), np.int32),
            parent=np.zeros((n_envs, n_joinable), np.int32),
            end=np.zeros(n_envs, np.int64),
            earned=np.zeros((n_envs, n_edges if self.reward_signal == "composition" else 0)),
            owed=np.zeros(team),
            stack=np.zeros((n_envs, n_joinable), np.int32),
            load=np.ones((n_envs, n_edges if self.scenario.congestion else 0), np.int32),
        )
        flags = [np.zeros(team, bool) for _ in range(3)]
        return state, Info(np.zeros(team), *flags, np.zeros((*team, tables.low.shape[1])))  # type: ignore[call-arg]

    def states(self, world: World) -> np.ndarray:
        """Everyone's node, then a 1 for each edge of `graph.edges` that has been walked."""
        return _states(world.state.node, world.state.walked)

    @property
    def _n_features(self) -> int:
        return self.masks.shape[1] * len(self.candidate_features) + 1

    def feature_space(self) -> spaces.Box:
        if self.view == "flat":
            return super().feature_space()
        return spaces.Box(0.0, 1.0, (self._n_features,), np.float32)

    def features(self, world: World) -> np.ndarray:
        if self.view == "flat":
            return super().features(world)
        tables, state, n_actions = self.model.tables, world.state, self.masks.shape[1]
        n_problems, n_nodes = tables.counts.shape
        if tables.counts.size * self._n_features > _KEPT_FEATURES:
            return advertised(tables, state.problem, state.node, n_actions)
        if "advertised" not in self.memo:
            nodes = np.tile(np.arange(n_nodes), (n_problems, 1))
            every = advertised(tables, np.arange(n_problems), nodes, n_actions)
            self.memo["advertised"] = every.reshape(-1, self._n_features)
        rows = state.node if n_problems == 1 else state.node + n_nodes * state.problem[:, None]
        return self.memo["advertised"].take(rows, axis=0)

    def describe(self, world: World, env: int) -> str:
        problem = self.problems[world.state.problem[env]]
        return viewer.describe_team(problem.graph, problem.services, self.agents, world, env)

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        viewer.draw_team(self.problems[world.state.problem[env]].graph, self.agents, world, env, figure)

    def __repr__(self) -> str:
        pool = f"a pool of {len(self.problems):,} like " if len(self.problems) > 1 else ""
        return f"CompositionGame({pool}{self.problems[0]!r}, n_agents={len(self.agents)}, view={self.view!r})"
