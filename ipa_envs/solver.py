"""The welfare optimum of a market, by dynamic programming over its clients."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipa_envs import viewer
from ipa_envs.market import SLACK, Market, as_market, combinations, plain
from ipa_envs.tables import MAX_POINTS
from ipa_envs.utilities import Utility, curve_values, utilities_at
from ipa_envs.welfare import MEASURES, Welfare, social_welfare
from servicezoo_core.checks import choice, fits_memory, whole
from servicezoo_core.io.display import html_table

MAX_REFINE = 1_000
MAX_WORK = 5e9  # additions: several seconds
# Nash welfare is summed as logarithms, so that many clients cannot underflow it.
_JOIN = {"utilitarian": np.add, "egalitarian": np.minimum, "nash": np.add}
_LOG_OF_ZERO = -1e200  # worse than any product, yet above the -inf that marks what cannot be
_REMEDY = "Use a coarser demand_resolution or price_resolution, or a lower refine."


@dataclass(frozen=True, eq=False)
class Optimum:
    measure: str
    price: Any  # a float, or a tuple with several resources
    allocation: np.ndarray  # [client], or [client, resource]
    utilities: np.ndarray  # [client]
    welfare: Welfare  # of this allocation, which is the best by `measure` only

    @property
    def value(self) -> float:
        return self.welfare.by(self.measure)

    def _repr_html_(self) -> str:
        title = f"Best {self.measure} welfare: {self.value:.4g}, at price {viewer.amounts(self.price)}"
        pairs = enumerate(zip(self.allocation, self.utilities.tolist(), strict=True))
        rows = [(seat, viewer.amounts(amount), utility) for seat, (amount, utility) in pairs]
        return html_table(title, ["client", "allocation", "utility"], rows)


def _price_axes(market: Market, refine: int) -> list[np.ndarray]:
    """The prices worth trying: 0 alone for a resource that every client likes best when it is free."""
    axes = [resource.prices(refine) for resource in market.resources]
    if all(isinstance(utility, Utility) for utility in market.utilities):
        curves = [one.curves(market.n_resources) for one in {id(u): u for u in market.utilities}.values()]
        for index, axis in enumerate(axes):
            if all(curve_values(pairs[index][0], axis).argmax() == 0 for pairs in curves):
                axes[index] = axis[:1]
    return axes


def _clearing_totals(market: Market, refine: int) -> list[np.ndarray]:
    """For each resource, the totals in ticks that clear the market without exceeding its supply."""
    totals = []
    for resource in market.resources:
        tick = resource.demand_resolution / refine
        most = math.floor(resource.supply / tick + SLACK)
        least = math.ceil((resource.supply - resource.tolerance) / tick - SLACK)
        totals.append(np.arange(min(least, most), most + 1))
    return totals


def _add_client(best: np.ndarray, gains: np.ndarray, bundles: np.ndarray, join: Any) -> np.ndarray:
    """From the best welfare [price, total...] of some clients, that with one client more."""
    result = np.full_like(best, -np.inf)
    for gain, bundle in zip(gains.T, bundles.tolist(), strict=True):
        before = best[:, *(slice(size - ticks) for size, ticks in zip(best.shape[1:], bundle, strict=True))]
        after = result[:, *(slice(ticks, None) for ticks in bundle)]
        np.maximum(after, join(before, gain.reshape(-1, *[1] * len(bundle))), out=after)
    return result


def _best_bundle(
    best: np.ndarray, gains: np.ndarray, bundles: np.ndarray, total: np.ndarray, join: Any
) -> Any:
    """The welfare, price and bundle with which one more client best brings the others' total to `total`."""
    fits = np.flatnonzero((bundles <= total).all(axis=1))
    values = join(best[:, *(total - bundles[fits]).T], gains[:, fits])
    price, place = np.unravel_index(values.argmax(), values.shape)
    return values[price, place], price, bundles[fits[place]]


