"""How an attribute combines along a path, and the ideal service that makes paths of any length compare."""

import contextlib
from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from servicezoo_core.checks import choice
from wsc_envs.catalogs import CERTAIN, Catalog, attribute_name, probability_unit
from wsc_envs.catalogs.headings import KNOWN_KINDS
from wsc_envs.catalogs.scale import Scale

_COMBINE = {"time": np.sum, "sum": np.sum, "product": np.prod, "min": np.min, "mean": np.mean}


def checked_kinds(kinds: Mapping[str, str] | None, catalog: Catalog | None) -> dict[str, str]:
    """The kinds that a user stated, under the attributes' normal names."""
    if not isinstance(kinds, Mapping | None):
        raise ValueError(f"kinds must be a dict such as {{'delay': 'sum'}}, not {kinds!r}")
    checked = {attribute_name(name): choice("kind", kind, _COMBINE) for name, kind in (kinds or {}).items()}
    for name in checked if catalog is not None else ():
        choice("attribute", name, catalog.attributes)  # type: ignore[union-attr]
    return checked


def kind_of(attribute: str, stated: Mapping[str, str]) -> str | None:
    return stated.get(attribute, KNOWN_KINDS.get(attribute))


def certainty(catalog: Catalog, attribute: str) -> float:
    """What stands for "always" in a probability's column: 100 in percent, or 1."""
    return CERTAIN[probability_unit(catalog, attribute, assume_fractions=True)]


def ideal_reward(
    catalog: Catalog, weights: Mapping[str, float], kinds: Mapping[str, str], scale: Scale
) -> float:
    """Eq. 3 for a service that takes no time, costs nothing, never fails, and is otherwise the best.

    With it taken off every reward, a path's quality is linear in its total time and its total cost.
    """
    total = 0.0
    for (name, weight), low, high, slope in zip(
        weights.items(), scale.low, scale.high, scale.slope, strict=True
    ):
        kind, ideal = kind_of(name, kinds), high
        if weight < 0:  # an unknown attribute of which less is better may add up too
            ideal = 0.0 if kind in ("time", "sum") else min(low, 0.0)
        elif kind == "product":
            with contextlib.suppress(ValueError):  # without a unit, the best service stands for it
                ideal = certainty(catalog, name)
        # Eq. 3 has no scale for a fee that every service charges alike, but each call still pays it.
        total += slope * (ideal - low) if slope else min(weight, 0.0) * np.sign(ideal - low)
    return float(total)


class EndToEnd(dict[str, float]):
    """A path's QoS by attribute. One that cannot be known is left out, and `unknown` says why."""

    def __init__(self) -> None:
        self.unknown: dict[str, str] = {}

    def __missing__(self, attribute: str) -> NoReturn:
        raise KeyError(self.unknown.get(attribute, attribute))


def end_to_end(columns: Mapping[str, np.ndarray], catalog: Catalog, kinds: Mapping[str, str]) -> EndToEnd:
    """The QoS of a path whose calls have the values in `columns`."""
    qos = EndToEnd()
    for name, values in columns.items():
        try:
            if (kind := kind_of(name, kinds)) is None:
                raise ValueError(
                    f"how does {name} combine along a path? "
                    f"Pass kinds={{{name!r}: ...}} with one of: {', '.join(_COMBINE)}"
                )
            unit = certainty(catalog, name) if kind == "product" else 1.0
            qos[name] = float(_COMBINE[kind](values / unit) * unit)  # type: ignore[operator]
        except ValueError as reason:
            qos.unknown[name] = str(reason)
    return qos
