"""The best clearing allocation at each of some prices, by dynamic programming over the clients."""

import math
from typing import Any

import numpy as np

from ipa_envs.market import SLACK, Market, combinations
from ipa_envs.tables import MAX_POINTS
from ipa_envs.utilities import utilities_at
from servicezoo_core.checks import MAX_BYTES

MAX_WORK = 5e9  # additions: several seconds
_EASY = 0.02  # the share of the limits that may go on a finer search than was asked for
# Nash welfare is summed as logarithms, so that many clients cannot underflow it.
_JOIN = {"utilitarian": np.add, "egalitarian": np.minimum, "nash": np.add}
_LOG_OF_ZERO = -1e200  # worse than any product, yet above the -inf that marks what cannot be


class TooLargeError(ValueError):
    """The market has too many clients, prices and bundles to solve."""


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


def _last_client(
    best: np.ndarray, gains: np.ndarray, bundles: np.ndarray, total: np.ndarray, join: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The welfare [price, bundle] if one more client brings the total to `total`, and those bundles."""
    fits = np.flatnonzero((bundles <= total).all(axis=1))
    return join(best[:, *(total - bundles[fits]).T], gains[:, fits]), bundles[fits]


def gains_of(market: Market, prices: np.ndarray, amounts: np.ndarray, measure: str) -> list[np.ndarray]:
    """What each client adds to the welfare, as [price, bundle]."""
    points = prices.repeat(len(amounts), axis=0), np.tile(amounts, (len(prices), 1))
    tables = {}
    for key, utility in {id(one): one for one in market.utilities}.items():
        table = utilities_at(utility, *points).reshape(len(prices), -1)
        if measure == "nash":
            table = np.log(table, out=np.full_like(table, _LOG_OF_ZERO), where=table > 0)
        tables[key] = table
    return [tables[id(utility)] for utility in market.utilities]


class Allocations:
    """The allocations that clear a market, on its grid of demands with each step cut into `refine`."""

    def __init__(self, market: Market, measure: str, refine: int) -> None:
        self.market, self._measure, self._join = market, measure, _JOIN[measure]
        self._totals = _clearing_totals(market, refine)
        self._sizes = [int(ticks[-1]) + 1 for ticks in self._totals]
        self._axes = [one.demands(refine)[:n] for one, n in zip(market.resources, self._sizes, strict=True)]
        self._n_bundles, n_totals = math.prod(map(len, self._axes)), math.prod(self._sizes)
        passes = max(market.n_clients - 2, 0) * n_totals + math.prod(map(len, self._totals))
        self.most_prices = min(
            MAX_POINTS / self._n_bundles,
            MAX_WORK / (self._n_bundles * passes),
            MAX_BYTES / (8 * market.n_clients * (n_totals + self._n_bundles)),
        )
        self.easy_prices = _EASY * self.most_prices

    def require_room(self, n_prices: int) -> None:
        if n_prices > self.most_prices:
            raise TooLargeError(
                f"the optimum over {self.market.n_clients} clients, {n_prices:,} prices and "
                f"{self._n_bundles:,} bundles is too large to solve. "
                "Use a coarser demand_resolution or price_resolution, or a lower refine."
            )

    def _stages(self, prices: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        """stages[k][price, total...] is the best welfare of the first k clients, if they hold `total`."""
        bundles = combinations([np.arange(len(axis)) for axis in self._axes])
        gains = gains_of(self.market, prices, combinations(self._axes), self._measure)
        stages = [np.full((len(prices), *self._sizes), -np.inf) for _ in range(2)]
        stages[0].reshape(len(prices), -1)[:, 0] = np.inf if self._measure == "egalitarian" else 0.0
        stages[1][:, *bundles.T] = gains[0]
        for gain in gains[1:-1]:
            stages.append(_add_client(stages[-1], gain, bundles, self._join))
        return stages[: self.market.n_clients], gains, bundles

    def welfare(self, prices: np.ndarray) -> np.ndarray:
        """The most welfare at each of `prices` [price, resource]; for Nash welfare, its logarithm."""
        stages, gains, bundles = self._stages(prices)
        by_total = (
            _last_client(stages[-1], gains[-1], bundles, one, self._join)
            for one in combinations(self._totals)
        )
        return np.max([values.max(axis=1) for values, _ in by_total], axis=0)

    def best(self, price: np.ndarray) -> np.ndarray:
        """The allocation [client, resource] with the most welfare at one price."""
        stages, gains, bundles = self._stages(price[None])

        def options(seat: int, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return _last_client(stages[seat], gains[seat], bundles, total, self._join)

        left = max(combinations(self._totals)[::-1], key=lambda total: options(-1, total)[0].max())
        allocation = np.zeros((self.market.n_clients, self.market.n_resources))
        for seat in reversed(range(self.market.n_clients)):
            values, fitting = options(seat, left)
            bundle = fitting[values.argmax()]
            allocation[seat] = [axis[ticks] for axis, ticks in zip(self._axes, bundle, strict=True)]
            left = left - bundle
        return allocation
