"""The network game: a problem's tables, spaces and rendering."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import choice, fits_memory, whole
from servicezoo_core.game import Game, World
from wsc_envs.network import rules, viewer
from wsc_envs.network.problem import NetworkProblem
from wsc_envs.network.rules import AGENT_FEATURES, CHANGING_FEATURES, RULES, UNBOUND, Info, Model, State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_ROUNDS = 8  # with twice as many, a rule of a few lines reaches a normalized score of 0.9
MAX_ROUNDS = 100_000
_LEAST_LIMIT = 1e4  # of a Box, so that problems of one size share their spaces


class NetworkGame(Game):
    """Each task's agent chooses its service, and pays for data that moves between sites.

    Actions:
        The number of one of the task's candidates. All agents choose at once, anew in each round. A masked
        action, where tasks have different numbers of candidates, binds a random one.
    Observations:
        "index" is the agent's task, and "flat" has it one-hot. They suit learners on one fixed problem.
        "candidates" has, for each candidate: its QoS scaled to [0, 1]; `value`, its Eq. 3; `site_rank`, 0 at
        the best single site and near 1 at the worst; `edge_cost`, what its edges would cost at the
        neighbours' last choices; `mean_edge_cost`, a running mean of that; and `chosen`. Then come `elapsed`,
        the share of the rounds that is gone; `own_value`; `turn`, which is 0 and 1 in alternate rounds and
        opposite across the heaviest edges; and `load`, its edges' cost at the longest delay.
    Start:
        Nothing is bound, and edges cost 0.
    Rewards:
        The change since the last round, so that they add up to the last binding's worth: with "team" its
        value, and with "individual" the agent's own service less the whole cost of its own edges.
    End:
        After `rounds` rounds.
    Info:
        `illegal`, and `problem`, the place in `game.problems`, whose `edges` and `data` are public.

    Args:
        problem: A `NetworkProblem`, or a list of them, from which each episode draws one.
        n_agents: If given, it must be the number of tasks.
        rounds: With 1, this is a one-shot team game.
        reward: "team" or "individual".
        view: "index", "flat" or "candidates".
        max_cycles: A limit below `rounds` truncates the episode.

    Examples:
        >>> from wsc_envs.network import random_network_problem
        >>> NetworkGame(random_network_problem(5), view="candidates").candidate_features[4:]
        ('value', 'site_rank', 'edge_cost', 'mean_edge_cost', 'chosen')
    """

    name = "wsc_network"
    problem: NetworkProblem
    rules = RULES
    interchangeable = True  # every view says all that sets one agent apart
    agent_features = AGENT_FEATURES

    def __init__(
        self,
        problem: NetworkProblem | Sequence[NetworkProblem],
        n_agents: int | None = None,
        *,
        rounds: int = DEFAULT_ROUNDS,
        reward: str = "team",
        view: str = "index",
        max_cycles: int | None = None,
    ) -> None:
        pool = self.problems = _checked_pool(problem)
        n_tasks, n_actions = len(pool[0].tasks), max(one.offered.shape[1] for one in pool)
        if n_agents not in (None, n_tasks):
            raise ValueError(f"each of the {n_tasks:,} tasks has its own agent: set n_tasks, not n_agents")
        self.agents = [f"agent_{task}" for task in range(n_tasks)]
        self.rounds = whole("rounds", rounds, 1, MAX_ROUNDS)
        self.max_cycles = self.rounds if max_cycles is None else whole("max_cycles", max_cycles, 1)
        self.reward_signal = choice("reward", reward, ("team", "individual"))
        self.view = choice("view", view, ("index", "flat", "candidates"))
        self.candidate_features = (*pool[0].weights, "value", "site_rank", *CHANGING_FEATURES)
        self.observation_sizes = (n_tasks,)
        self.action_space = spaces.Discrete(n_actions)

        counts = np.array([one.counts for one in pool])
        allowed = np.unique(counts)
        self.masks = (np.arange(n_actions) < allowed[:, None]).astype(np.int8)
        self.model = Model(
            counts,
            allowed.searchsorted(counts),
            _stacked([np.where(one.offered, one.values, 0) for one in pool], np.float64),
            _stacked([one.sites for one in pool], np.uint16),
            _stacked([one.edges for one in pool], np.uint32),
            _stacked([one.rates for one in pool], np.float64),
            np.array([len(one.edges) for one in pool]),
            _stacked([one.delays.table for one in pool], np.float64),
            self.rounds,
            reward == "individual",
        )
        # No binding's value, and no agent's own, is further from 0 than this.
        services = np.abs(self.model.values).max(axis=2).sum(axis=1)
        reach = float((services + self.model.rates.sum(axis=1) * self.model.delays.max(axis=(1, 2))).max())
        self.reward_bounds = (-2 * reach, 2 * reach)
        self._limit = max(2 * reach, _LEAST_LIMIT)
        sizes = [n_tasks, n_tasks + 1, 1]
        self.state_space = spaces.Box(
            np.repeat(np.array([UNBOUND, -self._limit, 0], np.float32), sizes),
            np.repeat(np.array([n_actions - 1, self._limit, 1], np.float32), sizes),
        )

    @property
    def episode_length(self) -> int:
        return min(self.rounds, self.max_cycles)

    def allocate(self, n_envs: int) -> tuple[State, Info]:
        team = n_envs, len(self.agents)
        priced = (*team, self.model.values.shape[2] if self.view == "candidates" else 0)
        state = State(
            problem=np.zeros(n_envs, np.int64),
            value=np.zeros(n_envs),
            choice=np.zeros(team, np.int32),
            moved=np.zeros(team, bool),
            site=np.zeros(team, np.uint16),
            own=np.zeros(team),
            costs=np.zeros(priced, np.float32),
            mean_costs=np.zeros(priced, np.float32),
        )
        return state, Info(np.zeros(team, np.int32), np.zeros(team, bool))

    def _fixed_features(self) -> np.ndarray:
        """[problem, task, feature]: the candidates view before the first round."""
        if "features" not in self.memo:
            shape = (*self.model.values.shape, len(self.candidate_features))
            fits_memory("the candidates view", 8 * np.prod(shape, dtype=float), "Use a smaller pool.")
            candidates = np.zeros(shape, np.float32)
            agents = np.zeros((*shape[:2], len(AGENT_FEATURES)), np.float32)
            for index, one in enumerate(self.problems):
                low, high, _ = one.scale
                qos = (one.services.values - low) / np.where(high > low, high - low, 1)
                ranks = one.site_ranks[one.sites[one.offered]] / len(one.site_ranks)
                known = one.by_task(np.column_stack([qos, one.values[one.offered], ranks]), 0)
                candidates[index, :, : known.shape[1], : known.shape[2]] = known
                agents[index, :, AGENT_FEATURES.index("turn")] = one.sides
                agents[index, :, AGENT_FEATURES.index("load")] = one.loads * one.delays.table.max()
            self.memo["features"] = np.concatenate([candidates.reshape(*shape[:2], -1), agents], axis=2)
        return self.memo["features"]

    def feature_space(self) -> spaces.Box:
        if self.view == "flat":
            return super().feature_space()
        width = self.model.values.shape[2] * len(self.candidate_features) + len(AGENT_FEATURES)
        return spaces.Box(-self._limit, self._limit, (width,), np.float32)

    def features(self, world: World) -> np.ndarray:
        if self.view == "flat":
            return super().features(world)
        fixed, cycles = self._fixed_features(), world.frame.cycles
        features = np.empty((len(cycles), *fixed.shape[1:]), np.float32)  # NumPy's large pages are quicker
        rules.write_candidates_view(features, fixed, self.model.counts, world.state, cycles, self.rounds)
        return features

    def states(self, world: World) -> np.ndarray:
        """Each task's choice (-1 at first), each one's own value, the team's per task, and `elapsed`."""
        return rules.global_states(world.state, world.frame.cycles / self.rounds)

    def _scene(self, world: World, env: int) -> viewer.Scene:
        problem, played = self.problems[world.state.problem[env]], int(world.frame.cycles[env])
        moved = world.state.moved[env] & (played > 1)
        title = f"Round {played} of {self.rounds}" + (f", {moved.sum():,} moved" if played > 1 else "")
        return viewer.Scene(problem, world.state.choice[env] if played else None, title, moved)

    def describe(self, world: World, env: int) -> str:
        return viewer.describe(self._scene(world, env))

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        viewer.draw(self._scene(world, env), figure)


def _checked_pool(problems: NetworkProblem | Sequence[NetworkProblem]) -> tuple[NetworkProblem, ...]:
    pool = tuple(problems) if isinstance(problems, Sequence) else (problems,)
    if not pool or not all(isinstance(one, NetworkProblem) for one in pool):
        raise ValueError(f"need a NetworkProblem or a list of them, not {problems!r:.80}")
    if len({(len(one.tasks), tuple(one.weights)) for one in pool}) > 1:
        raise ValueError("the problems of a pool must have as many tasks, and weigh the same attributes")
    return pool


def _stacked(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
    """The arrays along a new first axis, padded with 0."""
    shape = len(arrays), *np.max([array.shape for array in arrays], axis=0).tolist()
    fits_memory("the pool's tables", 8 * np.prod(shape, dtype=float), "Use a smaller pool.")
    stack: np.ndarray = np.zeros(shape, dtype)
    for row, array in zip(stack, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stack