def _gains(market: Market, prices: np.ndarray, amounts: np.ndarray, measure: str) -> list[np.ndarray]:
    """What each client adds to the welfare, as [price, bundle]."""
    points = prices.repeat(len(amounts), axis=0), np.tile(amounts, (len(prices), 1))
    tables = {}
    for key, utility in {id(one): one for one in market.utilities}.items():
        table = utilities_at(utility, *points).reshape(len(prices), -1)
        if measure == "nash":
            table = np.log(table, out=np.full_like(table, _LOG_OF_ZERO), where=table > 0)
        tables[key] = table
    return [tables[id(utility)] for utility in market.utilities]


def solve(market: Market, measure: str = "utilitarian", *, refine: int = 1) -> Optimum:
    """The price and clearing allocation with the most "utilitarian", "egalitarian" or "nash" welfare.

    It is exact over the market's grids of prices and demands, each step cut into `refine`. Every
    client's utility counts, and the demand functions of fixed clients bind nothing.
    """
    market, refine = as_market(market), whole("refine", refine, 1, MAX_REFINE)
    join = _JOIN[choice("welfare measure", measure, MEASURES)]
    price_axes, totals = _price_axes(market, refine), _clearing_totals(market, refine)
    sizes = [int(ticks[-1]) + 1 for ticks in totals]
    demand_axes = [one.demands(refine)[:size] for one, size in zip(market.resources, sizes, strict=True)]
    n_prices, n_bundles = math.prod(map(len, price_axes)), math.prod(map(len, demand_axes))
    passes = max(market.n_clients - 2, 0) * math.prod(sizes) + math.prod(map(len, totals))
    if n_prices * n_bundles > MAX_POINTS or n_prices * n_bundles * passes > MAX_WORK:
        size = f"{market.n_clients} clients, {n_prices:,} prices and {n_bundles:,} bundles"
        raise ValueError(f"the optimum over {size} is too large to solve. {_REMEDY}")
    fits_memory(
        "the optimum's tables", 8 * market.n_clients * n_prices * (math.prod(sizes) + n_bundles), _REMEDY
    )

    prices, bundles = combinations(price_axes), combinations([np.arange(len(axis)) for axis in demand_axes])
    gains = _gains(market, prices, combinations(demand_axes), measure)
    # stages[k][price, total...] is the best welfare of the first k clients, if they hold `total` in all.
    stages = [np.full((n_prices, *sizes), -np.inf) for _ in range(2)]
    stages[0].reshape(n_prices, -1)[:, 0] = np.inf if measure == "egalitarian" else 0.0
    stages[1][:, *bundles.T] = gains[0]
    for gain in gains[1:-1]:
        stages.append(_add_client(stages[-1], gain, bundles, join))

    last = stages[market.n_clients - 1], gains[-1]
    left = max(combinations(totals)[::-1], key=lambda total: _best_bundle(*last, bundles, total, join)[0])
    at = _best_bundle(*last, bundles, left, join)[1]
    allocation = np.zeros((market.n_clients, market.n_resources))
    for seat in reversed(range(market.n_clients)):
        bundle = _best_bundle(stages[seat][at, None], gains[seat][at, None], bundles, left, join)[2]
        allocation[seat] = [axis[ticks] for axis, ticks in zip(demand_axes, bundle, strict=True)]
        left = left - bundle
    utilities = np.array([market.utility(seat, prices[at], share) for seat, share in enumerate(allocation)])
    shares = allocation[:, 0] if market.n_resources == 1 else allocation
    return Optimum(measure, plain(prices[at]), shares, utilities, social_welfare(utilities))


@functools.lru_cache(maxsize=8)
def optimal_welfare(market: Market, *, refine: int = 1) -> Welfare:
    """The optimum of each measure. With unlike clients, each may need an allocation of its own."""
    return Welfare(*(solve(market, measure, refine=refine).value for measure in MEASURES))
