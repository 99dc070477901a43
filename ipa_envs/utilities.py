"""What clients want: the paper's U1 and U2 as parametric families, and their product over a bundle."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ipa_envs.calls import checked_number, name_of
from servicezoo_core.checks import choice, number

Curve = Callable[[Any], Any]
BUNDLES: dict[str, Callable[..., Any]] = {"product": np.prod, "mean": np.mean, "min": np.min}
_SHAPES: dict[str, Curve] = {"log": np.log1p, "linear": np.positive, "sqrt": np.sqrt, "square": np.square}


def _check_rising(family: Any, first: str, second: str) -> None:
    low, high = (number(name, getattr(family, name), 0) for name in (first, second))
    if low >= high:
        raise ValueError(f"{first} ({low:g}) must be less than {second} ({high:g})")


@dataclass(frozen=True)
class PriceUtility:
    """1 up to the price `full_until`, then falling by a power law to 0 at `zero_at`. The default is U1.

    Args:
        full_until: The price up to which utility is 1.
        zero_at: The price from which it is 0.
        power: The exponent of the fall between them.

    Examples:
        >>> import ipa_envs
        >>> float(ipa_envs.PriceUtility(full_until=2, zero_at=4)(3.0))
        0.75
    """

    full_until: float = 1 / 0.35
    zero_at: float = 2 / 0.35
    power: float = 2.0

    def __post_init__(self) -> None:
        _check_rising(self, "full_until", "zero_at")
        number("power", self.power, 1e-3)

    def __call__(self, price: Any) -> Any:
        way = (np.asarray(price) - self.full_until) / (self.zero_at - self.full_until)
        return 1.0 - np.clip(way, 0.0, 1.0) ** self.power  # U1 = 1 - (0.35 p - 1)^2


@dataclass(frozen=True)
class AmountUtility:
    """0 up to the amount `needs`, then rising in a given shape to 1 at `sated_at`. The default is U2.

    Args:
        needs: The amount up to which utility is 0.
        sated_at: The amount from which it is 1.
        shape: "log", "linear", "sqrt" or "square".

    Examples:
        >>> import ipa_envs
        >>> float(ipa_envs.AmountUtility(needs=0, sated_at=4, shape="linear")(1.0))
        0.25
    """

    needs: float = 2.0
    sated_at: float = 1 + math.e**2
    shape: str = "log"

    def __post_init__(self) -> None:
        _check_rising(self, "needs", "sated_at")
        choice("shape", self.shape, _SHAPES)

    def __call__(self, amount: Any) -> Any:
        rise, span = _SHAPES[self.shape], self.sated_at - self.needs
        return rise(np.clip(np.asarray(amount) - self.needs, 0.0, span)) / rise(span)  # U2 = 0.5 ln(m - 1)


def _from_fields(family: Any, values: Mapping[str, Any]) -> Any:
    for key in values:
        choice(f"{family.__name__} field", key, [one.name for one in fields(family)])
    return family(**values)


def _as_curves(what: str, family: type, given: Any) -> Any:
    if isinstance(given, list | tuple):
        return tuple(_as_curves(what, family, one) for one in given)
    if isinstance(given, Mapping):
        return _from_fields(family, given)
    if not callable(given):
        raise ValueError(f"a utility's {what} must be a function of one number, not {given!r}")
    return given


@dataclass(frozen=True)
class Utility:
    """U1(price) x U2(amount) for each resource, combined over the bundle. The default is the paper's.

    Args:
        price: A function of one number that is never negative, or a list with one for each resource.
        amount: Likewise.
        bundle: "product" or "min" for complements, and "mean" for substitutes.

    Examples:
        >>> import ipa_envs
        >>> round(ipa_envs.Utility()(price=1.0, amount=5.0), 3)
        0.693
    """

    price: Any = field(default_factory=PriceUtility)
    amount: Any = field(default_factory=AmountUtility)
    bundle: str = "product"

    def __post_init__(self) -> None:
        object.__setattr__(self, "price", _as_curves("price", PriceUtility, self.price))
        object.__setattr__(self, "amount", _as_curves("amount", AmountUtility, self.amount))
        choice("bundle", self.bundle, BUNDLES)

    def curves(self, n_resources: int) -> list[tuple[Curve, Curve]]:
        """The price curve and the amount curve of each resource."""
        both = [one if isinstance(one, tuple) else (one,) * n_resources for one in (self.price, self.amount)]
        if any(len(curves) != n_resources for curves in both):
            raise ValueError(f"a utility needs one curve for all resources, or {n_resources}: one for each")
        return list(zip(*both, strict=True))

    def __call__(self, price: Any, amount: Any) -> float:
        return float(utilities_at(self, np.reshape(price, (1, -1)), np.reshape(amount, (1, -1)))[0])


def as_utility(given: Any) -> Callable[[Any, Any], float]:
    """A `Utility`, its fields in a dict, or any function of (price, amount)."""
    if isinstance(given, Mapping):
        return _from_fields(Utility, given)
    if isinstance(given, PriceUtility | AmountUtility):
        raise ValueError(f"{given} is half a utility: pass Utility(price=..., amount=...)")
    if not callable(given):
        raise ValueError(f"a utility must be a Utility or a function of (price, amount), not {given!r}")
    return given


def curve_values(curve: Curve, points: np.ndarray) -> np.ndarray:
    """A price or amount curve at each of `points`. A user's is called once a point, with a float."""
    if isinstance(curve, PriceUtility | AmountUtility):
        return curve(points)
    distinct, places = np.unique(points, return_inverse=True)
    values = np.array([checked_number("utility", curve, (point,)) for point in distinct.tolist()])
    if values.min() < 0:
        raise ValueError(
            f"the utility {name_of(curve)} is negative at {distinct[values.argmin()]:g}. Curves are"
            " multiplied, so they cannot be; pass one function of (price, amount) instead."
        )
    return values[places]


def utilities_at(utility: Callable[[Any, Any], float], prices: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """One client's exact utility at each row of `prices` and `amounts`, both [point, resource]."""
    n_resources = prices.shape[1]
    if isinstance(utility, Utility):
        terms = [
            curve_values(of_price, prices[:, resource]) * curve_values(of_amount, amounts[:, resource])
            for resource, (of_price, of_amount) in enumerate(utility.curves(n_resources))
        ]
        return BUNDLES[utility.bundle](terms, axis=0)
    columns: Sequence[Any] = [a[:, 0].tolist() if n_resources == 1 else a.copy() for a in (prices, amounts)]
    return np.array([checked_number("utility", utility, point) for point in zip(*columns, strict=True)])
