"""The paper's three measures of social welfare."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import choice

MEASURES = ("utilitarian", "egalitarian", "nash")


class Welfare(NamedTuple):
    """The paper's three measures of social welfare.

    Attributes:
        usw: Utilitarian: the sum of the utilities.
        esw: Egalitarian: the least.
        nash: Their product, with a negative one counted as 0.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.Welfare(0.75, 0.25, 0.125).by("egalitarian")
        0.25
    """

    usw: float
    esw: float
    nash: float

    def by(self, measure: str) -> float:
        """The value of "utilitarian", "egalitarian" or "nash" welfare."""
        return self[MEASURES.index(choice("welfare measure", measure, MEASURES))]


def social_welfare(utilities: Any) -> Welfare:
    """Measure the welfare of one allocation.

    Args:
        utilities: Each client's.

    Returns:
        All three measures.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.social_welfare([0.5, 0.25])
        Welfare(usw=0.75, esw=0.25, nash=0.125)
    """
    values = np.asarray(utilities, float)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"welfare needs a finite utility for each client, not {utilities!r}")
    return Welfare(float(values.sum()), float(values.min()), float(np.maximum(values, 0.0).prod()))


def mean_welfare(welfares: Iterable[Welfare]) -> Welfare:
    """Each measure's mean over allocations, which for two of them is not the welfare of mean utilities."""
    return Welfare(*np.mean(list(welfares), axis=0).tolist())
