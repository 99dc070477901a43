"""Any policy, read and scored through the env's own API, on a copy of the env."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ipa_envs.analysis.demand import DemandFunction, on_price_grid, price_grid
from ipa_envs.analysis.negotiation import allocate, starting_prices
from ipa_envs.game import MarketGame
from ipa_envs.market import Market, plain
from ipa_envs.solver import optimal_welfare
from ipa_envs.welfare import Welfare, mean_welfare, social_welfare
from servicezoo_core.adapters.parallel import actions_of, rehearsal
from servicezoo_core.checks import whole
from servicezoo_core.game import Policy
from servicezoo_core.io.display import html_table
from servicezoo_core.scores import deviation, standard_error


class _Rehearsal:
    """A copy of a market env, wrappers included, on which a policy plays from chosen prices."""

    def __init__(self, policy: Policy, env: Any) -> None:
        if not callable(policy):
            raise ValueError(
                f"a policy is a function of (observations, infos), such as learner.policy: {policy!r}"
            )
        self._policy, self._env = policy, rehearsal(env)
        self.game = self._env.unwrapped.game
        if not isinstance(self.game, MarketGame):
            raise ValueError(f"this needs a market env, not {self.game.name}")
        self.world = self._env.unwrapped.batch.world

    def play(
        self, price: Any, episode: int, max_rounds: float, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The prices [resource] and demands [client, resource] of the last round played."""
        observations, infos = self._env.reset(seed=seed, options={"price": price, "episode": episode})
        if not np.array_equal(self.world.state.price[0], np.atleast_1d(price)):
            raise ValueError('a wrapper lost the starting price: its reset() must pass on "options"')
        rounds = 0
        while self._env.agents and rounds < max_rounds:
            observations, _, _, _, infos = self._env.step(actions_of(self._policy, observations, infos))
            rounds += 1
        latest = self.game.latest_rounds(self.world, 0)
        return latest.prices[-1], latest.demands[-1]


def demand_functions(policy: Policy, env: Any, *, samples: int = 1) -> list[DemandFunction]:
    """What each agent of a policy asks for at every price. For a random policy, the mean of `samples`."""
    stage, samples = _Rehearsal(policy, env), whole("samples", samples, 1, 10**6)
    market = stage.game.market
    prices = price_grid(market)
    asked = np.array(
        [np.mean([stage.play(plain(p), k, 1)[1] for k in range(samples)], axis=0) for p in prices]
    )
    asked = np.minimum(asked, market.each("max_demand"))  # a mean can round upwards
    return [
        on_price_grid(market, asked[:, seat], market.clients[seat], interpolate=market.continuous)
        for seat in stage.game.seats
    ]


@dataclass(frozen=True, eq=False)
class Score:
    """Means over episodes, in which one that did not clear gives every client 0."""

    cleared: float  # the fraction of episodes
    rounds: float
    utilities: np.ndarray  # [client], fixed ones included
    welfare: Welfare
    market: Market
    stderr: float  # of `quality`; NaN from one sample

    @property
    def quality(self) -> float:
        return self.welfare.usw

    @property
    def deviation(self) -> float:
        """Of utilitarian welfare from its optimum."""
        return deviation(self.quality, self.optimum.usw)

    @property
    def exact(self) -> bool:
        """False where fixed clients may put the optimum out of reach, or play off the grid may pass it."""
        market = self.market
        return not (market.fixed or market.continuous or market.each("tolerance").any())

    @property
    def optimum(self) -> Welfare:
        """The most of each measure that any price and allocation on the market's grids give."""
        return optimal_welfare(self.market)

    def _repr_html_(self) -> str:
        rows = [("cleared", self.cleared), ("rounds", self.rounds), *self.welfare._asdict().items()]
        rows += zip(self.market.clients, self.utilities.tolist(), strict=True)
        return html_table("Score in the market", ["measure", "mean"], rows)


def evaluate(policy: Policy, env: Any, *, prices: Any = None, samples: int = 1, seed: int = 0) -> Score:
    """Play `samples` episodes from each of `prices`: by default ten, spread evenly over the range."""
    stage = _Rehearsal(policy, env)
    market, frame = stage.game.market, stage.world.frame
    if prices is not None and not (np.ndim(prices) and len(prices)):
        raise ValueError(f"prices must be a list of starting prices, not {prices!r}")
    cleared, rounds, utilities = [], [], []
    starts = starting_prices(market) if prices is None else prices
    samples = whole("samples", samples, 1, 10**6)
    for episode, start in enumerate(start for start in starts for _ in range(samples)):
        last = stage.play(plain(market.checked_prices("price", start)), episode, np.inf, seed)
        cleared.append(bool(frame.terminated[0]))
        rounds.append(int(frame.cycles[0]))
        utilities.append(allocate(market, *last)[1] if cleared[-1] else np.zeros(market.n_clients))
    welfare = mean_welfare(map(social_welfare, utilities))
    stderr = standard_error(np.sum(utilities, axis=1).reshape(-1, samples))
    return Score(
        float(np.mean(cleared)), float(np.mean(rounds)), np.mean(utilities, axis=0), welfare, market, stderr
    )
