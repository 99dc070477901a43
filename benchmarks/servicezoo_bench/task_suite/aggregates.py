"""Statistics over tasks, as in Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical
Precipice" (NeurIPS 2021). Scores are [..., seed, task], and the bootstrap resamples seeds within each task.
"""

from collections.abc import Callable

import numpy as np

from servicezoo_bench.sweep.statistics import CONFIDENCE, Estimate, interquartile_mean

RESAMPLES = 2000


def iqm(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half of all runs."""
    return interquartile_mean(scores.reshape(*scores.shape[:-2], -1), axis=-1)


def profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs above each threshold."""
    return (scores[..., None] > thresholds).mean(axis=(-3, -2))


def improvement(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The chance that a run of ours beats one of theirs on a random task. A tie counts as a half."""
    return (np.sign(ours[..., :, None, :] - theirs[..., None, :, :]).mean(axis=(-3, -2, -1)) + 1) / 2


def interval(
    statistic: Callable[..., np.ndarray], *scores: np.ndarray, resamples: int = RESAMPLES
) -> np.ndarray:
    """The low and high ends of a stratified percentile bootstrap. They are NaN with a single seed."""
    if min(map(len, scores)) < 2:
        return np.full((2, *np.shape(statistic(*scores))), np.nan)
    rng = np.random.default_rng(0)
    values = []
    for _ in range(0, resamples, 100):  # in parts, so that many seeds take little memory
        picks = [rng.integers(len(one), size=(100, *one.shape)) for one in scores]
        values.append(
            statistic(*(one[pick, np.arange(one.shape[1])] for one, pick in zip(scores, picks, strict=True)))
        )
    return np.quantile(np.concatenate(values), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)


def aggregate(statistic: Callable[..., np.ndarray], *scores: np.ndarray) -> Estimate:
    """A statistic of one number, with its interval."""
    low, high = interval(statistic, *scores).tolist()
    return Estimate(float(statistic(*scores)), low, high, min(map(len, scores)))
