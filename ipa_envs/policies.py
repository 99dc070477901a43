"""Scripted clients for a market on a grid: the rule baselines, and the team that plays an optimum."""

from typing import Any

import numpy as np

from ipa_envs.market import SLACK, Market
from servicezoo_core.checks import number
from servicezoo_core.policies import BatchPolicy, Observed


def _dealt(total: np.ndarray, n_clients: int) -> np.ndarray:
    """Whole ticks [..., resource] as equal shares [..., client, resource]; the first clients get the rest."""
    return (total[..., None, :] + np.arange(n_clients)[::-1, None]) // n_clients


class _Scripted(BatchPolicy):
    """It reads the price from info, so it plays in any view."""

    def __init__(self, market: Market) -> None:
        self._market, self._most = market, market.each("demand_steps")
        self._supply = np.rint(market.each("supply") / market.each("demand_resolution")).astype(np.int64)

    def _prices(self, observed: Observed) -> np.ndarray:
        """[env, 1, resource]"""
        return observed.info["price"][:, 0].reshape(-1, 1, self._market.n_resources)

    def _actions(self, ticks: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(np.moveaxis(ticks, -1, 0)), tuple(self._most + 1), mode="clip")


class FixedShare(_Scripted):
    """Each agent asks for nothing while the price is above `price`, and otherwise for a fixed amount.

    Args:
        market: The market, of which it uses the supply and the number of clients.
        price: The highest price at which it buys.
        share: Its amount, as a multiple of an equal share.
    """

    def __init__(self, market: Market, price: float = 2.0, share: float = 1.0) -> None:
        super().__init__(market)
        shares = _dealt(self._supply, market.n_clients)[market.free_seats] * number("share", share, 0)
        self._price, self._shares = number("price", price, 0), np.rint(shares).astype(np.int64)

    def act(self, observed: Observed) -> np.ndarray:
        return self._actions(self._shares * (self._prices(observed) <= self._price))


class SteerThenClear(_Scripted):
    """Moves each price as near to `price` as it can, and then asks for `allocation`, if it `clears`."""

    def __init__(self, market: Market, price: Any, allocation: np.ndarray, clears: bool = True) -> None:
        super().__init__(market)
        ticks = allocation.reshape(market.n_clients, -1) / market.each("demand_resolution")
        self._price, self._shares = np.atleast_1d(price), np.rint(ticks).astype(np.int64) * clears

    def act(self, observed: Observed) -> np.ndarray:
        market = self._market
        wanted = (self._price - self._prices(observed)) / (
            market.each("price_step") * market.each("demand_resolution")
        )
        # The price stops at 0, so there it is safe to overshoot.
        excess = np.where(self._price == 0, np.floor(wanted + SLACK), np.rint(wanted)).astype(np.int64)
        steering = _dealt(np.maximum(self._supply + excess[:, 0], 0), market.n_clients)
        return self._actions(np.where(excess == 0, self._shares, steering))
