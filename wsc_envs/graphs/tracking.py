"""How well a learner follows a moving optimum, from the scores taken during its training."""

import math
from collections.abc import Sequence

import numpy as np

from servicezoo_core.checks import number
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.scoring import Score


def dynamic_regret(scores: Sequence[Score]) -> float:
    """The shortfall from each moment's optimum, summed over episodes.

    Each score stands for the episodes since the score before it, and the first for no more than the
    second does, since a run may have been resumed. Score often enough to catch what follows each change.
    """
    episodes = np.diff([-1, *(score.episode for score in scores)])
    if len(scores) < 2 or (episodes < 0).any():
        raise ValueError("dynamic regret needs two or more scores of one run, in the order of their episodes")
    episodes[0] = episodes[:2].min()
    return float(episodes @ [score.optimum - score.quality for score in scores])


def recovery_times(scores: Sequence[Score], problem: Problem, tolerance: float = 0.01) -> dict[int, float]:
    """For each sudden change, the episodes until the deviation is back within `tolerance` of what it was.

    A learner that is not back by the next change, or by the last score, gets infinity. The times are
    as fine as the scores are frequent. A change without a score on each side is left out.
    """
    tolerance = number("tolerance", tolerance, 0)
    changes = problem.scenario.sudden_changes(scores[-1].episode + 1 if scores else 0)
    times = {}
    for change, following in zip(changes, [*changes[1:], math.inf], strict=False):
        before = [score for score in scores if score.episode < change]
        after = [score for score in scores if change <= score.episode < following]
        if before and after:
            back = (score.episode for score in after if score.deviation <= before[-1].deviation + tolerance)
            times[change] = next(back, math.inf) - change
    return times
