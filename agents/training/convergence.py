"""The rule by which a learning curve counts as converged (ours; the paper states none)."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from servicezoo_core.checks import number, whole

WINDOW, TOLERANCE = 100, 0.05


def checks(window: int = WINDOW) -> Iterator[int]:
    """The episode counts at which the rule is tried: from five windows on, about 5% apart."""
    count = 5 * window
    while True:
        yield count
        count += window * max(1, count // (20 * window))


def has_converged(returns: np.ndarray, window: int = WINDOW, tolerance: float = TOLERANCE) -> bool:
    stretch = len(returns) // 5
    before, last = returns[-2 * stretch : -stretch], returns[-stretch:]
    change = abs(last.mean() - before.mean()) + np.sqrt((last.var() + before.var()) / stretch)
    rise, rounding = abs(last.mean() - returns[:window].mean()), 1e-12 * abs(last.mean())
    return bool(rise > rounding and change <= tolerance * rise + rounding)


def convergence_episode(returns: ArrayLike, window: int = WINDOW, tolerance: float = TOLERANCE) -> int | None:
    """After how many episodes `train(..., stop_on_convergence=True)` stops on this curve, or None.

    It stops when the means of the last two fifths of the curve differ, one standard error included,
    by at most `tolerance` of the way from the first `window` episodes to the last fifth. So a curve
    that still climbs has not converged, nor has one that is yet to move.

    Args:
        returns: One for each episode, such as `history.discounted_returns`.
        window: The rule is tried from five windows on, every window or 5% of the episodes.
        tolerance: The change that still counts as level, as a share of the whole rise.

    Returns:
        The number of episodes, or None if the rule never holds.

    Examples:
        >>> import numpy as np, agents
        >>> agents.convergence_episode(np.minimum(np.arange(2000) / 200, 1))
        500
    """
    curve = np.asarray(returns, float)
    if curve.ndim != 1 or not np.isfinite(curve).all():
        raise ValueError("returns must be one finite number for each episode")
    tolerance = number("tolerance", tolerance, 0.0)
    for count in checks(whole("window", window, 1)):
        if count > len(curve):
            break
        if has_converged(curve[:count], window, tolerance):
            return count
    return None
