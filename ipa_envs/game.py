"""The market as a `Game`, which the core turns into every kind of env."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from ipa_envs import viewer
from ipa_envs.market import Market, as_market
from ipa_envs.rules import CONTINUOUS, ON_GRID, Info, State, announce, states
from ipa_envs.tables import reward_bounds, tabulate
from servicezoo_core.checks import MAX_REWARD, choice
from servicezoo_core.game import Game, Rules, World

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VIEWS = ("index", "flat", "price", "normalized")
ROUNDS_KEPT = 32  # for rendering; a power of two
MAX_ENVS_WITH_HISTORY = 16  # larger batches keep one round, which stays in the processor's cache


class MarketGame(Game):
    """Clients ask for amounts of a resource, and its price moves until their demands meet the supply.

    This is the Iterative Price Adjustment market of Gomes and Kowalczyk (AAMAS 2007). The numbers
    below are the defaults of `Market`.

    ## Spaces
    The agents are `client_0`, `client_1` and so on, without the fixed clients. Action `a` of
    `Discrete(101)` is a demand of `a / 10`. With several resources an action numbers a bundle, the
    last resource changing fastest. In a continuous market it is a Box with each resource's demand.

    | `view` | Observation |
    |---|---|
    | "index" (default) | `Discrete(101)`: the price rounded to 0.1; MultiDiscrete for several resources |
    | "flat" | a Box: the index one-hot, or the exact prices if the market is continuous |
    | "price" (default if continuous) | a Box of the exact prices |
    | "normalized" | the exact prices scaled to [-1, 1]; continuous actions are scaled likewise |

    `state()` holds the exact prices, then each client's demands of the last round.

    ## Start
    Each price is uniform from 0 to 10, or given by `reset(options={"price": p})`.

    ## Rewards
    A round in which total demand equals supply, for every resource, clears the market. Each agent then
    gets U1(price) x U2(demand), or the welfare of all clients under a social reward. Any other round
    pays 0, and moves each price by 0.1 x (total demand - supply), within its range.

    ## End
    Clearing terminates the episode for all. It is truncated after 1,000 rounds.

    ## Info
    `price` is the exact price (an array with several resources). `utility` is the agent's own utility,
    whatever the reward: 0 until the market clears.

    ## Arguments
    `market`, `view`, and any argument of `Market`, which overrides that of `market`.
    """

    scored_prices: Any = None  # where a score's baselines start, if the user chose the starting prices

    def __init__(
        self,
        market: Market | None = None,
        *,
        view: str | None = None,
        name: str = "ipa_market",
        **changes: Any,
    ) -> None:
        self.market = market = as_market(market, **changes)
        self.name, self.problems = name, (market,)
        self.view = choice("view", "index" if view is None else view, VIEWS)
        if market.continuous and self.view != "normalized":
            if view == "index":
                raise ValueError('a continuous market has no view "index": its prices are not rounded')
            self.view = "price"
        self.seats = market.free_seats
        if not self.seats:
            raise ValueError("every client is fixed, which leaves no agent; use ipa_envs.negotiate instead")
        self.agents = [market.clients[seat] for seat in self.seats]
        bounds = self._range("max_demand")
        self.model = tabulate(market, bounds.astype(float))
        self.action_space = (
            spaces.Box(*bounds) if market.continuous else spaces.Discrete(len(self.model.bundles))
        )
        self.observation_sizes = tuple(resource.price_steps + 1 for resource in market.resources)
        tops = np.concatenate(
            [market.each("max_price"), np.tile(market.each("max_demand"), market.n_clients)]
        )
        self.state_space = spaces.Box(np.zeros(len(tops), np.float32), tops.astype(np.float32))
        self.max_cycles = market.max_cycles
        self.reward_signal = market.reward
        self.reward_bounds = reward_bounds(market, self.model)
        if not all(abs(bound) <= MAX_REWARD for bound in self.reward_bounds):
            raise ValueError(f"these utilities give rewards beyond {MAX_REWARD:g}; scale them down")
        self.interchangeable = all(market.utilities[s] == market.utilities[self.seats[0]] for s in self.seats)

    @property
    def rules(self) -> Rules:  # type: ignore[override]  # looked up, since closures do not pickle
        return CONTINUOUS if self.market.continuous else ON_GRID

    def _range(self, setting: str) -> np.ndarray:
        """The lowest and highest values that agents see or give for each resource's price or demand."""
        top = self.market.each(setting)
        ends = [-np.ones_like(top), np.ones_like(top)] if self.view == "normalized" else [0 * top, top]
        return np.array(ends, np.float32)

    def allocate(self, n_envs: int) -> tuple[State, Info]:
        count, agents = self.market.n_resources, (n_envs, len(self.agents))
        kept = ROUNDS_KEPT if n_envs <= MAX_ENVS_WITH_HISTORY else 1
        state = State(
            price=np.zeros((n_envs, count)),
            offered=np.zeros((n_envs, kept, count)),
            demands=np.zeros((n_envs, kept, self.market.n_clients, count)),
            point=np.zeros((n_envs, 3 * count)),
        )
        return state, Info(np.zeros(agents if count == 1 else (*agents, count)), np.zeros(agents))

    def apply_options(self, world: World, env: int, options: Mapping[str, Any]) -> None:
        if options.get("price") is not None:
            for resource, price in enumerate(self.market.checked_prices("price", options["price"])):
                announce(world, env, resource, price)

    def feature_space(self) -> spaces.Box:
        return super().feature_space() if self.view == "flat" else spaces.Box(*self._range("max_price"))

    def features(self, world: World) -> np.ndarray:
        if self.view == "flat":
            return super().features(world)
        price = world.state.price
        if self.view == "normalized":
            price = 2 * price / self.model.max_price - 1
        return price.astype(np.float32)[:, None].repeat(len(self.agents), axis=1)

    def latest_rounds(self, world: World, env: int) -> viewer.Rounds:
        """The rounds of this episode that the env still holds."""
        played, kept = int(world.frame.cycles[env]), world.state.offered.shape[1]
        numbers = np.arange(max(played - kept, 0), played)
        (top, steps), ticks = self._demand_grid, world.state.demands[env, numbers % kept]
        ticks = ticks[:, self.model.seats.argsort()]
        demands = np.minimum(ticks * top / steps, top)
        return viewer.Rounds(numbers + 1, world.state.offered[env, numbers % kept], demands)

    def states(self, world: World) -> np.ndarray:
        state = world.state
        return states(state.price, state.demands, world.frame.cycles, self.model.seats, self._demand_grid)

    @functools.cached_property
    def _demand_grid(self) -> np.ndarray:
        return np.array([self.market.each("max_demand"), self.market.each("demand_steps")], float)

    def _headline(self, world: World, env: int) -> str:
        played, price = world.frame.cycles[env], viewer.amounts(world.state.price[env])
        if world.frame.terminated[env]:
            return f"Cleared in round {played} at price {price}"
        return (
            f"{'Truncated after' if world.frame.truncated[env] else 'After'} {played} rounds: price {price}"
        )

    def describe(self, world: World, env: int) -> str:
        return viewer.describe(self.market, self.latest_rounds(world, env), self._headline(world, env))

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        viewer.draw(self.market, self.latest_rounds(world, env), self._headline(world, env), figure)
