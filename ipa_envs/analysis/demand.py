"""Demand functions as tables over prices, and their trends."""

import bisect
import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ipa_envs.analysis.plots import plot_demands
from ipa_envs.calls import ask, name_of
from ipa_envs.market import MAX_RESOURCES, Market, as_market, combinations, plain
from ipa_envs.static import as_demand
from ipa_envs.tables import check_points, refinement
from ipa_envs.viewer import amounts
from servicezoo_core.checks import whole
from servicezoo_core.io.display import html_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TREND_POINTS = 1_010  # for each resource, ten times finer than the paper's prices
MAX_DEGREE = 12


def _array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.array(values)
    except ValueError:
        raise ValueError(f"the rows of {name} must have equal lengths") from None
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers only, and no NaN")
    array = array.astype(float)
    array.flags.writeable = False
    return array


class DemandFunction:
    """The amount that a client asks for at each price, as a table. Call it with a price.

    Args:
        prices: A rising list; with several resources, a list for each.
        demands: The amount at each price; with several resources, [price 0, price 1, ..., resource].
        max_demand: The top of the range to which trends are clipped. By default the highest demand.
        name: For plots and tables.
        interpolate: Whether it is linear between prices. Otherwise it answers as at the nearest.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.DemandFunction([0, 10], [8, 0], interpolate=True)(2.5)
        6.0
    """

    def __init__(
        self,
        prices: Any,
        demands: Any,
        *,
        max_demand: Any = None,
        name: str = "demand",
        interpolate: bool = False,
    ) -> None:
        self.name, self.interpolate = str(name), bool(interpolate)
        self.demands = _array("demands", demands)
        self.n_resources = whole("the number of resources", max(self.demands.ndim - 1, 1), 1, MAX_RESOURCES)
        several = self.n_resources > 1 and np.iterable(prices)
        self.axes = tuple(_array("prices", axis) for axis in (prices if several else [prices]))
        if any(axis.ndim != 1 or len(axis) < 2 or (np.diff(axis) <= 0).any() for axis in self.axes):
            raise ValueError("prices must be a rising list of two or more, for each resource")
        shape = (*map(len, self.axes), len(self.axes))
        if self.demands.shape != (shape if len(self.axes) > 1 else shape[:1]):
            raise ValueError(f"demands of shape {self.demands.shape} do not fit prices of shape {shape[:-1]}")
        self.prices: Any = self.axes if several else self.axes[0]
        self.table = self.demands.reshape(shape)  # with a resource axis, even for one
        highest = self.table.reshape(-1, self.n_resources).max(axis=0)
        limits = highest if max_demand is None else _array("max_demand", max_demand).ravel()
        if len(limits) not in (1, self.n_resources):
            raise ValueError(f"max_demand needs one value, or {self.n_resources}; got {len(limits)}")
        self.max_demand = plain(np.broadcast_to(limits, highest.shape))
        if self.demands.min() < 0 or (highest > limits).any():
            raise ValueError(f"demands must lie from 0 to max_demand ({amounts(self.max_demand, 'g')})")

    @classmethod
    def sample(cls, demand: Any, market: Market | None = None) -> "DemandFunction":
        """Any demand at the prices of a market, to plot or save it."""
        market, demand = as_market(market), as_demand(demand)
        limits = market.each("max_demand").tolist()
        asked = [ask(demand, price, limits) for price in price_grid(market).tolist()]
        return on_price_grid(market, np.array(asked), name_of(demand), interpolate=True)

    @functools.cached_property
    def _lists(self) -> tuple[list[list[float]], list[Any]]:
        return [axis.tolist() for axis in self.axes], self.demands.tolist()

    def _locate(self, axis: list[float], price: float) -> tuple[int, float]:
        """The grid point below `price`, and the weight of the one above."""
        if price != price:
            raise ValueError("the price is NaN")
        below = bisect.bisect_right(axis, price, 1, len(axis) - 1) - 1
        way = min(max((price - axis[below]) / (axis[below + 1] - axis[below]), 0.0), 1.0)
        return below, way if self.interpolate else float(way >= 0.5 - 1e-12)

    def __call__(self, price: Any) -> Any:
        axes, values = self._lists
        if self.n_resources == 1:
            if not isinstance(price, float):
                return np.vectorize(self, otypes=[float])(np.asarray(price, float))[()]
            below, way = self._locate(axes[0], price)
            return (
                values[below + 1] if way == 1 else values[below] + way * (values[below + 1] - values[below])
            )
        if np.shape(price) != (self.n_resources,):
            raise ValueError(f"{self.name} needs {self.n_resources} prices, not {price!r}")
        cell = self.table
        for axis, one in zip(axes, map(float, price), strict=True):
            below, way = self._locate(axis, one)
            cell = (1 - way) * cell[below] + way * cell[below + 1]
        return cell

    def trend(self, degree: int = 3) -> "DemandFunction":
        """A least-squares polynomial, clipped to the range of demand and made non-increasing.

        A plain cubic dips at low prices, and a market's outcome then depends on its starting price, so
        this takes a running maximum from the highest price down. With several resources each demand is
        a polynomial in all prices, and non-increasing in its own.
        """
        degree = whole("degree", degree, 0, MAX_DEGREE)
        steps = [len(axis) - 1 for axis in self.axes]
        parts = refinement(steps, TREND_POINTS * self.n_resources**3)
        fine = [
            np.linspace(axis[0], axis[-1], n * parts + 1) for axis, n in zip(self.axes, steps, strict=True)
        ]
        known = self.table.reshape(-1, self.n_resources)
        weights = np.linalg.lstsq(_monomials(self.axes, steps, degree), known)[0]
        fitted = np.clip(_monomials(fine, steps, degree) @ weights, 0.0, self.max_demand)
        fitted = fitted.reshape(*map(len, fine), self.n_resources)
        for resource in range(self.n_resources):
            downwards = np.flip(fitted[..., resource], resource)
            downwards[...] = np.maximum.accumulate(downwards, resource)
        return _from_table(
            fine, fitted, max_demand=self.max_demand, name=f"{self.name} trend", interpolate=True
        )

    def renamed(self, name: str) -> "DemandFunction":
        settings = {"max_demand": self.max_demand, "interpolate": self.interpolate}
        return DemandFunction(self.prices, self.demands, name=name, **settings)

    def plot(self, *, trend: bool = True) -> "Figure":
        """The function, with its trend unless told not to."""
        return plot_demands([self], trend=trend)

    def __repr__(self) -> str:
        return f"DemandFunction({self.name!r}, {' x '.join(str(len(axis)) for axis in self.axes)} prices)"

    def _repr_html_(self) -> str:
        prices = np.linspace([axis[0] for axis in self.axes], [axis[-1] for axis in self.axes], 11)
        rows = [(amounts(price), amounts(self(plain(price)))) for price in prices]
        return html_table(self.name, ["price", "demand"], rows)


