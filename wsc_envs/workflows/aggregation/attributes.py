"""How each kind of attribute aggregates, and its values as a burden that every formula can share.

A burden is at least 0, is 0 where nothing runs, and less of it is better: a time or a cost as it is,
minus the logarithm of a probability, and otherwise the shortfall from the best service's value.
"""

import math
from collections.abc import Mapping
from decimal import MIN_EMIN, Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import choice, number
from wsc_envs.catalogs import CERTAIN, Catalog, attribute_name, probability_unit
from wsc_envs.catalogs.headings import KNOWN_KINDS

KINDS = ("time", "sum", "product", "min", "mean")
WEIGHTED_BY_DEFAULT = ("response_time", "availability", "throughput", "reliability", "cost", "price")
_UNDERFLOW = 700  # past this burden, floats lose the probability's digits
_WIDE = Context(prec=17, Emin=MIN_EMIN)


class Attribute(NamedTuple):
    name: str
    kind: str
    unit: str | None
    top: float  # the value whose burden is 0

    @property
    def less_is_better(self) -> bool:
        return self.kind in ("time", "sum")

    def burden(self, value: Any) -> Any:
        """Of a number or an array, or of what `precise_value` gives."""
        if isinstance(value, Decimal):
            if self.kind == "product":
                return math.log(self.top) - float(value.ln(_WIDE))
            value = float(value)
        if self.kind == "product":
            with np.errstate(divide="ignore"):
                return -np.log(np.divide(value, self.top))
        return value if self.less_is_better else self.top - value

    def value(self, burden: float) -> float:
        if self.kind == "product":
            return float(self.top * np.exp(-burden))
        return float(burden if self.less_is_better else self.top - burden)

    def precise_value(self, burden: float) -> float | Decimal:
        """The value, as a Decimal where a probability is too small for a float."""
        if self.kind == "product" and _UNDERFLOW < burden < math.inf:
            return Decimal(math.log(self.top) - burden).exp(_WIDE)
        return self.value(burden)

    def show(self, value: float | Decimal) -> str:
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
            f"how does {name} aggregate? Pass kinds={{{name!r}: KIND}}, or --kind {name}=KIND, "
            f"with one of: {', '.join(KINDS)}"
        )
    kind = choice("kind", kind or KNOWN_KINDS[name], KINDS)
    if kind in ("min", "mean"):
        return Attribute(name, kind, unit, float(values.max()))
    if kind == "product":
        unit = probability_unit(services, name)
        attribute, wrong = Attribute(name, kind, unit, CERTAIN[unit]), values <= 0
        need = "above 0, which has no logarithm"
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
