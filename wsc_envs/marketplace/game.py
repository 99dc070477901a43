"""The marketplace game, configured."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import choice, fits_memory, number, whole
from servicezoo_core.game import Game, World
from wsc_envs.marketplace import features, viewer
from wsc_envs.marketplace.problem import MarketplaceProblem
from wsc_envs.marketplace.rules import RULES, Info, Model, State
from wsc_envs.marketplace.solver import MAX_ROUNDS, ROUNDS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PRICE_STEP = 0.03


def checked_pool(
    problem: MarketplaceProblem | Sequence[MarketplaceProblem],
) -> tuple[MarketplaceProblem, ...]:
    pool = tuple(problem) if isinstance(problem, Sequence) else (problem,)
    if not pool or not all(isinstance(one, MarketplaceProblem) for one in pool):
        raise ValueError(
            f"need a MarketplaceProblem or a list of them, not {problem!r:.80}; "
            "load_marketplace_problem reads a file"
        )
    if len({(one.n_clients, one.attributes, *one.counts) for one in pool}) > 1:
        raise ValueError(
            "the problems of a pool must have the same attributes, clients and candidates in number"
        )
    return pool


def check_pool_size(problem: MarketplaceProblem, size: int) -> None:
    """Refuse a pool of `size` problems like this one if it would not fit in memory."""
    rows = len(problem.tasks) * int(problem.counts.max()) + problem.n_clients
    fits_memory(
        f"{size:,} problems", size * rows * (32 * len(problem.attributes) + 200), "Use a smaller pool."
    )


class MarketplaceGame(Game):
    """Clients with private weights compose from shared services, which the IPA rule prices.

    ## Spaces
    In round r, client i is at task (i + r) mod K. Action a calls that task's a-th candidate, and the
    last action abstains. Where tasks differ in size there is an action mask, and a masked action abstains.

    - `view="index"`: the client's task. "flat" is the same, one-hot.
    - `view="candidates"`: for each action, the client's advertised `value`, the `price`, the `capacity`,
      the `load` in the last round, the `share` that the client got there on its last visit to this task,
      whether the action is to `abstain`, and the scaled QoS. Then the episode's `progress`, the `task`,
      the `last_shortfall` (the fraction of its advertised value that the client's last call did not
      deliver), and its own weights.

    `state()` is the progress, client 0's task, the prices, the loads, each task's last call and share
    by client, and then the problem: capacities, deliveries, QoS and every client's weights.

    ## Start
    All prices are 0.

    ## Rewards
    Each caller of a service gets the share min(1, capacity / load), and earns share x (value - price).
    Then every price moves by `price_step` x (load - capacity), and stays at 0 or above.

    ## End
    The episode terminates after `rounds`. A smaller `max_cycles` truncates it.

    ## Info
    `value` and `payment`, each times the share; `own_reward`; and the client's next `task`.

    ## Arguments
    - `problem`: a `MarketplaceProblem`, or a list of them, from which each episode draws one.
    - `n_agents`: if given, it must be the problem's number of clients.
    - `reward`: "individual" is the client's earnings, and "team" the round's welfare.
    - `price_step`: 0 turns prices off.

    Examples:
        >>> from wsc_envs.marketplace import random_marketplace_problem
        >>> len(MarketplaceGame(random_marketplace_problem()).agents)
        24
    """

    name = "marketplace"
    problem: MarketplaceProblem
    rules = RULES

    def __init__(
        self,
        problem: MarketplaceProblem | Sequence[MarketplaceProblem],
        n_agents: int | None = None,
        *,
        reward: str = "individual",
        view: str = "index",
        price_step: float = PRICE_STEP,
        rounds: int = ROUNDS,
        max_cycles: int | None = None,
    ) -> None:
        self.problems = checked_pool(problem)
        first = self.problems[0]
        if n_agents is not None and n_agents != first.n_clients:
            raise ValueError(
                f"this problem has {first.n_clients} clients, so n_agents cannot be {n_agents!r}"
            )
        check_pool_size(first, len(self.problems))
        self.has_hidden_qos = any((one.delivery < 1).any() for one in self.problems)
        self.agents = [f"client_{index}" for index in range(first.n_clients)]
        self.reward_signal = choice("reward", reward, ("individual", "team"))
        self.view = choice("view", view, ("index", "flat", "candidates"))
        self.price_step = number("price_step", price_step, 0, 1e9)
        self.rounds = whole("rounds", rounds, 1, MAX_ROUNDS)
        self.max_cycles = self.rounds if max_cycles is None else whole("max_cycles", max_cycles, 1)

        exists = np.arange(first.counts.max()) < first.counts[:, None]  # [task, candidate]

        def padded(field: str) -> np.ndarray:
            values = np.stack([getattr(one, field) for one in self.problems])
            table = np.zeros((len(values), exists.size, *values.shape[2:]), values.dtype)
            table[:, exists.ravel()] = values
            return table

        weights = np.abs([one.weights for one in self.problems])
        tables = padded("qos"), padded("capacity"), padded("delivery"), weights, first.counts.copy()
        self.model = Model(*tables, self.price_step, self.rounds, reward == "team")
        if not exists.all():
            self.masks = np.column_stack((exists, np.ones(len(exists), np.int8)))
        self.observation_sizes = (len(exists),)
        self.action_space = spaces.Discrete(exists.shape[1] + 1)
        self.candidate_features = (
            *features.CANDIDATE_FEATURES,
            *(f"qos_{name}" for name in first.attributes),
        )
        self.agent_features = (*features.AGENT_FEATURES, *(f"weight_{name}" for name in first.attributes))

        # A little above the true bounds, since sums are rounded.
        self.highest_value = 1.001 * float(weights.sum(axis=2).max())
        self._highest_price = max(1.001 * self.price_step * first.largest_group * self.rounds, 1.0)
        welfare = 0.0, first.n_clients * self.highest_value
        self.reward_bounds = welfare if reward == "team" else (-self._highest_price, self.highest_value)
        moving = np.repeat(
            [1, self._highest_price, first.largest_group, 1],
            [2, exists.size, exists.size, 2 * first.n_clients * len(exists)],
        )
        high = np.append(moving, self._fixed_state.max(axis=0, initial=self.highest_value))
        self.state_space = spaces.Box(0, high.astype(np.float32), dtype=np.float32)

    @property
    def episode_length(self) -> int:
        return min(self.rounds, self.max_cycles)

    @property
    def interchangeable(self) -> bool:  # type: ignore[override]
        """Clients differ in their weights, which only the candidates view shows them."""
        return self.view == "candidates"

    @functools.cached_property
    def _fixed_state(self) -> np.ndarray:
        tables = self.model.capacity, self.model.delivery, self.model.qos, self.model.weights
        return np.hstack([table.reshape(len(table), -1) for table in tables], dtype=np.float32)

    @functools.cached_property
    def _feature_bounds(self) -> np.ndarray:
        n_attributes = self.model.weights.shape[2]
        candidate, own = np.ones(features.QOS + n_attributes), np.ones(features.WEIGHTS + n_attributes)
        candidate[features.VALUE] = own[features.WEIGHTS :] = self.highest_value
        candidate[features.PRICE] = self._highest_price
        candidate[features.CAPACITY] = self.model.capacity.max()
        candidate[features.LOAD] = self.problems[0].largest_group
        return np.append(np.tile(candidate, self.problems[0].counts.max() + 1), own).astype(np.float32)

    def allocate(self, n_envs: int) -> tuple[State, Info]:
        services, team = (n_envs, self.model.capacity.shape[1]), (n_envs, len(self.agents))
        visits = n_envs, len(self.model.counts), len(self.agents)
        state = State(
            problem=np.zeros(n_envs, np.int64),
            price=np.zeros(services),
            load=np.zeros(services, np.int32),
            called=np.zeros(visits, np.int32),
            share=np.zeros(visits, np.float32),
        )
        return state, Info(np.zeros(team), np.zeros(team), np.zeros(team), np.zeros(team, np.int64))

    def states(self, world: World) -> np.ndarray:
        out = np.empty((len(world.frame.cycles), *self.state_space.shape), np.float32)
        features.write_states(world.model, world.state, world.frame.cycles, self._fixed_state, out)
        return out

    def feature_space(self) -> spaces.Box:
        if self.view != "candidates":
            return super().feature_space()
        return spaces.Box(0, self._feature_bounds, dtype=np.float32)

    def features(self, world: World) -> np.ndarray:
        if self.view != "candidates":
            return super().features(world)
        reward = world.frame.reward
        fits_memory("the observations", reward.size * self._feature_bounds.nbytes, "Use fewer envs.")
        out = np.empty((*reward.shape, len(self._feature_bounds)), np.float32)
        attributes = tuple(range(self.model.weights.shape[2]))
        features.write_candidates(world.model, world.state, world.frame.cycles, attributes, out)
        return out

    def describe(self, world: World, env: int) -> str:
        return viewer.describe_round(viewer.round_of(self.problems, world, env))

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        viewer.draw_round(viewer.round_of(self.problems, world, env), figure)
