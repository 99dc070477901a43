"""Checks at the Python boundary. Compiled code checks nothing, so every user value passes one."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

MAX_BYTES = 2 * 2**30
MAX_REWARD = 1e100  # so that sums of rewards stay finite


def whole(name: str, value: Any, low: int = 0, high: int = 2**62) -> int:
    """`value` as an int in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    if not low <= int(value) <= high:
        limit = f"at least {low:,}" if int(value) < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {limit}, not {value}")
    return int(value)


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # an int too large for a float
        return False


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not _is_finite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r:.60}")
    if not low <= float(value) <= high:
        limit = f"at least {low:g}" if float(value) < low else f"at most {high:g}"
        raise ValueError(f"{name} must be {limit}, not {value}")
    return float(value)


def choice(name: str, value: Any, options: Iterable[str]) -> str:
    """`value` if it is among `options`; the error names the nearest one."""
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    nearest = difflib.get_close_matches(str(value), options, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(options[:30]) + (", ..." if len(options) > 30 else "")
    raise ValueError(f"unknown {name} {value!r}.{hint} Choose from: {listed}")


class UnsupportedEnv(ValueError):
    """A learner cannot take this env's spaces or view. The suite marks such a task, and goes on."""


class UnknownKeywordError(TypeError, ValueError):
    """Python and TorchRL expect a TypeError here, and whatever reports bad input catches ValueError."""


def known_keywords(given: Iterable[str], accepted: Iterable[str], what: str = "setting") -> None:
    """Refuse a keyword that is not among `accepted`, and name the nearest that is."""
    accepted = list(accepted)
    for key in given:
        try:
            choice(what, key, accepted)
        except ValueError as error:
            raise UnknownKeywordError(f"got an unexpected keyword argument {key!r}: {error}") from None


def fits_memory(what: str, n_bytes: float, remedy: str) -> None:
    """Refuse an allocation past `MAX_BYTES` before it is made."""
    if n_bytes > MAX_BYTES:
        size = f"{n_bytes / 2**30:,.1f} GiB" if n_bytes < 2**60 else "more than an exbibyte"
        raise ValueError(f"{what} would take {size}, past the limit of {MAX_BYTES / 2**30:g} GiB. {remedy}")
