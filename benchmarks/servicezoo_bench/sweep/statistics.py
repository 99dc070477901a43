"""Means and interquartile means over seeds, with expanded percentile bootstrap intervals."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
RESAMPLES = 5000
MIN_SEEDS = 5  # with fewer, even the range of the values covers too little to conclude from

interquartile_mean = functools.partial(stats.trim_mean, proportiontocut=0.25)


class Estimate(NamedTuple):
    value: float  # NaN with no seeds
    low: float  # NaN with fewer than two
    high: float
    n: int

    def text(self, style: str) -> str:
        if not self.n:
            return "n/a"
        is_point = self.n < 2 or math.isclose(self.low, self.high, abs_tol=1e-12)
        value, low, high = (
            re.sub(r"^-(?=[0.%]+$)", "", format(one, style)) for one in self[:3]
        )  # no "-0.00"
        return value + ("" if is_point else f" [{low}, {high}]")


def interval(values: np.ndarray, statistic: Callable[..., Any] = np.mean, resamples: int = RESAMPLES) -> Any:
    """The low and high ends for `statistic` along the first axis. The same values give the same ends."""
    # Plain percentiles are too narrow for few seeds, so they move out as Student's t does (Hesterberg 2015).
    n = len(values)
    tail = stats.norm.cdf(math.sqrt(n / (n - 1)) * stats.t.ppf((1 - CONFIDENCE) / 2, n - 1))
    found = stats.bootstrap(
        (values,),
        statistic,
        n_resamples=resamples,
        batch=max(10**7 // values.size, 1),
        vectorized=True,
        confidence_level=1 - 2 * max(tail, 1e-9),
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return found.confidence_interval


def estimate(values: Any, statistic: Callable[..., Any] = np.mean) -> Estimate:
    """`statistic` of one value for each seed. A seed whose value is undefined is left out of `n`."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else math.nan, math.nan, math.nan, len(values))
    value = float(statistic(values))
    low, high = interval(values, statistic) if np.ptp(values) else (value, value)
    return Estimate(value, float(low), float(high), len(values))
