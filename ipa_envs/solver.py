"""A market's two yardsticks: the welfare optimum, and the competitive equilibrium."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ipa_envs import viewer
from ipa_envs.allocations import Allocations, gains_of
from ipa_envs.market import MAX_STEPS, Market, as_market, combinations, plain
from ipa_envs.policies import SteerThenClear
from ipa_envs.tables import check_points, refinement
from ipa_envs.utilities import Utility, curve_values
from ipa_envs.welfare import MEASURES, Welfare, social_welfare
from servicezoo_core.checks import choice, whole
from servicezoo_core.io.display import html_table

MAX_REFINE = 1_000
_PRICE_PRECISION = 1e-9  # of the range of prices
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class _Clearing:
    price: Any  # a float, or a tuple with several resources
    allocation: np.ndarray  # [client], or [client, resource]
    utilities: np.ndarray  # [client]
    welfare: Welfare
    market: Market = field(repr=False)

    @property
    def revenue(self) -> float:
        """What the seller is paid."""
        return float(np.sum(self.allocation * np.asarray(self.price)))

    def _html(self, title: str) -> str:
        pairs = enumerate(zip(self.allocation, self.utilities.tolist(), strict=True))
        rows = [(seat, viewer.amounts(amount), utility) for seat, (amount, utility) in pairs]
        title += f", at price {viewer.amounts(self.price)} and revenue {self.revenue:.4g}"
        return html_table(title, ["client", "allocation", "utility"], rows)


@dataclass(frozen=True, eq=False)
class Optimum(_Clearing):
    """The best `price` and `allocation` by `measure`, with their `utilities` and `welfare`.

    Examples:
        >>> import ipa_envs
        >>> round(ipa_envs.solve(ipa_envs.Market(), "nash").value, 2)
        0.48
    """

    measure: str

    @property
    def value(self) -> float:
        """The welfare by `measure`."""
        return self.welfare.by(self.measure)

    @property
    def quality(self) -> float:
        """The most that an episode can give: `value`, or the 0 of a market that never clears."""
        return max(self.value, 0.0)

    @property
    def exact(self) -> bool:
        """Whether agents can reach it from any starting price, and no play off the grid can pass it."""
        market = self.market
        falls = market.each("price_step") * market.each("supply") * (market.max_cycles - 1)
        reachable = not (market.fixed or np.any(self.price)) and (falls >= market.each("max_price")).all()
        return bool(reachable and not market.each("tolerance").any())

    @property
    def policy(self) -> SteerThenClear:
        """A team that moves the price to `price`, and there asks for `allocation`."""
        if self.market.fixed or self.market.continuous:
            raise ValueError("the optimum has a policy only in a market on a grid, with no fixed clients")
        return SteerThenClear(self.market, self.price, self.allocation, clears=self.value >= 0)

    def _repr_html_(self) -> str:
        return self._html(f"Best {self.measure} welfare: {self.value:.4g}")


@dataclass(frozen=True, eq=False)
class Equilibrium(_Clearing):
    """The `price` and `allocation` of price-taking clients, with their `utilities`, `welfare` and `revenue`.

    Attributes:
        regret: What the clients would gain in all by asking for other amounts at this price. It is 0 at a
            true equilibrium; where there is none, this is the nearest to one.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.competitive_equilibrium(ipa_envs.Market()).regret
        0.0
    """

    regret: float

    def _repr_html_(self) -> str:
        return self._html(
            f"Competitive equilibrium: welfare {self.welfare.usw:.4g}, regret {self.regret:.2g}"
        )


def _outcome(allocations: Allocations, price: np.ndarray) -> tuple[Any, ...]:
    """The fields of a `_Clearing`."""
    market, allocation = allocations.market, allocations.best(price)
    utilities = np.array([market.utility(seat, price, share) for seat, share in enumerate(allocation)])
    shares = allocation[:, 0] if market.n_resources == 1 else allocation
    return plain(price), shares, utilities, social_welfare(utilities), market


def _best_price(
    merit: Callable[[np.ndarray], np.ndarray], allocations: Allocations, searched: np.ndarray, refine: int
) -> np.ndarray:
    """The lowest price of the highest merit. Prices are real numbers, so the search ends between grid points.

    Args:
        searched: [resource] bool; the others stay at the price 0.
    """
    market = allocations.market
    if not searched.any():
        allocations.require_room(1)
        return np.zeros(market.n_resources)
    steps, top = market.each("price_steps") * refine, market.each("max_price")
    allocations.require_room(math.prod((steps[searched] + 1).tolist()))
    steps = steps * refinement(steps[searched], allocations.easy_prices)
    axes = [np.arange(n * used + 1) * high / n for n, high, used in zip(steps, top, searched, strict=True)]
    best, highest, reach, parts = top, -np.inf, top / steps * searched, 10 if searched.sum() == 1 else 2
    while (reach > _PRICE_PRECISION * top).any():
        prices = combinations(axes)
        merits = merit(prices)
        if merits.max() > highest + _ROUNDING:
            best, highest = prices[(merits >= merits.max() - _ROUNDING).argmax()], merits.max()
        around = np.linspace(best - reach, best + reach, 2 * parts + 1).clip(0, top)
        axes, reach = list(map(np.unique, around.T)), reach / parts
    return best


def _best_when_free(market: Market, resource: int) -> bool:
    """Whether every client likes the price 0 best, whatever it gets."""
    prices = np.linspace(0, market.resources[resource].max_price, MAX_STEPS + 1)
    return all(
        isinstance(one, Utility)
        and not curve_values(one.curves(market.n_resources)[resource][0], prices).argmax()
        for one in {id(utility): utility for utility in market.utilities}.values()
    )


def solve(market: Market, measure: str = "utilitarian", *, refine: int = 1) -> Optimum:
    """Find the price and the clearing allocation with the most welfare.

    Every client's utility counts, and the demand functions of fixed clients bind nothing.

    Args:
        market: The market.
        measure: "utilitarian", "egalitarian" or "nash".
        refine: Cuts each step of the grids into this many. Amounts stay on the grid, and prices do not.

    Returns:
        The optimum.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.solve(ipa_envs.Market()).allocation
        array([5., 5.])
    """
    market, refine = as_market(market), whole("refine", refine, 1, MAX_REFINE)
    allocations = Allocations(market, choice("welfare measure", measure, MEASURES), refine)
    searched = np.array([not _best_when_free(market, resource) for resource in range(market.n_resources)])
    price = _best_price(allocations.welfare, allocations, searched, refine)
    return Optimum(*_outcome(allocations, price), measure)  # type: ignore[call-arg]


@functools.lru_cache(maxsize=8)
def optimal_welfare(market: Market, *, refine: int = 1) -> Welfare:
    """Find the optimum of each measure. With unlike clients, each may need an allocation of its own.

    Args:
        market: The market.
        refine: As in `solve`.

    Returns:
        The three optima.

    Examples:
        >>> import ipa_envs
        >>> round(ipa_envs.optimal_welfare(ipa_envs.Market()).usw, 3)
        1.386
    """
    return Welfare(*(solve(market, measure, refine=refine).value for measure in MEASURES))


@functools.lru_cache(maxsize=8)
def competitive_equilibrium(market: Market, *, refine: int = 1) -> Equilibrium:
    """Find the lowest price at which the amounts that the clients like best add up to the supply.

    The welfare optimum counts payments as lost, and so picks the price 0. This is the outcome that economic
    theory expects, and with utilities of the form value - price x amount it is the efficient allocation.

    Args:
        market: The market.
        refine: As in `solve`.

    Returns:
        The equilibrium, or the nearest to one.

    Examples:
        >>> import ipa_envs
        >>> market = ipa_envs.Market(utilities=lambda p, m: 10 * m - m**2 / 2 - p * m)
        >>> found = ipa_envs.competitive_equilibrium(market)
        >>> round(found.price), found.allocation
        (5, array([5., 5.]))
    """
    market, refine = as_market(market), whole("refine", refine, 1, MAX_REFINE)
    allocations = Allocations(market, "utilitarian", refine)
    check_points("the clients' choices", (market.each("demand_steps") * refine).tolist())
    amounts = combinations([resource.demands(refine) for resource in market.resources])

    def regret(prices: np.ndarray) -> np.ndarray:
        wanted = sum(gains.max(axis=1) for gains in gains_of(market, prices, amounts, "utilitarian"))
        return wanted - allocations.welfare(prices)

    price = _best_price(
        lambda prices: -regret(prices), allocations, np.ones(market.n_resources, bool), refine
    )
    return Equilibrium(*_outcome(allocations, price), round(float(regret(price[None])[0]), 12))  # type: ignore[call-arg]
