"""The market as a family: any policy, read and scored through the env's own API."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ipa_envs import solver
from ipa_envs.allocations import TooLargeError
from ipa_envs.analysis.demand import DemandFunction, on_price_grid, price_grid
from ipa_envs.analysis.negotiation import N_STARTS, allocate, starting_prices
from ipa_envs.game import MarketGame
from ipa_envs.market import Market, plain
from ipa_envs.policies import FixedShare
from ipa_envs.solver import Equilibrium, Optimum
from ipa_envs.welfare import Welfare, mean_welfare, social_welfare
from servicezoo_core import scores
from servicezoo_core.checks import whole
from servicezoo_core.family import Baseline, Family
from servicezoo_core.game import Policy
from servicezoo_core.playing import Episodes, game_of, play
from servicezoo_core.scores import Metric, Table, standard_error

_OFF_GRID_REFINE = 10
_TABLE_ERROR = 1e-9


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Score(scores.Score):
    """A policy's play in the market. Quality is utilitarian welfare, the paper's measure.

    Each field is a mean over episodes, in which one that did not clear gives everyone 0.

    Attributes:
        cleared: The fraction of episodes that cleared.
        rounds: Their length.
        utilities: Each client's, fixed ones included.
        welfare: By all three measures.
        revenue: What the seller was paid.
        market: The market that was played.

    Examples:
        >>> import ipa_envs
        >>> score = ipa_envs.evaluate(lambda seen, _: dict.fromkeys(seen, 50), ipa_envs.parallel_env())
        >>> score.cleared, score.revenue
        (1.0, 50.0)
    """

    cleared: float
    rounds: float
    utilities: np.ndarray
    welfare: Welfare
    revenue: float
    market: Market

    @property
    def optimal_welfare(self) -> Welfare:
        """The optimum of each measure."""
        return solver.optimal_welfare(self.market)

    @property
    def equilibrium(self) -> Equilibrium:
        """The competitive equilibrium, the other yardstick for `welfare` and `revenue`."""
        return solver.competitive_equilibrium(self.market)

    def metrics(self) -> dict[str, float]:
        own = {"esw": self.welfare.esw, "nash": self.welfare.nash, "cleared": self.cleared}
        utility = float(self.utilities[self.market.free_seats].mean())
        return super().metrics() | own | {"utility": utility, "revenue": self.revenue}

    def details(self) -> dict[str, Any]:
        played = {"cleared": self.cleared, "rounds": self.rounds, "revenue": self.revenue}
        return played | {"welfare": self.welfare._asdict(), "utilities": self.utilities.tolist()}

    def tables(self) -> list[Table]:
        rows = [["policy", *self.welfare, self.revenue, self.cleared]]
        if not math.isnan(self.optimum):
            rows.append(["competitive equilibrium", *self.equilibrium.welfare, self.equilibrium.revenue, 1.0])
        return [
            Table(
                "Clients",
                ["client", "utility"],
                list(zip(self.market.clients, self.utilities.tolist(), strict=True)),
            ),
            Table("Market", ["", "utilitarian", "egalitarian", "Nash", "revenue", "cleared"], rows),
        ]


class _LastRounds(NamedTuple):
    cleared: np.ndarray  # [episode]
    rounds: np.ndarray  # [episode]
    prices: np.ndarray  # [episode, resource]
    demands: np.ndarray  # [episode, client, resource]

    def settled(self, market: Market) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's utilities [episode, client] and revenue."""
        utilities, revenue = np.zeros(self.demands.shape[:2]), np.zeros(len(self.prices))
        for row in np.flatnonzero(self.cleared):
            shares, utilities[row] = allocate(market, self.prices[row], self.demands[row])
            revenue[row] = shares.sum(axis=0) @ self.prices[row]
        return utilities, revenue


def _market_game(env: Any) -> MarketGame:
    if not isinstance(game := game_of(env), MarketGame):
        raise ValueError(f"this needs a market env, not {game.name}")
    return game


def _last_rounds(
    policy: Policy, env: Any, starts: np.ndarray, seed: int, max_rounds: float = math.inf
) -> _LastRounds:
    """Play an episode from each of `starts` [episode, resource]."""
    game, count = _market_game(env), len(starts)
    options = [{"price": plain(price)} for price in starts]
    episodes = Episodes(np.full(count, seed), np.zeros(count, int), np.arange(count), options, max_rounds)
    demands = np.zeros((count, game.market.n_clients, game.market.n_resources))
    last = _LastRounds(np.zeros(count, bool), np.zeros(count, int), np.zeros_like(starts), demands)
    for world, envs, rows, stepped, ended in play(policy, env, episodes, stepwise=False):
        if not stepped and not np.array_equal(world.state.price[envs], starts[rows]):
            raise ValueError('a wrapper lost the starting price: its reset() must pass on "options"')
        for place, row in zip(envs[ended], rows[ended], strict=True):
            latest = game.latest_rounds(world, place)
            last.cleared[row], last.rounds[row] = world.frame.terminated[place], world.frame.cycles[place]
            last.prices[row], last.demands[row] = latest.prices[-1], latest.demands[-1]
    return last


def _starts(market: Market, prices: Any) -> np.ndarray:
    if prices is not None and not (np.ndim(prices) and len(prices)):
        raise ValueError(f"prices must be a list of starting prices, not {prices!r}")
    given = starting_prices(market) if prices is None else prices
    return np.array([market.checked_prices("price", price) for price in given])


def _fixed_share(about: str, **defaults: float) -> Baseline:
    def make(game: MarketGame, *, seed: int, episode: int, **settings: float) -> FixedShare:
        return FixedShare(game.market, **defaults | settings)

    return Baseline(make, about)


