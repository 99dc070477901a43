"""Eq. 3: weights, and the scale on which they apply."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from servicezoo_core.checks import choice, number
from wsc_envs.catalogs.catalog import Catalog
from wsc_envs.catalogs.headings import KNOWN_KINDS, attribute_name

DEFAULT_WEIGHTS = {"response_time": -0.25, "throughput": 0.25, "availability": 0.25, "reliability": 0.25}


class Scale(NamedTuple):
    """Each array is indexed by attribute. A constant attribute has weight 0."""

    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray

    @property
    def slope(self) -> np.ndarray:
        return self.weight / np.where(self.high > self.low, self.high - self.low, 1.0)

    def rewards(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        total = np.zeros(len(columns[0]))
        for column, low, slope in zip(columns, self.low, self.slope, strict=True):
            total += slope * (column - low)
        return total


def fit_scale(columns: Sequence[np.ndarray], weights: Mapping[str, float]) -> Scale:
    low, high = np.array([(column.min(), column.max()) for column in columns]).T.copy()
    for attribute, largest in zip(weights, np.maximum(-low, high), strict=True):
        number(f"the size of {attribute}", largest, high=1e100)
    return Scale(low, high, np.array(list(weights.values())) * (high - low > 1e-100))


def checked_weights(weights: Mapping[str, float] | None, catalog: Catalog | None) -> dict[str, float]:
    """The weights under their normal names, each of which the catalog must have."""
    if weights is None:
        missing = [name for name in DEFAULT_WEIGHTS if catalog is not None and name not in catalog.attributes]
        if catalog is not None and missing:
            raise ValueError(
                f"the default weights need {', '.join(missing)}, but the services have only "
                f"{', '.join(catalog.attributes)}. Give weights, negative where less is better."
            )
        return dict(DEFAULT_WEIGHTS)
    if not isinstance(weights, Mapping):
        raise ValueError(f"weights must map attribute names to numbers, not {weights!r}")
    checked = {
        attribute_name(name): number(f"the weight of {name}", w, -1e9, 1e9) for name, w in weights.items()
    }
    if len(checked) < len(weights):
        raise ValueError(f"the weights name one attribute twice: {', '.join(weights)}")
    if not any(checked.values()):
        raise ValueError("at least one weight must differ from 0")
    for name in checked if catalog is not None else ():
        choice("attribute", name, catalog.attributes)  # type: ignore[union-attr]
    for name, weight in checked.items():
        if weight > 0 and KNOWN_KINDS.get(name) in ("time", "sum"):
            warnings.warn(
                f"a positive weight seeks the highest {name}; for the lowest, negate it", stacklevel=1
            )
    return checked