def _monomials(axes: Sequence[np.ndarray], steps: Sequence[int], degree: int) -> np.ndarray:
    """[point, term] on a grid scaled to [-1, 1]. An axis of n steps cannot tell powers above n apart."""
    ranges = [range(min(count, degree) + 1) for count in steps]
    powers = np.array([term for term in itertools.product(*ranges) if sum(term) <= degree])
    check_points("the fit of a trend", [math.prod(map(len, axes)) * len(powers) // 16], "Lower the degree.")
    points = combinations([np.interp(axis, axis[[0, -1]], (-1, 1)) for axis in axes])
    return np.stack([(points**term).prod(axis=1) for term in powers], axis=1)


def _from_table(axes: Sequence[np.ndarray], table: np.ndarray, **settings: Any) -> DemandFunction:
    if len(axes) == 1:
        return DemandFunction(axes[0], table.ravel(), **settings)
    return DemandFunction(axes, table.reshape(*map(len, axes), len(axes)), **settings)


def price_grid(market: Market) -> np.ndarray:
    """Every price that a client can be told, as [point, resource]."""
    check_points("a demand function", market.each("price_steps").tolist(), "Use a coarser price_resolution.")
    return combinations([resource.prices() for resource in market.resources])


def on_price_grid(market: Market, demands: np.ndarray, name: str, *, interpolate: bool) -> DemandFunction:
    """The function with these demands [point, resource] at `price_grid(market)`."""
    axes = [resource.prices() for resource in market.resources]
    return _from_table(axes, demands, max_demand=market.max_demand, name=name, interpolate=interpolate)