class MarketFamily(Family):
    """The Iterative Price Adjustment market."""

    about = "Clients state demands, and the price moves until they meet the supply"
    game, problem = MarketGame, Market
    episodes_per_sample, random_samples, rule_samples = N_STARTS, 100 * N_STARTS, N_STARTS
    baselines: ClassVar = {
        "wait-then-share": _fixed_share("Nothing until the price is 2 or less, then an equal share"),
        "equal-share": _fixed_share("An equal share at any price", price=1e12),
        "modest-share": _fixed_share("Two thirds of an equal share at any price", price=1e12, share=2 / 3),
    }
    metrics: ClassVar = {
        "esw": Metric("egalitarian", ".3f", "the least utility of any client"),
        "nash": Metric("Nash product", ".3f", "the product of the clients' utilities"),
        "cleared": Metric("cleared", ".0%", "the share of negotiations that cleared the market"),
        "utility": Metric("utility", ".3f", "an agent's mean utility"),
        "revenue": Metric("revenue", ".3f", "what the seller was paid"),
    }

    def solve(self, problem: Market) -> Optimum:
        if problem.each("tolerance").any():  # amounts can then fall between the grid's points
            try:
                return solver.solve(problem, refine=_OFF_GRID_REFINE)
            except TooLargeError:
                pass
        return solver.solve(problem)

    def baselines_for(self, game: MarketGame) -> dict[str, Baseline]:
        """Less than an equal share clears only where fixed clients take the rest."""
        usable = {} if game.market.continuous else self.baselines
        return {name: rule for name, rule in usable.items() if game.market.fixed or name != "modest-share"}

    def qualities(self, policy: Policy, env: Any, episodes: Episodes) -> np.ndarray:
        game = _market_game(env)
        starts = _starts(game.market, game.scored_prices)
        starts = np.tile(starts, (math.ceil(len(episodes.seeds) / len(starts)), 1))
        return _last_rounds(policy, env, starts, int(episodes.seeds[0])).settled(game.market)[0].sum(axis=1)

    def evaluate(
        self,
        policy: Policy,
        env: Any,
        *,
        samples: int = 1,
        seed: int = 0,
        episode: int | None = None,
        prices: Any = None,
    ) -> Score:
        game, samples = _market_game(env), whole("samples", samples, 1, 10**6)
        last = _last_rounds(policy, env, _starts(game.market, prices).repeat(samples, axis=0), seed)
        utilities, revenue = last.settled(game.market)
        qualities = utilities.sum(axis=1)
        try:
            solution = self.solution(game)
            optimum, exact = solution.quality, solution.exact
        except TooLargeError:
            optimum, exact = math.nan, False
        if qualities.max() > optimum + _TABLE_ERROR:  # a user's utility has a peak that the search missed
            optimum, exact = float(qualities.max()), False
        return Score(
            quality=float(qualities.mean()),
            stderr=standard_error(qualities.reshape(-1, samples)),
            optimum=optimum,
            exact=exact,
            episode=self.moment(policy, env, episode),
            game=game if prices is None else game.variant(scored_prices=prices, memo={}),
            family=self,
            cleared=float(last.cleared.mean()),
            rounds=float(last.rounds.mean()),
            utilities=utilities.mean(axis=0),
            welfare=mean_welfare(map(social_welfare, utilities)),
            revenue=float(revenue.mean()),
            market=game.market,
        )


def evaluate(
    policy: Policy,
    env: Any,
    *,
    prices: Any = None,
    samples: int = 1,
    seed: int = 0,
    episode: int | None = None,
) -> Score:
    """Score a policy's own play in the market, on a copy of the env.

    Args:
        policy: `policy(observations, infos) -> actions`, or a `BatchPolicy`.
        env: A market env, wrapped or not. It is not moved.
        prices: The starting prices. By default ten, spread evenly over the range.
        samples: The episodes from each of them.
        seed: Seeds the env.
        episode: Recorded in the score. A market is the same in every episode.

    Returns:
        The score.

    Examples:
        >>> import ipa_envs
        >>> market = ipa_envs.Market()
        >>> ipa_envs.evaluate(ipa_envs.solve(market).policy, ipa_envs.parallel_env(market)).deviation
        0.0
    """
    return MarketFamily().evaluate(policy, env, prices=prices, samples=samples, seed=seed, episode=episode)


def demand_functions(policy: Policy, env: Any, *, samples: int = 1) -> list[DemandFunction]:
    """Read what each agent of a policy asks for at every price, in the first round of an episode.

    Args:
        policy: `policy(observations, infos) -> actions`, or a `BatchPolicy`.
        env: A market env, wrapped or not. It is not moved.
        samples: How many answers to average, for a policy that draws at random.

    Returns:
        A function for each agent.

    Examples:
        >>> import ipa_envs
        >>> def falling(observations, infos):
        ...     return {client: 100 - price for client, price in observations.items()}
        >>> ipa_envs.demand_functions(falling, ipa_envs.parallel_env())[0](3.0)
        7.0
    """
    game, samples = _market_game(env), whole("samples", samples, 1, 10**6)
    market = game.market
    asked = _last_rounds(policy, env, price_grid(market).repeat(samples, axis=0), 0, 1).demands
    asked = asked.reshape(-1, samples, *asked.shape[1:]).mean(axis=1)
    asked = np.minimum(asked, market.each("max_demand"))  # a mean can round upwards
    return [
        on_price_grid(market, asked[:, seat], market.clients[seat], interpolate=market.continuous)
        for seat in game.seats
    ]
