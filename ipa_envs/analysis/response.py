"""How much one client could gain by changing its demand function while the others keep theirs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ipa_envs import viewer
from ipa_envs.analysis.negotiation import negotiate_from_all_starts, seated
from ipa_envs.calls import Demand, ask
from ipa_envs.market import Market, as_market, combinations, plain
from ipa_envs.tables import check_points, refinement
from ipa_envs.utilities import utilities_at
from servicezoo_core.io.display import html_table

SEARCH_POINTS = 10_100  # prices 0.001 apart in the paper's market


@dataclass(frozen=True, eq=False)
class BestResponse:
    """What `best_response` found: the client's `gain`, and a `demand` that goes for it.

    Examples:
        >>> import ipa_envs
        >>> round(ipa_envs.best_response(ipa_envs.Market(), [5, 5]).amount)
        5
    """

    client: str
    current: float  # its utility with the given demand, as a mean over the starting prices
    utility: float  # the most at any price where it could clear the market
    price: Any  # that price, and the amount that the others leave there; None if there is none
    amount: Any
    achieved: (
        float  # what `demand` gets when played; less than `utility` if the price cannot be steered there
    )
    demand: Demand = field(repr=False)

    @property
    def gain(self) -> float:
        return max(self.utility - self.current, 0.0)

    def _repr_html_(self) -> str:
        rows: list[Any] = [(name, getattr(self, name)) for name in ("current", "utility", "gain", "achieved")]
        if self.price is not None:
            rows += [("price", viewer.amounts(self.price)), ("amount", viewer.amounts(self.amount))]
        return html_table(f"Best response of {self.client}", ["measure", "value"], rows)


def _left_over(market: Market, others: Sequence[Demand], prices: np.ndarray) -> np.ndarray:
    """The supply that the others leave at each of `prices` [point, resource]."""
    limits = market.each("max_demand").tolist()
    asked = np.array([[ask(demand, price, limits) for demand in others] for price in prices.tolist()])
    return market.each("supply") - asked.reshape(len(prices), len(others), market.n_resources).sum(axis=1)


@dataclass(frozen=True, eq=False)
class _Steering:
    """Asks for what sends the price straight to `price`, and there for `amount`."""

    market: Market
    others: Sequence[Demand]
    price: np.ndarray
    amount: np.ndarray
    name = "best response"

    def __call__(self, price: Any) -> Any:
        now = np.atleast_1d(price).astype(float)
        wanted = _left_over(self.market, self.others, now[None])[0]
        wanted += (self.price - now) / self.market.each("price_step")
        # For a free resource, stopping just above 0 would oblige it to take all that is left.
        wanted = np.where(self.price == 0, np.minimum(wanted, self.amount), wanted)
        wanted = np.clip(wanted, 0.0, self.market.each("max_demand"))
        return float(wanted[0]) if len(wanted) == 1 else wanted


def _clearing_points(market: Market, others: Sequence[Demand]) -> tuple[np.ndarray, np.ndarray]:
    """The prices, and the client's amounts there, at which it could clear the market."""
    steps, limits = market.each("price_steps").tolist(), market.each("max_demand")
    check_points("the search for a best response", steps, "Use a coarser price_resolution.")
    prices = combinations([one.prices(refinement(steps, SEARCH_POINTS)) for one in market.resources])
    left = _left_over(market, others, prices)
    possible = ((left >= -1e-9) & ((left <= limits + 1e-9) | (prices == 0))).all(axis=1)
    prices, amounts = prices[possible], np.clip(left[possible], 0.0, limits)
    for index, resource in enumerate(market.resources):
        # At price 0 the market also clears with supply left over, so any smaller amount will do.
        free, smaller = np.flatnonzero(prices[:, index] == 0), resource.demands()
        check_points("the search for a best response", [len(free), len(smaller)])
        pairs = [(row, less) for row, less in itertools.product(free, smaller) if less < amounts[row, index]]
        rows = [row for row, _ in pairs]
        lesser = amounts[rows]
        lesser[:, index] = [less for _, less in pairs]
        prices, amounts = np.concatenate([prices, prices[rows]]), np.concatenate([amounts, lesser])
    return prices, amounts


def best_response(market: Market, demands: Sequence[Any], client: int | str = 0) -> BestResponse:
    """The best that `client` could do in the ordinary market against the others' `demands`.

    Whatever it asks, the market can only clear at some price with the client holding what the others
    leave there. So this searches the prices, and then plays a demand function that steers to the best.

    Args:
        market: The market.
        demands: Every client's, as for `negotiate`.
        client: The index or the name of the one that may change.

    Returns:
        The best response.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.best_response(ipa_envs.Market(), ["linear", "linear"]).gain > 0
        True
    """
    market = as_market(market)
    functions, seat = seated(market, demands), market.seat(client)
    others = functions[:seat] + functions[seat + 1 :]

    def mean_utility(demand: Demand) -> float:
        outcomes = negotiate_from_all_starts(market, [*others[:seat], demand, *others[seat:]])
        return float(np.mean([outcome.utilities[seat] for outcome in outcomes]))

    name, current = market.clients[seat], mean_utility(functions[seat])
    prices, amounts = _clearing_points(market, others)
    if not len(prices):
        return BestResponse(name, current, 0.0, None, None, current, functions[seat])
    utilities = utilities_at(market.utilities[seat], prices, amounts)
    best = utilities.argmax()
    steering = _Steering(market, others, prices[best], amounts[best])
    point = plain(prices[best]), plain(amounts[best])
    return BestResponse(name, current, float(utilities[best]), *point, mean_utility(steering), steering)
