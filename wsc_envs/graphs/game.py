"""The team Markov game, configured."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import choice, whole
from servicezoo_core.game import MAX_AGENTS, Game, World
from wsc_envs.graphs import viewer
from wsc_envs.graphs.pool import checked_pool
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.rules import CYCLES_PER_STEP, NONE, PLAIN_RULES, RULES, Info, Model, State, worst_quality
from wsc_envs.graphs.tables import QOS, Tables, padded_together

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REWARDS = ("team", "individual", "composition")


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
    - `max_cycles`: by default 50 times the longest path.
    """

    name = "wsc"
    interchangeable = True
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

        fields = zip(*(problem.tables for problem in self.problems), strict=True)
        tables = Tables(*map(padded_together, fields))
        self.model = Model(tables, self.problems[0].conditions, REWARDS.index(reward))
        plain = (
            n_agents == len(self.problems) == 1 and self.problem.scenario.is_off and reward != "composition"
        )
        self.rules = PLAIN_RULES if plain else RULES
        masks = padded_together([problem.masks for problem in self.problems])
        self.masks = masks.reshape(-1, masks.shape[2])
        self.masks[:, 0] |= ~self.masks.any(axis=1)  # rows that pad a pool
        longest = int(tables.longest.max())
        self.max_cycles = (
            CYCLES_PER_STEP * longest if max_cycles is None else whole("max_cycles", max_cycles, 1)
        )

        self.candidate_features = self.problems[0].attributes
        n_nodes, n_edges = tables.counts.shape[1], tables.edges.shape[1]
        self.observation_sizes = (n_nodes,) * (n_agents if sees_team else 1)
        self.action_space = spaces.Discrete(masks.shape[2])
        high = np.concatenate((np.full(n_agents, n_nodes - 1), np.ones(n_edges)))
        self.state_space = spaces.Box(0, high.astype(np.float32), dtype=np.float32)
        self.reward_bounds = self._reward_bounds(longest)

    @property
    def problem(self) -> Problem:
        if len(self.problems) > 1:
            raise ValueError("this env draws from a pool: see `game.problems`")
        return self.problems[0]

    @property
    def needs_agent_ids(self) -> bool:
        return len(self.agents) > 1 and bool(self.model.conditions.congestion)

    def _reward_bounds(self, longest: int) -> tuple[float, float]:
        tables, conditions, _ = self.model
        best = max(problem.reward_range[1] for problem in self.problems)
        if self.reward_signal == "composition":
            pool = range(len(self.problems))
            worst = min(worst_quality(tables, conditions, index, self.max_cycles) for index in pool)
            return float(worst), best * longest
        worst = (
            conditions.failure_reward if conditions.failure_attribute != NONE else float(tables.lowest.min())
        )
        terms = len(self.agents) if self.reward_signal == "team" else 1
        return worst * terms, best * terms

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
            scored=np.array([NONE]),
        )
        flags = [np.zeros(team, bool) for _ in range(3)]
        return state, Info(np.zeros(team), *flags, np.zeros((*team, tables.low.shape[1])))  # type: ignore[call-arg]

    def state(self, world: World, env: int) -> np.ndarray:
        """Everyone's node, then a 1 for each edge of `graph.edges` that has been walked."""
        return np.concatenate((world.state.node[env], world.state.walked[env] != NONE), dtype=np.float32)

    @functools.cached_property
    def _advertised(self) -> np.ndarray:
        """The "candidates" view of each node: [problem, node, feature]."""
        tables, n_actions = self.model.tables, self.masks.shape[1]  # type: ignore[union-attr]
        n_problems, n_nodes = tables.counts.shape
        features = np.zeros((n_problems, n_nodes, n_actions * tables.low.shape[1] + 1), np.float32)
        for index, (low, high) in enumerate(zip(tables.low, tables.high, strict=True)):
            scaled = ((tables.services[index, :, QOS:] - low) / np.where(high > low, high - low, 1)).clip(
                0, 1
            )
            for node, (first, count) in enumerate(
                zip(tables.first[index], tables.counts[index], strict=True)
            ):
                features[index, node, : count * len(low)] = scaled[first : first + count].ravel()
        features[:, :, -1] = np.arange(n_nodes) / (n_nodes - 1)
        return features

    def feature_space(self) -> spaces.Box:
        if self.view == "flat":
            return super().feature_space()
        return spaces.Box(0.0, 1.0, self._advertised.shape[2:], np.float32)

    def features(self, world: World) -> np.ndarray:
        if self.view == "flat":
            return super().features(world)
        return self._advertised[world.state.problem[:, None], world.state.node]

    def describe(self, world: World, env: int) -> str:
        return viewer.describe_team(self.problems[world.state.problem[env]], self.agents, world, env)

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        viewer.draw_team(self.problems[world.state.problem[env]], self.agents, world, env, figure)
