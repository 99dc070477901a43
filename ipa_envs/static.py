"""The static demand functions. They are ours: the paper does not publish its S1 to S3."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipa_envs.calls import Demand
from servicezoo_core.checks import choice, number


def linear(price: Any) -> Any:
    """10 - p."""
    return np.maximum(10.0 - price, 0.0)


def thrifty(price: Any) -> Any:
    """All that U2 can use when it is free, and nothing where U1 reaches 0."""
    return np.maximum(8.38906 * (1.0 - price / 5.71429), 0.0)


def eager(price: Any) -> Any:
    """Gives way only at high prices."""
    return np.maximum(10.0 * (1.0 - (price / 10.0) ** 2), 0.0)


STATIC_CLIENTS: dict[str, Demand] = {"linear": linear, "thrifty": thrifty, "eager": eager}


@dataclass(frozen=True)
class ConstantDemand:
    """The same amount at every price.

    Args:
        amount: One number, or one for each resource.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.ConstantDemand(5.0)(2.0)
        5.0
    """

    amount: Any

    @property
    def name(self) -> str:
        return "constant " + ", ".join(f"{one:g}" for one in np.atleast_1d(self.amount))

    def __call__(self, price: Any) -> Any:
        return self.amount + 0.0 * price


def as_demand(given: Any) -> Demand:
    """A function of the price as it is, a static client by its name, or a number as a constant demand."""
    if isinstance(given, str):
        return STATIC_CLIENTS[choice("static client", given.strip().lower(), STATIC_CLIENTS)]
    if isinstance(given, numbers.Real):
        return ConstantDemand(number("a constant demand", given, 0))
    if not callable(given):
        raise ValueError(f"a demand must be a function, a static client's name or a number, not {given!r}")
    return given
