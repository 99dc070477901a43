"""Calling users' utilities and demand functions, and checking what they return."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from servicezoo_core.io.display import printable

Demand = Callable[[Any], Any]  # price -> amount: floats with one resource, arrays with several
_ROUNDING = 1e-9  # a demand this far out of range is a rounding error, not a fault


def name_of(function: Any) -> str:
    name = getattr(function, "name", None) or getattr(function, "__name__", None)
    return printable(name or type(function).__name__)


def _call(kind: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    try:
        return function(*arguments)
    except (ArithmeticError, ValueError, TypeError) as error:
        raise _fault(kind, function, arguments, f"raised {error!r}") from error


def _fault(kind: str, function: Any, arguments: Sequence[Any], what: str) -> ValueError:
    return ValueError(f"the {kind} {name_of(function)}({', '.join(map(str, arguments))}) {what}")


def checked_number(kind: str, function: Callable[..., Any], arguments: Sequence[Any]) -> float:
    """`function(*arguments)` as a finite float."""
    value = _call(kind, function, arguments)
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, OverflowError):
        pass
    shown = "NaN" if isinstance(value, float | np.floating) and math.isnan(value) else repr(value)
    raise _fault(kind, function, arguments, f"returned {shown}; it must return a finite number")


def ask(demand: Demand, prices: Sequence[float], limits: Sequence[float]) -> list[float]:
    """What `demand` asks of each resource at `prices`, from 0 to that resource's limit."""
    kind = "demand function"
    if len(prices) == 1:
        arguments: Sequence[Any] = prices
        amounts = [checked_number(kind, demand, prices)]
        if 0.0 <= amounts[0] <= limits[0]:
            return amounts
    else:
        arguments = (np.array(prices),)
        answer = np.asarray(_call(kind, demand, arguments))
        if answer.shape != (len(prices),) or answer.dtype.kind not in "iuf" or np.isnan(answer).any():
            wanted = f"it must return {len(prices)} numbers, one for each resource, and no NaN"
            raise _fault(kind, demand, arguments, f"returned {answer}; {wanted}")
        amounts = answer.tolist()
    for amount, limit in zip(amounts, limits, strict=True):
        if not -_ROUNDING <= amount <= limit + _ROUNDING:
            outside = f"returned {amount:g}, outside the range of demand, 0 to {limit:g}"
            raise _fault(kind, demand, arguments, f"{outside}. Clip it, or change max_demand.")
    return [min(max(float(amount), 0.0), limit) for amount, limit in zip(amounts, limits, strict=True)]
