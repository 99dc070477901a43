"""How each kind of attribute aggregates, and its values as a burden that every formula can share.

A burden is at least 0, is 0 where nothing runs, and less of it is better: a time or a cost as it is,
minus the logarithm of a probability, and otherwise the shortfall from the best service's value.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import choice, number
from wsc_envs.catalogs import Catalog, attribute_name
from wsc_envs.catalogs.headings import KNOWN_KINDS

KINDS = ("time", "sum", "product", "min", "mean")
WEIGHTED_BY_DEFAULT = ("response_time", "availability", "throughput", "reliability", "cost", "price")
CERTAIN = {"%": 100.0, "fraction": 1.0}


class Attribute(NamedTuple):
    name: str
    kind: str
    unit: str | None
    top: float  # the value whose burden is 0

    @property
    def less_is_better(self) -> bool:
        return self.kind in ("time", "sum")

    def burden(self, value: Any) -> Any:
        if self.kind == "product":
            with np.errstate(divide="ignore"):
                return -np.log(np.divide(value, self.top))
        return value if self.less_is_better else self.top - value

    def value(self, burden: float) -> float:
        if self.kind == "product":
            return float(self.top * np.exp(-burden))
        return float(burden if self.less_is_better else self.top - burden)

    def show(self, value: float) -> str:
        return f"{value:.6g}{'' if self.unit in (None, '%') else ' '}{self.unit or ''}"


def by_attribute(what: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """A user's dict, with its keys spelt as catalogs spell them."""
    if not isinstance(given, Mapping | None):
        raise ValueError(f"{what} must be a dict by attribute, not {given!r}")
    result = {attribute_name(key): value for key, value in (given or {}).items()}
    if len(result) < len(given or {}):
        raise ValueError(f"{what} names one attribute twice: {given!r}")
    return result


def describe_attribute(services: Catalog, name: str, kind: str | None) -> Attribute:
    """An attribute of these services, once its values are known to suit its kind."""
    values, unit = services[name], services.units[name]
    if kind is None and name not in KNOWN_KINDS:
        raise ValueError(
            f"how does {name} aggregate? Pass kinds={{{name!r}: ...}} with one of: {', '.join(KINDS)}"
        )
    kind = choice("kind", kind or KNOWN_KINDS[name], KINDS)
    if kind in ("min", "mean"):
        return Attribute(name, kind, unit, float(values.max()))
    if kind == "product":
        if unit is None and values.max() > 1:
            unit = "%"
        if unit not in CERTAIN:
            raise ValueError(
                f"{name} is a probability, so its unit must be stated as % or fraction. "
                f"Pass --unit {name}=fraction, or units={{{name!r}: 'fraction'}}"
            )
        attribute = Attribute(name, kind, unit, CERTAIN[unit])
        wrong = (values <= 0) | (values > attribute.top)
        need = f"above 0, which has no logarithm, and at most {attribute.show(attribute.top)}"
    else:
        attribute, wrong, need = Attribute(name, kind, unit, 0.0), values < 0, "at least 0"
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(f"{name} of {services.name(row)} is {values[row]:g}; it must be {need}")
    return attribute


def checked_weights(attributes: tuple[Attribute, ...], weights: Mapping[str, Any]) -> np.ndarray:
    """Each attribute's share of the utility. Its kind, not its sign, says which way is better."""
    shares = np.zeros(len(attributes))
    for column, attribute in enumerate(attributes):
        low = -np.inf if attribute.less_is_better else 0
        shares[column] = abs(number(f"the weight of {attribute.name}", weights.get(attribute.name, 0), low))
    if not 0 < shares.sum() < np.inf:
        raise ValueError("at least one weight must be above 0")
    return shares / shares.sum()
